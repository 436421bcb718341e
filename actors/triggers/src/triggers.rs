//! The triggers in force, and the handle to their drivers.

use std::sync::Arc;
use std::time::Duration;

use caesar_config::FileError;
use caesar_config::triggers::{Source, Trigger, TriggerFile};
use caesar_home::Home;
use caesar_store::runs::{Enqueue, Enqueued, Run};
use caesar_store::{Entry, Store, StoreError};
use caesar_supervisors::{Address, Child, Supervisor};
use chrono::Utc;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::events::HaEvents;
use crate::intake::Intake;
use crate::scheduler::Scheduler;
use crate::tally::TallyKeeper;
use crate::webhooks::{Hook, Webhooks};
use crate::{Delivery, HookError};

/// Beyond the store's own deadline, so that the store is the one to explain a delay.
const HOOK_DEADLINE: Duration = Duration::from_secs(65);

/// `None` until a file has been read. Drivers forget nothing while it is.
pub(crate) type InForce = watch::Receiver<Option<Arc<TriggerFile>>>;

#[derive(Clone)]
pub struct Triggers {
    in_force: watch::Sender<Option<Arc<TriggerFile>>>,
    intake: Intake,
    hooks: Address<Hook>,
    home: Option<Home>,
}

impl Triggers {
    pub fn new(store: &Store, home: Option<Home>) -> Self {
        let (in_force, hooks) = (watch::Sender::new(None), Address::new("triggers.webhooks", 1024));
        Self { in_force, intake: Intake::new(store), hooks, home }
    }

    pub fn supervisor(&self) -> Supervisor {
        let args = || (self.intake.clone(), self.in_force.subscribe());
        let supervisor = Supervisor::new("triggers")
            .with(Child::actor::<TallyKeeper>(&Address::new("triggers.tally", 1), self.intake.tally.clone()))
            .with(Child::actor::<Scheduler>(&Address::new("triggers.scheduler", 1), args()));
        if let Some(home) = &self.home {
            supervisor.add(Child::actor::<HaEvents>(
                &Address::new("triggers.ha_events", 1),
                (args(), home.clone()),
            ));
        }
        supervisor.with(Child::actor::<Webhooks>(&self.hooks, args()).concurrency(256))
    }

    pub fn in_force(&self) -> Arc<TriggerFile> {
        self.in_force.borrow().clone().unwrap_or_default()
    }

    /// Puts a file in force. A file that is broken, or an entry that is, leaves the old one as it was.
    pub fn load(&self, file: Result<TriggerFile, FileError>) {
        let reject = |trigger_id: Option<&str>, error: &FileError| {
            tracing::warn!(%error, "rejected");
            self.note(
                "trigger.rejected",
                json!({"trigger_id": trigger_id, "line": error.line, "error": error.to_string()}),
            );
        };
        let old = self.in_force();
        let Ok(mut file) = file.inspect_err(|error| reject(None, error)) else { return };
        for rejection in file.rejected.clone() {
            reject(rejection.trigger_id.as_deref(), &rejection.error);
            let id = rejection.trigger_id.filter(|id| file.get(id).is_none());
            file.triggers.extend(id.and_then(|id| old.get(&id).cloned()));
        }
        let is_news = |trigger: &&Arc<Trigger>| trigger.enabled && old.get(&trigger.id) != Some(trigger);
        for trigger in file.triggers.iter().filter(is_news) {
            match trigger.source {
                Source::Schedule { .. } => {}
                Source::HaEvent(_) if self.home.is_none() => {
                    tracing::warn!(
                        trigger_id = trigger.id,
                        "this trigger cannot fire until CAESAR_HA__URL is set"
                    );
                }
                _ => self.note(
                    "trigger.subscribed",
                    json!({"trigger_id": trigger.id, "source_kind": trigger.source.kind()}),
                ),
            }
        }
        self.in_force.send_replace(Some(Arc::new(file)));
    }

    /// Gives the run's decision id once it is on disk.
    pub async fn deliver(&self, delivery: Delivery) -> Result<String, HookError> {
        self.hooks.call(|reply| Hook { delivery, reply }, HOOK_DEADLINE).await.map_err(StoreError::from)?
    }

    /// Queues a run by hand, even of a trigger that is off or cooling down.
    pub async fn fire(&self, trigger_id: &str, event: Value) -> Result<String, HookError> {
        let trigger = self.in_force().get(trigger_id).cloned().ok_or(HookError::Unknown)?;
        let run = Run::new(&trigger.id, Utc::now(), trigger.job.clone(), event);
        let enqueued: Enqueued =
            self.intake.store.write(Enqueue::new(run, Duration::from_secs(3600))).await?;
        HookError::unless_accepted(enqueued)
    }

    fn note(&self, event_type: &'static str, payload: Value) {
        self.intake.store.note(Entry::new(event_type, payload));
    }
}

/// Whether what a driver remembers about a trigger may go. One that is merely misspelt keeps it.
pub(crate) fn is_retired(file: &TriggerFile, trigger_id: &str) -> bool {
    let is_rejected =
        file.rejected.iter().any(|rejection| rejection.trigger_id.as_deref() == Some(trigger_id));
    file.get(trigger_id).map_or(!is_rejected, |trigger| !trigger.enabled)
}
