//! The supervising actor: what happens when a child starts, fails or is asked to restart.

use std::time::Duration;

use ractor::{ActorCell, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::node::Instance;
use crate::restart_policy::{AfterCrash, FailureHistory};
use crate::tree::Observer;
use crate::{Child, Crash, CrashCause, EventKind, Fault, Heartbeat, RestartPolicy, State, Supervisor};

pub(crate) enum Command {
    /// Start the child, unless it is already running.
    Start(Child),
    Restart(Child),
    Remove(Child, oneshot::Sender<()>),
    CheckHeartbeats,
}

/// The ractor actor behind a [`Supervisor`] handle.
pub(crate) struct SupervisorActor {
    pub(crate) supervisor: Supervisor,
    /// For the children that have none of their own.
    pub(crate) policy: RestartPolicy,
    pub(crate) observer: Observer,
    pub(crate) heartbeat: Heartbeat,
}

pub(crate) struct SupervisorState {
    slots: Vec<ChildSlot>,
    _ticker: AbortOnDropHandle<()>,
}

/// What the supervisor tracks for one child.
struct ChildSlot {
    child: Child,
    history: FailureHistory,
    /// How long it has gone without a heartbeat.
    silent_for: Duration,
    /// The crash to report when it is next started.
    crash_to_report: Option<Crash>,
    retry_timer: Option<AbortOnDropHandle<()>>,
}

impl ChildSlot {
    fn new(child: Child) -> Self {
        Self {
            child,
            history: FailureHistory::default(),
            silent_for: Duration::ZERO,
            crash_to_report: None,
            retry_timer: None,
        }
    }

    fn retry_in(&mut self, pause: Duration, myself: &ActorRef<Command>) {
        let (myself, start) = (myself.clone(), Command::Start(self.child.clone()));
        self.retry_timer = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            if !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
            let _ = myself.cast(start);
        })));
    }
}

impl SupervisorActor {
    fn policy_of(&self, child: &Child) -> RestartPolicy {
        child.policy.unwrap_or(self.policy)
    }

    async fn start_all(&self, slots: &mut Vec<ChildSlot>, myself: &ActorRef<Command>) {
        for child in self.supervisor.children() {
            // If this supervisor was killed, its old children may not have ended yet.
            child.kill(&self.observer).await;
            child.set_state(State::Starting);
            let mut slot = ChildSlot::new(child);
            self.start(&mut slot, myself).await;
            slots.push(slot);
        }
    }

    async fn execute(&self, command: Command, slots: &mut Vec<ChildSlot>, myself: &ActorRef<Command>) {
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
                    *slot = ChildSlot::new(child.clone());
                    // Queued, so that the child's exit event, which holds its old state, is dropped first.
                    let _ = myself.cast(Command::Start(child));
                }
            }
            Command::Remove(child, done) => {
                slots.retain(|slot| !slot.child.is_same_child(&child));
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
    async fn check_heartbeat(&self, slot: &mut ChildSlot, myself: &ActorRef<Command>) {
        let Some(instance) = slot.child.node.instance() else { return };
        if instance.heartbeat.take_beat() {
            slot.silent_for = Duration::ZERO;
            return;
        }
        slot.silent_for += self.heartbeat.interval();
        let timeout = self.policy_of(&slot.child).heartbeat_timeout;
        if slot.silent_for >= timeout {
            slot.child.kill(&self.observer).await;
            self.handle_fault(
                slot,
                Fault::crash(CrashCause::Hung, format!("it had no heartbeat for {timeout:?}")),
                myself,
            );
        }
    }
    async fn start(&self, slot: &mut ChildSlot, myself: &ActorRef<Command>) {
        let node = slot.child.node.clone();
        if node.cell().is_some() {
            return;
        }
        slot.retry_timer = None;
        if let Some(crash) = slot.crash_to_report.take() {
            node.set_state(State::Restarting);
            node.count_restart();
            self.observer.publish(&node, EventKind::Restarted(crash));
        }
        if let Err(error) =
            slot.child.start(myself.get_cell(), self.policy_of(&slot.child), &self.observer).await
        {
            self.handle_fault(slot, Fault::error(error), myself);
        }
    }

    fn handle_fault(&self, slot: &mut ChildSlot, fault: Fault, myself: &ActorRef<Command>) {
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
                slot.crash_to_report = Some(crash.clone());
                match slot.history.record_crash(policy, Instant::now()) {
                    AfterCrash::RestartIn(pause) => {
                        slot.child.set_state(State::Restarting);
                        slot.retry_in(pause, myself);
                    }
                    AfterCrash::Quarantine => self.quarantine(slot, crash, myself),
                }
            }
        }
    }

    fn quarantine(&self, slot: &mut ChildSlot, crash: Crash, myself: &ActorRef<Command>) {
        let length = self.policy_of(&slot.child).quarantine_duration;
        slot.child.node.set_quarantine_length(length);
        slot.child.set_state(State::Quarantined);
        self.observer.publish(&slot.child.node, EventKind::Quarantined(crash.clone()));
        if slot.child.critical {
            self.supervisor.node.set_last_error(format!("{} keeps crashing: {crash}", slot.child.name()));
            myself.stop(None);
        } else {
            slot.retry_in(length, myself);
        }
    }

    /// The slot of a child that is still listed. A command may have been overtaken by a removal.
    fn slot_of<'a>(&self, slots: &'a mut Vec<ChildSlot>, child: Child) -> Option<&'a mut ChildSlot> {
        self.supervisor.children().iter().find(|listed| listed.is_same_child(&child))?;
        let position = slots.iter().position(|slot| slot.child.is_same_child(&child)).unwrap_or_else(|| {
            slots.push(ChildSlot::new(child));
            slots.len() - 1
        });
        slots.get_mut(position)
    }
}

/// The slot whose running instance is `cell`. An instance that was stopped on purpose has none.
fn slot_of_instance<'a>(slots: &'a mut [ChildSlot], cell: &ActorCell) -> Option<&'a mut ChildSlot> {
    slots.iter_mut().find(|slot| slot.child.node.cell().is_some_and(|live| live.get_id() == cell.get_id()))
}

impl ractor::Actor for SupervisorActor {
    type Msg = Command;
    type State = SupervisorState;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Command>, (): ()) -> Result<Self::State, ActorProcessingErr> {
        // Reachable before the list is read, so a child added meanwhile is not missed.
        let instance = Instance { cell: myself.get_cell(), heartbeat: self.heartbeat.clone() };
        self.supervisor.node.set_instance(Some(instance));
        Ok(SupervisorState {
            slots: Vec::new(),
            _ticker: self.heartbeat.spawn_ticker(myself, || Command::CheckHeartbeats),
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
        SupervisorState { slots, .. }: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        let (cell, fault) = match event {
            SupervisionEvent::ActorStarted(cell) => {
                if let Some(slot) = slot_of_instance(slots, &cell) {
                    slot.history.record_ready(Instant::now());
                    slot.child.node.set_state(State::Running);
                    self.observer.publish(&slot.child.node, EventKind::Running);
                }
                return Ok(());
            }
            SupervisionEvent::ActorFailed(cell, error) => (cell, Fault::from_ractor(error)),
            SupervisionEvent::ActorTerminated(cell, dead_state, _) => {
                // It may hold a file, a port or a process that its successor needs.
                drop(dead_state);
                (cell, Fault::crash(CrashCause::Killed, "it was killed"))
            }
            _ => return Ok(()),
        };
        if let Some(slot) = slot_of_instance(slots, &cell) {
            self.handle_fault(slot, fault, &myself);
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
