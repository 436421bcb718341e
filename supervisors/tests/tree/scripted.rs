use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use caesar_supervisors::*;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

pub(crate) const SECOND: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy)]
pub(crate) enum Act {
    Succeed,
    Take(Duration),
    Panic,
    Fail,
    Hang,
    LoseDependency,
    RejectSettings,
}

impl Act {
    async fn play(self) -> Result<(), Fault> {
        match self {
            Self::Succeed => {}
            Self::Take(time) => sleep(time).await,
            Self::Panic => panic!("scripted panic"),
            Self::Fail => return Err(Fault::error("scripted error")),
            Self::Hang => std::future::pending().await,
            Self::LoseDependency => return Err(Fault::waiting("the broker is down")),
            Self::RejectSettings => return Err(Fault::parked("wrong password")),
        }
        Ok(())
    }
}

pub(crate) enum Cue {
    InHandler(Act, Reply<()>),
    InJob(Act, Reply<()>),
}

/// What the actors of one test did, in order.
#[derive(Clone, Default)]
pub(crate) struct Stage {
    lines: Arc<Mutex<Vec<(Instant, String)>>>,
    events: Arc<Mutex<Vec<Event>>>,
}

impl Stage {
    /// An actor whose first starts go as `starts` says, and whose later ones succeed.
    pub(crate) fn actor(&self, name: &str, starts: &[Act]) -> (Address<Cue>, Child) {
        let address = Address::new(name, 4);
        let starts = Arc::new(Mutex::new(starts.iter().copied().collect()));
        let script = Script { name: name.to_owned(), starts, stage: self.clone() };
        let child = Child::actor::<Scripted>(&address, script);
        (address, child)
    }

    pub(crate) async fn open(&self, root: &Supervisor) -> Tree {
        let events = self.events.clone();
        let tree = Tree::start(root, RestartPolicy::default(), move |event| events.lock().push(event));
        let tree = tree.await.unwrap();
        settle().await;
        tree
    }

    pub(crate) fn lines(&self, containing: &str) -> Vec<String> {
        self.lines
            .lock()
            .iter()
            .map(|(_, line)| line.clone())
            .filter(|line| line.contains(containing))
            .collect()
    }

    pub(crate) fn gaps_between_starts(&self) -> Vec<Duration> {
        let lines = self.lines.lock();
        let starts: Vec<_> =
            lines.iter().filter(|(_, line)| line.ends_with("starts")).map(|(at, _)| *at).collect();
        starts.windows(2).map(|pair| pair[1] - pair[0]).collect()
    }

    pub(crate) fn count(&self, wanted: impl Fn(&EventKind) -> bool) -> usize {
        self.events.lock().iter().filter(|event| wanted(&event.kind)).count()
    }
}

#[derive(Clone)]
struct Script {
    name: String,
    starts: Arc<Mutex<VecDeque<Act>>>,
    stage: Stage,
}

impl Script {
    fn say(&self, what: &str) {
        self.stage.lines.lock().push((Instant::now(), format!("{} {what}", self.name)));
    }
}

struct Scripted(Script);

impl Actor for Scripted {
    type Args = Script;
    type Message = Cue;

    async fn start(script: Script, _: &mut Context<Self>) -> Result<Self, Fault> {
        script.say("starts");
        let act = script.starts.lock().pop_front().unwrap_or(Act::Succeed);
        act.play().await?;
        Ok(Self(script))
    }

    async fn handle(&mut self, cue: Cue, context: &mut Context<Self>) -> Result<(), Fault> {
        self.0.say("handles");
        let perform =
            async |act: Act, reply: Reply<()>| act.play().await.map(|()| reply.send(()).unwrap_or(()));
        match cue {
            Cue::InHandler(act, reply) => perform(act, reply).await?,
            Cue::InJob(act, reply) => context.spawn_job(async move { perform(act, reply).await }),
        }
        Ok(())
    }

    async fn stop(self) {
        self.0.say("stops");
    }
}

impl Drop for Scripted {
    fn drop(&mut self) {
        self.0.say("is dropped");
    }
}

/// Lets everything that needs no time happen.
pub(crate) async fn settle() {
    sleep(Duration::from_millis(1)).await;
}

pub(crate) async fn ask(address: &Address<Cue>, act: Act) -> Result<(), CallError> {
    address.call(|reply| Cue::InHandler(act, reply), 60 * SECOND).await
}

pub(crate) async fn ask_job(address: &Address<Cue>, act: Act) -> Result<(), CallError> {
    address.call(|reply| Cue::InJob(act, reply), 60 * SECOND).await
}

pub(crate) fn look(root: &Supervisor, name: &str) -> ActorSnapshot {
    root.snapshot().into_iter().find(|actor| &*actor.name == name).unwrap()
}

/// A tree with one actor, named `a`.
pub(crate) async fn solo(starts: &[Act]) -> (Stage, Supervisor, Address<Cue>, Tree) {
    let stage = Stage::default();
    let (address, child) = stage.actor("a", starts);
    let root = Supervisor::new("root").with(child.concurrency(2));
    let tree = stage.open(&root).await;
    (stage, root, address, tree)
}
