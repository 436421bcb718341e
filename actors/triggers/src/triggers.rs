//! The loaded triggers, and the handle to their drivers.

use std::sync::Arc;
use std::time::Duration;

use caesar_config::FileError;
use caesar_config::triggers::{Trigger, TriggerFile, TriggerSource};
use caesar_home::Home;
use caesar_store::runs::{Enqueue, Run};
use caesar_store::{Store, StoreError};
use caesar_supervisors::{Address, Child, Supervisor};
use caesar_types::event::{TriggerRejected, TriggerSubscribed};
use caesar_types::{Event, RunId, TriggerId};
use chrono::Utc;
use serde_json::Value;
use tokio::sync::watch;

use crate::queue::RunQueue;
use crate::runner::{self, RunnerArgs};
use crate::subscriptions::Subscriptions;
use crate::webhooks::{Authenticate, Webhooks, enqueue_webhook_run, run_id_or_error};
use crate::{Automations, FireError, StepHandles, WebhookRequest, scheduler};

const AUTHENTICATION_TIMEOUT: Duration = Duration::from_secs(30);
/// How late a run that was fired by hand may still begin.
pub(crate) const MAX_START_DELAY: Duration = Duration::from_secs(3600);

/// `None` until a file has been read. Until then, drivers delete none of their saved state.
pub(crate) type TriggerFileReceiver = watch::Receiver<Option<Arc<TriggerFile>>>;

#[derive(Clone)]
pub struct Triggers {
    trigger_file: watch::Sender<Option<Arc<TriggerFile>>>,
    queue: RunQueue,
    webhooks: Address<Authenticate>,
    home: Option<Home>,
    automations: Automations,
}

impl Triggers {
    pub fn new(store: &Store, home: Option<Home>, automations: Automations) -> Self {
        let (trigger_file, webhooks) = (watch::Sender::new(None), Address::new("triggers.webhooks", 1024));
        Self { trigger_file, queue: RunQueue::new(store), webhooks, home, automations }
    }

    pub fn supervisor(&self, step_handles: StepHandles) -> Supervisor {
        let (queue, automations, subscriptions) = (&self.queue, &self.automations, Subscriptions::default());
        let runner = RunnerArgs {
            queue: queue.clone(),
            home: self.home.clone(),
            step_handles,
            automations: automations.clone(),
            trigger_file: self.trigger_file.subscribe(),
            subscriptions: subscriptions.clone(),
        };
        let supervisor = Supervisor::new("triggers")
            .with(queue.flood_counter.child())
            .with(runner::child(runner))
            .with(scheduler::child(queue.clone(), automations.clone(), self.trigger_file.subscribe()));
        if let Some(home) = &self.home {
            supervisor.add(subscriptions.child(home.clone()));
        }
        let webhooks = Webhooks {
            automations: automations.clone(),
            flood_counter: self.queue.flood_counter.clone(),
            trigger_file: self.trigger_file.subscribe(),
        };
        supervisor.with(Child::actor::<Webhooks>(&self.webhooks, webhooks))
    }

    /// The triggers in force.
    pub fn in_force(&self) -> Arc<TriggerFile> {
        self.trigger_file.borrow().clone().unwrap_or_default()
    }

    /// Replaces the current triggers. If the file or an entry is invalid, its previous version stays in use.
    pub fn load(&self, file: Result<TriggerFile, FileError>) {
        let mut file = match file {
            Ok(file) => file,
            Err(error) => return self.record_rejection(None, &error),
        };
        let old = self.in_force();
        for rejection in file.rejected.clone() {
            self.record_rejection(rejection.trigger_id.clone(), &rejection.error);
            if let Some(id) = rejection.trigger_id
                && file.get(&id).is_none()
            {
                file.triggers.extend(old.get(&id).cloned());
            }
        }
        let is_new = |trigger: &&Arc<Trigger>| trigger.enabled && old.get(&trigger.id) != Some(trigger);
        for trigger in file.triggers.iter().filter(is_new) {
            match trigger.source {
                TriggerSource::Schedule { .. } => {}
                TriggerSource::HaEvent(_) if self.home.is_none() => {
                    tracing::warn!(
                        trigger_id = &*trigger.id,
                        "this trigger cannot fire until CAESAR_HA__URL is set"
                    );
                }
                _ => self.queue.store.audit(Event::TriggerSubscribed(TriggerSubscribed {
                    trigger_id: trigger.id.clone(),
                    trigger_kind: trigger.source.kind().into(),
                })),
            }
        }
        self.trigger_file.send_replace(Some(Arc::new(file)));
    }

    /// Authenticates a webhook and queues its run. Gives the run's id once it is on disk.
    ///
    /// The run is written by this future and not by an actor, so it cannot be queued after an error.
    pub async fn receive_webhook(&self, webhook_request: WebhookRequest) -> Result<RunId, FireError> {
        let webhook_request = Arc::new(webhook_request);
        let request = |reply| Authenticate { webhook_request: webhook_request.clone(), reply };
        let trigger =
            self.webhooks.call(request, AUTHENTICATION_TIMEOUT).await.map_err(StoreError::from)??;
        enqueue_webhook_run(&self.queue, &trigger, &webhook_request).await
    }

    /// Queues a run by hand, even of a trigger that is off or cooling down.
    pub async fn fire(&self, trigger_id: &TriggerId, event: Value) -> Result<RunId, FireError> {
        let trigger = self.in_force().get(trigger_id).cloned().ok_or(FireError::NoSuchTrigger)?;
        let run = Run::new(&trigger.id, Utc::now(), trigger.job.clone(), event);
        run_id_or_error(self.queue.store.write(Enqueue::new(run, MAX_START_DELAY)).await?)
    }

    fn record_rejection(&self, trigger_id: Option<TriggerId>, error: &FileError) {
        tracing::warn!(%error, "rejected");
        let row = TriggerRejected { trigger_id, line: error.line, error: error.to_string() };
        self.queue.store.audit(Event::TriggerRejected(row));
    }
}

/// Whether a driver may forget what it has stored for a trigger. A rejected entry does not count as removed.
pub(crate) fn is_removed_or_disabled(file: &TriggerFile, trigger_id: &str) -> bool {
    match file.get(trigger_id) {
        Some(trigger) => !trigger.enabled,
        None => !file.rejected.iter().any(|rejection| rejection.trigger_id.as_deref() == Some(trigger_id)),
    }
}
