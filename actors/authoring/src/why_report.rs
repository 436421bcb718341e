//! Why an automation ran, or did not.

use caesar_automation::{AutomationSummary, Trace, TracedStep, describe_firing};
use caesar_config::triggers::TriggerSource;
use caesar_store::{AuditRow, Query};
use caesar_types::event::{RunEnding, SuppressionReason};
use caesar_types::{EntityId, Event, EventType, TriggerId};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Authoring, AuthoringError};

const MAX_FIRINGS: usize = 10;
const MAX_ENTITIES: usize = 30;
/// How many rows of the audit log are searched for firings that are not in memory.
const MAX_AUDIT_ROWS: u32 = 100;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct WhyReport {
    pub automation: AutomationSummary,
    /// In plain words. `None` for an entry of `triggers.yaml`.
    pub description: Option<String>,
    /// The latest, the oldest first. Those that started no run are forgotten at a restart.
    pub firings: Vec<Trace>,
    /// The entities that it names.
    pub entities: Vec<CurrentEntityState>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct CurrentEntityState {
    pub entity_id: EntityId,
    /// `None` if Home Assistant has no such entity.
    pub state: Option<String>,
    #[serde(rename = "since")]
    pub last_changed: Option<DateTime<Utc>>,
}

impl Authoring {
    pub async fn why(&self, id: &TriggerId) -> Result<WhyReport, AuthoringError> {
        let automation = self.automations.summary(id).await?;
        let definition = self.automations.definition(id).await.ok();
        let mut firings = self.automations.traces(id.clone()).await?;
        let audit_traces =
            traces_from_audit_rows(&self.store.reader().run_rows_of_trigger(id, MAX_AUDIT_ROWS).await?, id);
        let is_already_traced =
            |trace: &Trace, known: &[Trace]| known.iter().any(|other| other.run == trace.run);
        firings.extend(
            audit_traces.into_iter().filter(|trace| !is_already_traced(trace, &firings)).collect::<Vec<_>>(),
        );
        firings.extend(self.suppressed_firing_traces(id).await?);
        firings.sort_by_key(|trace| trace.at);
        // The last run stays, however many later firings started none.
        let last_run_index = firings.iter().rposition(|trace| trace.run.is_some());
        let first_kept_index = firings.len().saturating_sub(MAX_FIRINGS);
        let kept = firings
            .into_iter()
            .enumerate()
            .filter(|(index, _)| *index >= first_kept_index || Some(*index) == last_run_index);
        Ok(WhyReport {
            description: definition.as_ref().and_then(|definition| self.describe(definition)),
            firings: kept.map(|(_, trace)| trace).collect(),
            entities: self
                .current_entity_states(
                    id,
                    definition.map(|definition| definition.entities()).unwrap_or_default(),
                )
                .await,
            automation,
        })
    }

    /// The firings that the queue refused, such as those in a cooldown.
    async fn suppressed_firing_traces(&self, id: &TriggerId) -> Result<Vec<Trace>, AuthoringError> {
        let query = Query {
            payload_contains: vec![vec![serde_json::json!(id).to_string()]],
            ..Query::of_types(&[EventType::TriggerSuppressed], MAX_AUDIT_ROWS)
        };
        let rows = self.store.reader().rows(&query).await?;
        let to_trace = |row: &AuditRow| match row.event() {
            Event::TriggerSuppressed(suppressed) if suppressed.first_event.trigger_id == *id => {
                match suppressed.first_event.reason {
                    // The engine has traces of these.
                    SuppressionReason::AlreadyRunning | SuppressionReason::MaxRuns => None,
                    reason => {
                        let trigger = if suppressed.count == 1 {
                            "a firing".into()
                        } else {
                            format!("{} firings", suppressed.count)
                        };
                        Some(Trace::not_run(
                            suppressed.last_event_at.parse().ok()?,
                            trigger,
                            reason.describe(),
                        ))
                    }
                }
            }
            _ => None,
        };
        Ok(rows.iter().filter_map(to_trace).collect())
    }

    /// Empty while Home Assistant is away.
    async fn current_entity_states(
        &self,
        id: &TriggerId,
        mut entity_ids: std::collections::BTreeSet<EntityId>,
    ) -> Vec<CurrentEntityState> {
        let Some(home) = self.home.as_ref().filter(|home| home.is_connected()) else { return Vec::new() };
        let Ok(house) = home.house().await else { return Vec::new() };
        if let Some(TriggerSource::HaEvent(filter)) =
            self.triggers.in_force().get(id).map(|entry| &entry.source)
        {
            entity_ids.extend(
                filter.entities.iter().filter(|pattern| pattern.is_exact()).map(|id| id.as_str().into()),
            );
            entity_ids.extend(
                house
                    .states
                    .keys()
                    .filter(|id| filter.entities.iter().any(|pattern| pattern.matches(id)))
                    .cloned(),
            );
        }
        let current_state_of = |entity_id: EntityId| {
            let state = house.states.get(&entity_id);
            let since = state.and_then(|state| state.last_changed.parse().ok());
            CurrentEntityState {
                state: state.map(|state| state.state.clone()),
                last_changed: since,
                entity_id,
            }
        };
        entity_ids.into_iter().take(MAX_ENTITIES).map(current_state_of).collect()
    }
}

/// The runs that began among these rows. The audit log has their calls, and not their other steps.
fn traces_from_audit_rows(rows: &[AuditRow], id: &TriggerId) -> Vec<Trace> {
    let mut runs: Vec<Trace> = Vec::new();
    for row in rows {
        let event = row.event();
        let Some(run) =
            event.decision_id().and_then(|decision| decision.run()).filter(|run| run.trigger_id() == *id)
        else {
            continue;
        };
        if let Event::RunStarted(started) = &event {
            runs.push(Trace::started(run.clone(), started.due_at, describe_firing(&started.event)));
        }
        let Some(trace) = runs.iter_mut().rfind(|trace| trace.run.as_ref() == Some(run)) else { continue };
        if let Some(call) = event.call() {
            let (at, detail) =
                (row.time().unwrap_or(trace.at), caesar_gate::one_line_summary(&call.tool, &call.input));
            trace.steps.push(TracedStep {
                at,
                path: "".into(),
                detail: format!("{detail:.300}"),
                call: None,
            });
        } else if let Some(ended) = event.run_ended() {
            let ending = match event {
                Event::RunCompleted(_) => RunEnding::Completed,
                Event::RunCancelled(_) => RunEnding::Cancelled,
                _ => RunEnding::Failed,
            };
            trace.end(ending, ended.report.error.clone());
        }
    }
    runs
}
