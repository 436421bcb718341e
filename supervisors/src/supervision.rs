//! The supervising actor: what happens when a child starts, fails or is asked to restart.

use std::time::Duration;

use ractor::{ActorCell, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::node::Instance;
use crate::policy::{AfterCrash, History};
use crate::tree::Observer;
use crate::{Cause, Child, Crash, EventKind, Fault, Heartbeat, RestartPolicy, State, Supervisor};

pub(crate) enum Command {
    /// Start the child, unless it is already running.
    Start(Child),
    Restart(Child),
    Remove(Child, oneshot::Sender<()>),
    CheckHeartbeats,
}

pub(crate) struct Supervision {
    pub(crate) supervisor: Supervisor,
    /// For the children that have none of their own.
    pub(crate) policy: RestartPolicy,
    pub(crate) observer: Observer,
    pub(crate) heartbeat: Heartbeat,
}

pub(crate) struct SupervisionState {
    slots: Vec<Slot>,
    _ticker: AbortOnDropHandle<()>,
}

/// What the supervisor tracks for one child.
struct Slot {
    child: Child,
    history: History,
    /// How long it has gone without a heartbeat.
    silent_for: Duration,
    /// The crash to report when it is next started.
    crash: Option<Crash>,
    retry: Option<AbortOnDropHandle<()>>,
}

impl Slot {
    fn new(child: Child) -> Self {
        Self { child, history: History::default(), silent_for: Duration::ZERO, crash: None, retry: None }
    }

    fn retry_in(&mut self, pause: Duration, myself: &ActorRef<Command>) {
        let (myself, start) = (myself.clone(), Command::Start(self.child.clone()));
        self.retry = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            if !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
            let _ = myself.cast(start);
        })));
    }
}

impl Supervision {
    fn policy_of(&self, child: &Child) -> RestartPolicy {
        child.policy.unwrap_or(self.policy)
    }

    async fn start_all(&self, slots: &mut Vec<Slot>, myself: &ActorRef<Command>) {
        for child in self.supervisor.children() {
            // If this supervisor was killed, its old children may not have ended yet.
            child.kill(&self.observer).await;
            child.set_state(State::Starting);
            let mut slot = Slot::new(child);
            self.start(&mut slot, myself).await;
            slots.push(slot);
        }
    }

    async fn execute(&self, command: Command, slots: &mut Vec<Slot>, myself: &ActorRef<Command>) {
        match command {
            Command::Start(child) => {
                if let Some(slot) = self.slot_of(slots, child) {
                    self.start(slot, myself).await;
                }
            }
            Command::Restart(child) => {
                if let Some(slot) = self.slot_of(slots, child.clone()) {
                    child.stop(&self.observer).await;
                    child.set_state(State::Restarting);
                    *slot = Slot::new(child.clone());
                    // Queued, so that the child's exit event, which holds its old state, is dropped first.
                    let _ = myself.cast(Command::Start(child));
                }
            }
            Command::Remove(child, done) => {
                slots.retain(|slot| !slot.child.is(&child));
                child.stop(&self.observer).await;
                let _ = done.send(());
            }
            Command::CheckHeartbeats => {
                for slot in slots {
                    self.check_heartbeat(slot, myself).await;
                }
            }
        }
    }

    /// Kills and restarts a child that has gone too long without a heartbeat.
    async fn check_heartbeat(&self, slot: &mut Slot, myself: &ActorRef<Command>) {
        let Some(instance) = slot.child.node.instance() else { return };
        if instance.heartbeat.take_beat() {
            slot.silent_for = Duration::ZERO;
            return;
        }
        slot.silent_for += self.heartbeat.interval();
        let timeout = self.policy_of(&slot.child).heartbeat_timeout;
        if slot.silent_for >= timeout {
            slot.child.kill(&self.observer).await;
            self.failed(
                slot,
                Fault::crash(Cause::Hung, format!("it had no heartbeat for {timeout:?}")),
                myself,
            );
        }
    }
    async fn start(&self, slot: &mut Slot, myself: &ActorRef<Command>) {
        let node = slot.child.node.clone();
        if node.cell().is_some() {
            return;
        }
        slot.retry = None;
        if let Some(crash) = slot.crash.take() {
            node.set_state(State::Restarting);
            node.count_restart();
            self.observer.publish(&node, EventKind::Restarted(crash));
        }
        if let Err(error) =
            slot.child.start(myself.get_cell(), self.policy_of(&slot.child), &self.observer).await
        {
            self.failed(slot, Fault::error(error), myself);
        }
    }

    fn failed(&self, slot: &mut Slot, fault: Fault, myself: &ActorRef<Command>) {
        let (node, policy) = (slot.child.node.clone(), &self.policy_of(&slot.child));
        node.set_instance(None);
        node.set_last_error(&fault);
        match fault {
            Fault::Waiting(why) => {
                // It stays `waiting` through its retries, so an outage is one event.
                if node.state() != State::Waiting {
                    slot.child.set_state(State::Waiting);
                    self.observer.publish(&node, EventKind::Waiting(why));
                }
                let pause = slot.history.next_retry_delay(policy, Instant::now());
                slot.retry_in(pause, myself);
            }
            Fault::Parked(why) => {
                slot.child.set_state(State::Parked);
                self.observer.publish(&node, EventKind::Parked(why));
            }
            Fault::Crashed(crash) => {
                node.count_failure(crash.cause);
                self.observer.publish(&node, EventKind::Crashed(crash.clone()));
                slot.crash = Some(crash.clone());
                match slot.history.crashed(policy, Instant::now()) {
                    AfterCrash::RestartIn(pause) => {
                        slot.child.set_state(State::Restarting);
                        slot.retry_in(pause, myself);
                    }
                    AfterCrash::Quarantine => self.quarantine(slot, crash, myself),
                }
            }
        }
    }

    fn quarantine(&self, slot: &mut Slot, crash: Crash, myself: &ActorRef<Command>) {
        slot.child.set_state(State::Quarantined);
        self.observer.publish(&slot.child.node, EventKind::Quarantined(crash.clone()));
        if slot.child.critical {
            self.supervisor.node.set_last_error(format!("{} keeps crashing: {crash}", slot.child.name()));
            myself.stop(None);
        } else {
            slot.retry_in(self.policy_of(&slot.child).quarantine, myself);
        }
    }

    /// The slot of a child that is still listed. A command may have been overtaken by a removal.
    fn slot_of<'a>(&self, slots: &'a mut Vec<Slot>, child: Child) -> Option<&'a mut Slot> {
        self.supervisor.children().iter().find(|listed| listed.is(&child))?;
        let position = slots.iter().position(|slot| slot.child.is(&child)).unwrap_or_else(|| {
            slots.push(Slot::new(child));
            slots.len() - 1
        });
        slots.get_mut(position)
    }
}

/// Events from an instance that was stopped on purpose match no slot.
fn slot_running<'a>(slots: &'a mut [Slot], cell: &ActorCell) -> Option<&'a mut Slot> {
    slots.iter_mut().find(|slot| slot.child.node.cell().is_some_and(|live| live.get_id() == cell.get_id()))
}

impl ractor::Actor for Supervision {
    type Msg = Command;
    type State = SupervisionState;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Command>, (): ()) -> Result<Self::State, ActorProcessingErr> {
        // Reachable before the list is read, so a child added meanwhile is not missed.
        let instance = Instance { cell: myself.get_cell(), heartbeat: self.heartbeat.clone() };
        self.supervisor.node.set_instance(Some(instance));
        Ok(SupervisionState {
            slots: Vec::new(),
            _ticker: self.heartbeat.ticker(myself, || Command::CheckHeartbeats),
        })
    }

    async fn post_start(
        &self,
        myself: ActorRef<Command>,
        state: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        self.heartbeat.wait(self.start_all(&mut state.slots, &myself)).await;
        Ok(())
    }

    async fn handle(
        &self,
        myself: ActorRef<Command>,
        command: Command,
        state: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        self.heartbeat.wait(self.execute(command, &mut state.slots, &myself)).await;
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Command>,
        event: SupervisionEvent,
        SupervisionState { slots, .. }: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        let (cell, fault) = match event {
            SupervisionEvent::ActorStarted(cell) => {
                if let Some(slot) = slot_running(slots, &cell) {
                    slot.history.became_ready(Instant::now());
                    slot.child.node.set_state(State::Running);
                    self.observer.publish(&slot.child.node, EventKind::Running);
                }
                return Ok(());
            }
            SupervisionEvent::ActorFailed(cell, error) => (cell, Fault::from_ractor(error)),
            SupervisionEvent::ActorTerminated(cell, dead_state, _) => {
                // It may hold a file, a port or a process that its successor needs.
                drop(dead_state);
                (cell, Fault::crash(Cause::Killed, "it was killed"))
            }
            _ => return Ok(()),
        };
        if let Some(slot) = slot_running(slots, &cell) {
            self.failed(slot, fault, &myself);
        }
        Ok(())
    }

    async fn post_stop(
        &self,
        _: ActorRef<Command>,
        state: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        while let Some(slot) = state.slots.pop() {
            slot.child.stop(&self.observer).await;
            slot.child.set_state(State::Stopped);
        }
        Ok(())
    }
}
