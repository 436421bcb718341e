//! The handle through which automations are loaded, listed and operated.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use caesar_automation::{
    AutomationEntry, AutomationFiles, AutomationState, AutomationSummary, Definition, Engine, RunSummary,
    SwitchError, SwitchedBy, Trace,
};
use caesar_config::triggers::{AutomationStart, Job};
use caesar_store::runs::{Enqueue, Run};
use caesar_store::{NewAuditRow, Store};
use caesar_types::event::{TriggerRejected, TriggerSubscribed};
use caesar_types::{EntityId, Event, RunId, TriggerId};
use chrono::Utc;
use serde_json::json;
use tokio::sync::{Mutex, mpsc, oneshot, watch};
use tokio::time::timeout;

use crate::FireError;
use crate::triggers::MAX_START_DELAY;
use crate::webhooks::run_id_or_error;

const ENGINE_REPLY_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum AutomationError {
    #[error(transparent)]
    Switch(#[from] SwitchError),
    #[error("no such run is in progress; see `caesar automations runs`")]
    NoSuchRun,
    #[error("brain.runner is not answering; see `caesar status`")]
    RunnerDown,
    #[error("it is done, but not saved yet, and a restart would undo it; see `caesar status`")]
    NotSaved,
    #[error(transparent)]
    Fire(#[from] FireError),
}

/// What the files say, and what is in force.
#[derive(Default)]
pub(crate) struct LoadedAutomations {
    pub(crate) files: AutomationFiles,
    /// With the earlier version of each that the files now have wrong.
    pub(crate) in_force: Vec<AutomationEntry>,
    pub(crate) by_entity: HashMap<EntityId, TriggerId>,
    pub(crate) by_webhook: HashMap<String, Arc<Definition>>,
}

/// Work for the runner to do on the engine.
pub(crate) struct EngineRequest {
    pub(crate) work: Box<dyn FnOnce(&mut Engine) + Send>,
    /// Is told once what the work changed is on disk.
    pub(crate) on_saved: Option<oneshot::Sender<()>>,
}

#[derive(Clone)]
pub struct Automations {
    store: Store,
    pub(crate) loaded: watch::Sender<Arc<LoadedAutomations>>,
    /// The automations and triggers that are off, quarantined, or refused by Home Assistant.
    pub(crate) stopped_states: watch::Sender<HashMap<TriggerId, AutomationState>>,
    /// False until the runner has first filled `stopped_states`.
    pub(crate) are_stopped_states_known: watch::Sender<bool>,
    /// The automations in shadow, whose entities are still Home Assistant's.
    pub(crate) ids_in_shadow: watch::Sender<HashSet<TriggerId>>,
    requests: mpsc::Sender<EngineRequest>,
    /// The runner holds the lock while it runs. Requests wait through its restart.
    pub(crate) request_receiver: Arc<Mutex<mpsc::Receiver<EngineRequest>>>,
}

impl Automations {
    pub fn new(store: &Store) -> Self {
        let (requests, request_receiver) = mpsc::channel(256);
        Self {
            store: store.clone(),
            loaded: watch::Sender::default(),
            stopped_states: watch::Sender::default(),
            are_stopped_states_known: watch::Sender::default(),
            ids_in_shadow: watch::Sender::default(),
            requests,
            request_receiver: Arc::new(request_receiver.into()),
        }
    }

    /// Replaces the automations in force. If a file or an automation is invalid, its earlier version stays.
    pub fn load(&self, files: AutomationFiles) {
        let old = self.loaded.borrow().clone();
        let mut in_force: Vec<_> =
            files.entries.iter().filter(|entry| entry.definition.is_ok()).cloned().collect();
        let valid_ids: HashSet<_> = in_force.iter().map(|entry| entry.id.clone()).collect();
        let rejected: HashSet<_> =
            files.entries.iter().map(|entry| &entry.id).filter(|id| !valid_ids.contains(*id)).collect();
        let is_in_broken_file = |entry: &AutomationEntry| {
            files.broken_files.iter().any(|error| entry.file.starts_with(&error.path))
        };
        let keeps_old_version = |entry: &&AutomationEntry| {
            !valid_ids.contains(&entry.id) && (rejected.contains(&entry.id) || is_in_broken_file(entry))
        };
        in_force.extend(old.in_force.iter().filter(keeps_old_version).cloned());

        let mut loaded = LoadedAutomations { files, in_force, ..LoadedAutomations::default() };
        for definition in loaded.in_force.iter().flat_map(|entry| &entry.definition) {
            loaded
                .by_entity
                .extend(definition.entity_id.clone().map(|entity_id| (entity_id, definition.id.clone())));
            loaded.by_webhook.extend(definition.webhook_ids().map(|id| (id.to_owned(), definition.clone())));
        }
        let rows = audit_rows_for_load(&old, &loaded);
        if !rows.is_empty() {
            self.store.record_later(rows);
        }
        self.loaded.send_replace(loaded.into());
    }

    /// What people call the automation with this id: its alias, or else the id.
    pub fn name_of(&self, id: &TriggerId) -> String {
        let loaded = self.loaded.borrow();
        let alias =
            loaded.in_force.iter().find(|entry| entry.id == *id).and_then(|entry| entry.alias.clone());
        alias.unwrap_or_else(|| id.to_string())
    }

    /// Where an automation is written, whether or not it is valid.
    pub fn entry(&self, id: &str) -> Option<AutomationEntry> {
        let loaded = self.loaded.borrow();
        loaded.in_force.iter().chain(&loaded.files.entries).find(|entry| *entry.id == *id).cloned()
    }

    /// Whether this file holds several automations.
    pub fn holds_several_automations(&self, file: &std::path::Path) -> bool {
        self.loaded.borrow().files.entries.iter().filter(|entry| *entry.file == *file).count() > 1
    }

    /// The definition in force, of an automation or of an entry of `triggers.yaml`.
    pub async fn definition(&self, id: &TriggerId) -> Result<Arc<Definition>, AutomationError> {
        let id = id.clone();
        Ok(self
            .with_engine(move |engine| engine.definition(&id).cloned())
            .await?
            .ok_or(SwitchError::NoSuchAutomation)?)
    }

    /// One automation as [`list`](Self::list) has it.
    pub async fn summary(&self, id: &TriggerId) -> Result<AutomationSummary, AutomationError> {
        let is_rejected = self
            .loaded
            .borrow()
            .files
            .entries
            .iter()
            .any(|entry| entry.id == *id && entry.definition.is_err());
        let found = if is_rejected {
            self.list().await?.into_iter().find(|automation| automation.id == *id)
        } else {
            let id = id.clone();
            self.with_engine(move |engine| engine.automation(&id)).await?
        };
        Ok(found.ok_or(SwitchError::NoSuchAutomation)?)
    }

    /// An automation's latest firings since CAESAR started, the oldest first.
    pub async fn traces(&self, id: TriggerId) -> Result<Vec<Trace>, AutomationError> {
        self.with_engine(move |engine| engine.traces(&id)).await
    }

    /// Marks an imported automation as CAESAR's to run once its original is off, or removes the mark.
    pub async fn set_adopted(&self, id: TriggerId, is_adopted: bool) -> Result<(), AutomationError> {
        Ok(self.with_engine_and_save(move |engine| engine.set_adopted(&id, is_adopted)).await??)
    }

    /// The automations in the order of their files, and then the entries of `triggers.yaml`.
    pub async fn list(&self) -> Result<Vec<AutomationSummary>, AutomationError> {
        let (mut summaries, loaded) =
            (self.with_engine(|engine| engine.automations()).await?, self.loaded.borrow().clone());
        let index_by_id: HashMap<_, _> =
            summaries.iter().enumerate().map(|(index, summary)| (summary.id.clone(), index)).collect();
        let valid_ids: HashSet<_> = loaded.files.definitions().map(|definition| &definition.id).collect();
        for AutomationEntry { id, alias, definition, .. } in &loaded.files.entries {
            let Err(error) = definition else { continue };
            match index_by_id.get(id).map(|&index| &mut summaries[index]) {
                Some(old_version) if !valid_ids.contains(id) && old_version.entity_id.is_some() => {
                    (old_version.state, old_version.error) = (
                        AutomationState::Rejected,
                        Some(format!("{error}. Its earlier version stays in force")),
                    )
                }
                _ => summaries.push(AutomationSummary {
                    id: id.clone(),
                    alias: alias.clone(),
                    error: Some(error.to_string()),
                    ..AutomationSummary::default()
                }),
            }
        }
        let positions: HashMap<_, _> =
            loaded.files.entries.iter().enumerate().map(|(index, entry)| (&entry.id, index)).collect();
        summaries.sort_by_key(|summary| positions.get(&summary.id).copied().unwrap_or(usize::MAX));
        Ok(summaries)
    }

    /// The runs in progress, of one automation or of all.
    pub async fn runs(&self, id: Option<TriggerId>) -> Result<Vec<RunSummary>, AutomationError> {
        self.with_engine(move |engine| {
            let runs = engine.runs(id.as_deref());
            match id {
                Some(id) if runs.is_empty() && engine.definition(&id).is_none() => {
                    Err(SwitchError::NoSuchAutomation.into())
                }
                _ => Ok(runs),
            }
        })
        .await?
    }

    pub async fn cancel(&self, run: RunId) -> Result<(), AutomationError> {
        if self.with_engine_and_save(move |engine| engine.cancel(&run)).await? {
            Ok(())
        } else {
            Err(AutomationError::NoSuchRun)
        }
    }

    /// Switching off cancels its runs. Switching on lifts a quarantine.
    pub async fn switch(&self, id: TriggerId, is_on: bool) -> Result<(), AutomationError> {
        let stops_runs = true;
        Ok(self
            .with_engine_and_save(move |engine| engine.switch(&id, is_on, SwitchedBy::Owner, stops_runs))
            .await??)
    }

    /// Queues a run that skips the conditions, even if the automation is off.
    pub async fn run(&self, id: TriggerId) -> Result<RunId, AutomationError> {
        let job = self.definition(&id).await?.job.clone();
        if self.ids_in_shadow.borrow().contains(&id) {
            return Err(SwitchError::InShadow.into());
        }
        let run = Run::new(
            &id,
            Utc::now(),
            job.map_or(Job::of_automation(AutomationStart::Manual), |job| *job),
            json!({}),
        );
        Ok(run_id_or_error(
            self.store.write(Enqueue::new(run, MAX_START_DELAY)).await.map_err(FireError::from)?,
        )?)
    }

    /// Whether some automation or trigger is in this state. It is known for all but `armed` and `waiting`.
    pub fn has_any_in_state(&self, state: AutomationState) -> bool {
        self.stopped_states.borrow().values().any(|stopped_state| *stopped_state == state)
    }

    /// Whether it is off, quarantined, or has a trigger that Home Assistant refused.
    pub(crate) fn is_unable_to_fire(&self, id: &str) -> bool {
        self.stopped_states.borrow().contains_key(id)
    }

    pub(crate) async fn with_engine<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Engine) -> T + Send + 'static,
    ) -> Result<T, AutomationError> {
        self.send(work, None).await
    }

    /// Like [`with_engine`](Self::with_engine), but it also waits until the change is on disk.
    pub(crate) async fn with_engine_and_save<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Engine) -> T + Send + 'static,
    ) -> Result<T, AutomationError> {
        let (on_saved, saved) = oneshot::channel();
        let output = self.send(work, Some(on_saved)).await?;
        match timeout(ENGINE_REPLY_TIMEOUT, saved).await {
            Ok(Ok(())) => Ok(output),
            _ => Err(AutomationError::NotSaved),
        }
    }

    async fn send<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Engine) -> T + Send + 'static,
        on_saved: Option<oneshot::Sender<()>>,
    ) -> Result<T, AutomationError> {
        let (reply, answer) = oneshot::channel();
        // Work whose caller has been told that the runner is down must not be done later.
        let work = Box::new(move |engine: &mut Engine| {
            if !reply.is_closed() {
                let _ = reply.send(work(engine));
            }
        });
        let exchange = async {
            self.requests.send(EngineRequest { work, on_saved }).await.ok()?;
            answer.await.ok()
        };
        timeout(ENGINE_REPLY_TIMEOUT, exchange).await.ok().flatten().ok_or(AutomationError::RunnerDown)
    }
}

/// A row for each rejection, and for each automation that is new or changed.
fn audit_rows_for_load(old: &LoadedAutomations, new: &LoadedAutomations) -> Vec<NewAuditRow> {
    let rejected = new
        .files
        .entries
        .iter()
        .filter_map(|entry| Some((Some(entry.id.clone()), entry.definition.as_ref().err()?)));
    let rejections = new.files.broken_files.iter().map(|error| (None, error)).chain(rejected).map(
        |(trigger_id, error)| {
            tracing::warn!(%error, "rejected");
            Event::TriggerRejected(TriggerRejected { trigger_id, line: error.line, error: error.to_string() })
        },
    );
    let old_ids_and_hashes: HashSet<_> = old
        .in_force
        .iter()
        .flat_map(|entry| &entry.definition)
        .map(|definition| (&definition.id, &definition.hash))
        .collect();
    let changed = new
        .files
        .definitions()
        .filter(|definition| !old_ids_and_hashes.contains(&(&definition.id, &definition.hash)));
    let subscribed_events = changed.map(|definition| {
        Event::TriggerSubscribed(TriggerSubscribed {
            trigger_id: definition.id.clone(),
            trigger_kind: "automation".into(),
        })
    });
    rejections.chain(subscribed_events).map(NewAuditRow::new).collect()
}
