//! `automation.turn_on`, `turn_off`, `toggle` and `trigger` on CAESAR's own automations. They pass the gate
//! like any service call, and everything else goes on to Home Assistant.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use caesar_automation::{Engine, SwitchError, SwitchedBy};
use caesar_config::Policy;
use caesar_gate::{
    CallAcceptedSender, Permit, Resolution, ResolvedCall, ServiceBackend, ServiceCall, ToolError,
    ToolErrorKind,
};
use caesar_home::Home;
use caesar_types::{EntityId, EntityOutcome, EntityReport, ReachedEntity, RunId, ServiceReport, TriggerId};
use serde_json::{Map, Value};
use tokio::time::{sleep, timeout};

use crate::{AutomationError, Automations};

/// As in Home Assistant, `automation.trigger` waits for the run that it starts, but only this long.
const MAX_TRIGGER_WAIT: Duration = Duration::from_secs(60);
const RUN_CHECK_INTERVAL: Duration = Duration::from_millis(20);

pub struct AutomationServiceBackend {
    pub home: Home,
    pub automations: Automations,
}

impl AutomationServiceBackend {
    /// The automation that a call of this service on this entity is about.
    fn caesar_automation_id(&self, domain: &str, service: &str, entity_id: &str) -> Option<TriggerId> {
        if !matches!(
            (domain, service),
            ("automation" | "homeassistant", "turn_on" | "turn_off" | "toggle") | ("automation", "trigger")
        ) {
            return None;
        }
        let id = self.automations.loaded.borrow().by_entity.get(entity_id).cloned()?;
        if self.automations.ids_in_shadow.borrow().contains(&id) { None } else { Some(id) }
    }

    async fn call_on_caesar_automation(
        &self,
        permit: &Permit<ResolvedCall>,
        entity_id: EntityId,
        id: TriggerId,
    ) -> Result<EntityReport, AutomationError> {
        let (call, calling_run) = (permit.input().clone(), permit.origin().decision_id.run().cloned());
        let is_called_by_same_automation = calling_run.as_ref().is_some_and(|run| run.trigger_id() == id);
        let (was_on, is_on, started_run) = self
            .automations
            .with_engine_and_save(move |engine| {
                let was_on = engine.is_on(&id);
                apply_service_call(engine, &id, &call, calling_run.as_ref())
                    .map(|started_run| (was_on, engine.is_on(&id), started_run))
            })
            .await??;
        if let Some(run) = started_run.clone().filter(|_| !is_called_by_same_automation) {
            let _ = timeout(MAX_TRIGGER_WAIT, self.until_ended(run)).await;
        }
        let outcome = match permit.input().service.as_str() {
            "trigger" if started_run.is_some() => EntityOutcome::Started,
            "trigger" => EntityOutcome::NotConfirmed,
            "turn_on" if !is_on => EntityOutcome::NotConfirmed,
            _ if was_on == is_on => EntityOutcome::AlreadyAsRequested,
            _ => EntityOutcome::Changed,
        };
        let state_text = |is_on| if is_on { "on" } else { "off" };
        Ok(EntityReport {
            entity_id,
            outcome,
            state: state_text(is_on).into(),
            new_values: Map::new(),
            old_values: Map::from_iter([("state".into(), state_text(was_on).into())]),
        })
    }

    async fn until_ended(&self, run: RunId) {
        loop {
            let run = run.clone();
            if !self.automations.with_engine(move |engine| engine.has_run(&run)).await.unwrap_or(false) {
                return;
            }
            sleep(RUN_CHECK_INTERVAL).await;
        }
    }
}

/// Gives the run that it started, if it did.
fn apply_service_call(
    engine: &mut Engine,
    id: &TriggerId,
    call: &ResolvedCall,
    calling_run: Option<&RunId>,
) -> Result<Option<RunId>, SwitchError> {
    let is_true_or_unset = |option: &str| call.data.get(option) != Some(&Value::Bool(false));
    let should_be_on = match call.service.as_str() {
        "trigger" => {
            let variables =
                call.data.get("variables").and_then(Value::as_object).cloned().unwrap_or_default();
            return engine.trigger_manually(id, &variables, is_true_or_unset("skip_condition"), calling_run);
        }
        "toggle" => !engine.is_on(id),
        service => service == "turn_on",
    };
    engine.switch(id, should_be_on, SwitchedBy::Automation, is_true_or_unset("stop_actions")).map(|()| None)
}

#[async_trait]
impl ServiceBackend for AutomationServiceBackend {
    async fn resolve(&self, call: &ServiceCall, policy: &Arc<Policy>) -> Result<Resolution, ToolError> {
        let is_caesar_automation =
            |entity_id: &String| self.caesar_automation_id(&call.domain, &call.service, entity_id).is_some();
        if !call.target.entities.iter().any(is_caesar_automation) {
            return self.home.resolve(call, policy).await;
        }
        let mut home_assistant_call = call.clone();
        let caesar_entity_ids: Vec<EntityId> = home_assistant_call
            .target
            .entities
            .extract_if(.., |entity_id| is_caesar_automation(entity_id))
            .map(Into::into)
            .collect();
        let mut resolution = if home_assistant_call.target.is_empty() {
            let call = ResolvedCall {
                domain: home_assistant_call.domain,
                service: home_assistant_call.service,
                entity_id: Vec::new(),
                data: home_assistant_call.data,
                unsupported_entities: Vec::new(),
            };
            Resolution { call, reach: Vec::new(), unsendable_reason: None }
        } else {
            self.home.resolve(&home_assistant_call, policy).await?
        };
        if call.skips_missing_targets
            && resolution
                .unsendable_reason
                .take_if(|error| error.kind == ToolErrorKind::TargetUnavailable)
                .is_some()
        {
            resolution.call.entity_id.clear();
        }
        resolution.reach.extend(
            caesar_entity_ids
                .iter()
                .map(|entity_id| ReachedEntity { entity_id: entity_id.clone(), ..ReachedEntity::default() }),
        );
        resolution.call.entity_id.extend(caesar_entity_ids);
        Ok(resolution)
    }

    async fn call(
        &self,
        mut permit: Permit<ResolvedCall>,
        accepted_sender: Option<CallAcceptedSender>,
    ) -> Result<ServiceReport, ToolError> {
        if permit.origin().source == caesar_types::Source::Adoption {
            return self.home.call(permit, accepted_sender).await;
        }
        let (domain, service) = (permit.input().domain.clone(), permit.input().service.clone());
        let caesar_entity_ids = permit
            .take_entities(|entity_id| self.caesar_automation_id(&domain, &service, entity_id).is_some());
        if caesar_entity_ids.is_empty() {
            return self.home.call(permit, accepted_sender).await;
        }
        let mut reports = Vec::new();
        for entity_id in caesar_entity_ids {
            let Some(id) = self.caesar_automation_id(&domain, &service, &entity_id) else { continue };
            reports.push(
                self.call_on_caesar_automation(&permit, entity_id, id)
                    .await
                    .map_err(|error| ToolErrorKind::OutcomeUnknown.because(error))?,
            );
        }
        // From here on something has been done, so no error may say that the call is safe to repeat.
        if !permit.input().entity_id.is_empty() {
            reports.extend(
                self.home
                    .call(permit, None)
                    .await
                    .map_err(|error| ToolErrorKind::OutcomeUnknown.because(error))?
                    .entities,
            );
        }
        Ok(ServiceReport::new(reports, Map::new()))
    }
}
