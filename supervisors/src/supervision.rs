//! The supervising actor: what happens when a child starts, fails or is asked to restart.

use std::time::Duration;

use ractor::{ActorCell, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::policy::{AfterCrash, History};
use crate::tree::Shared;
use crate::{Cause, Child, Crash, EventKind, Fault, State, Supervisor};

pub(crate) enum Command {
    /// Start the child, unless it is already running.
    Start(Child),
    Restart(Child),
    Retire(Child, oneshot::Sender<()>),
}

pub(crate) struct Supervision {
    pub(crate) supervisor: Supervisor,
    pub(crate) shared: Shared,
}

pub(crate) struct Slot {
    child: Child,
    history: History,
    /// The crash that the next start answers.
    crash: Option<Crash>,
    retry: Option<AbortOnDropHandle<()>>,
}

impl Slot {
    fn new(child: Child) -> Self {
        Self { child, history: History::default(), crash: None, retry: None }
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
    async fn start(&self, slot: &mut Slot, myself: &ActorRef<Command>) {
        let node = slot.child.node.clone();
        if node.cell().is_some() {
            return;
        }
        slot.retry = None;
        if let Some(crash) = slot.crash.take() {
            node.enter(State::Restarting);
            node.count_restart();
            self.shared.publish(&node, EventKind::Restarted(crash));
        }
        match slot.child.spawn(myself.get_cell(), &self.shared).await {
            Ok(cell) => *node.incarnation.lock() = Some(cell),
            Err(error) => self.failed(slot, Fault::error(error), myself),
        }
    }

    fn failed(&self, slot: &mut Slot, fault: Fault, myself: &ActorRef<Command>) {
        let (node, policy) = (slot.child.node.clone(), &self.shared.policy);
        *node.incarnation.lock() = None;
        node.note_error(&fault);
        match fault {
            Fault::Waiting(why) => {
                // It stays `waiting` through its retries, so an outage is one event.
                if node.state() != State::Waiting {
                    slot.child.enter(State::Waiting);
                    self.shared.publish(&node, EventKind::Waiting(why));
                }
                let pause = slot.history.must_wait(policy, Instant::now());
                slot.retry_in(pause, myself);
            }
            Fault::Parked(why) => {
                slot.child.enter(State::Parked);
                self.shared.publish(&node, EventKind::Parked(why));
            }
            Fault::Crashed(crash) => {
                node.count_failure(crash.cause);
                self.shared.publish(&node, EventKind::Crashed(crash.clone()));
                slot.crash = Some(crash.clone());
                match slot.history.crashed(policy, Instant::now()) {
                    AfterCrash::RestartIn(pause) => {
                        slot.child.enter(State::Restarting);
                        slot.retry_in(pause, myself);
                    }
                    AfterCrash::Quarantine => self.quarantine(slot, crash, myself),
                }
            }
        }
    }

    fn quarantine(&self, slot: &mut Slot, crash: Crash, myself: &ActorRef<Command>) {
        slot.child.enter(State::Quarantined);
        self.shared.publish(&slot.child.node, EventKind::Quarantined(crash.clone()));
        if slot.child.critical {
            self.supervisor.node.note_error(format!("{} keeps crashing: {crash}", slot.child.name()));
            myself.stop(None);
        } else {
            slot.retry_in(self.shared.policy.quarantine, myself);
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

/// Events from an incarnation that was stopped on purpose match no slot.
fn slot_running<'a>(slots: &'a mut [Slot], cell: &ActorCell) -> Option<&'a mut Slot> {
    slots.iter_mut().find(|slot| slot.child.node.cell().is_some_and(|live| live.get_id() == cell.get_id()))
}

impl ractor::Actor for Supervision {
    type Msg = Command;
    type State = Vec<Slot>;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Command>, (): ()) -> Result<Vec<Slot>, ActorProcessingErr> {
        // Reachable before the list is read, so a child added meanwhile is not missed.
        *self.supervisor.node.incarnation.lock() = Some(myself.get_cell());
        Ok(Vec::new())
    }

    async fn post_start(
        &self,
        myself: ActorRef<Command>,
        slots: &mut Vec<Slot>,
    ) -> Result<(), ActorProcessingErr> {
        for child in self.supervisor.children() {
            // A killed predecessor's children may still be on their way out.
            child.kill().await;
            child.enter(State::Starting);
            let mut slot = Slot::new(child);
            self.start(&mut slot, &myself).await;
            slots.push(slot);
        }
        Ok(())
    }

    async fn handle(
        &self,
        myself: ActorRef<Command>,
        command: Command,
        slots: &mut Vec<Slot>,
    ) -> Result<(), ActorProcessingErr> {
        match command {
            Command::Start(child) => {
                if let Some(slot) = self.slot_of(slots, child) {
                    self.start(slot, &myself).await;
                }
            }
            Command::Restart(child) => {
                if let Some(slot) = self.slot_of(slots, child.clone()) {
                    child.stop().await;
                    child.enter(State::Restarting);
                    *slot = Slot::new(child.clone());
                    // Behind the child's exit event, which holds its dead state.
                    myself.cast(Command::Start(child))?;
                }
            }
            Command::Retire(child, done) => {
                slots.retain(|slot| !slot.child.is(&child));
                child.stop().await;
                let _ = done.send(());
            }
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Command>,
        event: SupervisionEvent,
        slots: &mut Vec<Slot>,
    ) -> Result<(), ActorProcessingErr> {
        let (cell, fault) = match event {
            SupervisionEvent::ActorStarted(cell) => {
                if let Some(slot) = slot_running(slots, &cell) {
                    slot.history.became_ready(Instant::now());
                    slot.child.node.enter(State::Running);
                    self.shared.publish(&slot.child.node, EventKind::Running);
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

    async fn post_stop(&self, _: ActorRef<Command>, slots: &mut Vec<Slot>) -> Result<(), ActorProcessingErr> {
        while let Some(slot) = slots.pop() {
            slot.child.stop().await;
            slot.child.enter(State::Stopped);
        }
        Ok(())
    }
}
