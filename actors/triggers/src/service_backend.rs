//! `automation.turn_on`, `turn_off`, `toggle` and `trigger` on CAESAR's own automations. They pass the gate
//! like any service call, and everything else goes on to Home Assistant.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use caesar_automation::{Engine, SwitchError, SwitchedBy};
use caesar_config::Policy;
use caesar_gate::{
    AcceptedSender, Permit, Resolution, ResolvedCall, ServiceBackend, ServiceCall, ToolError, ToolErrorKind,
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
    fn automation(&self, domain: &str, service: &str, entity_id: &str) -> Option<TriggerId> {
        if !matches!(
            (domain, service),
            ("automation" | "homeassistant", "turn_on" | "turn_off" | "toggle") | ("automation", "trigger")
        ) {
            return None;
        }
        let id = self.automations.loaded.borrow().by_entity.get(entity_id).cloned()?;
        if self.automations.shadows.borrow().contains(&id) { None } else { Some(id) }
    }

    async fn call_own(
        &self,
        permit: &Permit<ResolvedCall>,
        entity_id: EntityId,
        id: TriggerId,
    ) -> Result<EntityReport, AutomationError> {
        let (call, calling_run) = (permit.input().clone(), permit.origin().decision_id.run().cloned());
        let is_own_run = calling_run.as_ref().is_some_and(|run| run.trigger_id() == id);
        let (was_on, is_on, started) = self
            .automations
            .with_engine_and_save(move |engine| {
                let was_on = engine.is_on(&id);
                apply_service_call(engine, &id, &call, calling_run.as_ref())
                    .map(|started| (was_on, engine.is_on(&id), started))
            })
            .await??;
        if let Some(run) = started.clone().filter(|_| !is_own_run) {
            let _ = timeout(MAX_TRIGGER_WAIT, self.until_ended(run)).await;
        }
        let outcome = match permit.input().service.as_str() {
            "trigger" => EntityOutcome::Started,
            "turn_on" if !is_on => EntityOutcome::NotConfirmed,
            _ if was_on == is_on => EntityOutcome::AlreadySo,
            _ => EntityOutcome::Changed,
        };
        let word = |is_on| if is_on { "on" } else { "off" };
        Ok(EntityReport {
            entity_id,
            outcome,
            state: word(is_on).into(),
            new_values: Map::new(),
            old_values: Map::from_iter([("state".into(), word(was_on).into())]),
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
    let is_on = match call.service.as_str() {
        "trigger" => {
            let variables =
                call.data.get("variables").and_then(Value::as_object).cloned().unwrap_or_default();
            return engine.trigger(id, &variables, is_true_or_unset("skip_condition"), calling_run).map(Some);
        }
        "toggle" => !engine.is_on(id),
        service => service == "turn_on",
    };
    engine.switch(id, is_on, SwitchedBy::Automation, is_true_or_unset("stop_actions")).map(|()| None)
}

#[async_trait]
impl ServiceBackend for AutomationServiceBackend {
    async fn resolve(&self, call: &ServiceCall, policy: &Arc<Policy>) -> Result<Resolution, ToolError> {
        let is_own = |entity_id: &String| self.automation(&call.domain, &call.service, entity_id).is_some();
        if !call.target.entities.iter().any(is_own) {
            return self.home.resolve(call, policy).await;
        }
        let mut others = call.clone();
        let own: Vec<EntityId> =
            others.target.entities.extract_if(.., |entity_id| is_own(entity_id)).map(Into::into).collect();
        let mut resolution = if others.target.is_empty() {
            let call = ResolvedCall {
                domain: others.domain,
                service: others.service,
                entity_id: Vec::new(),
                data: others.data,
                unsupported: Vec::new(),
            };
            Resolution { call, reach: Vec::new(), send_error: None }
        } else {
            self.home.resolve(&others, policy).await?
        };
        if call.skips_missing_targets
            && resolution.send_error.take_if(|error| error.kind == ToolErrorKind::Unavailable).is_some()
        {
            resolution.call.entity_id.clear();
        }
        resolution.reach.extend(
            own.iter()
                .map(|entity_id| ReachedEntity { entity_id: entity_id.clone(), ..ReachedEntity::default() }),
        );
        resolution.call.entity_id.extend(own);
        Ok(resolution)
    }

    async fn call(
        &self,
        mut permit: Permit<ResolvedCall>,
        accepted_sender: Option<AcceptedSender>,
    ) -> Result<ServiceReport, ToolError> {
        if permit.origin().source == caesar_types::Source::Adoption {
            return self.home.call(permit, accepted_sender).await;
        }
        let (domain, service) = (permit.input().domain.clone(), permit.input().service.clone());
        let own = permit.take_entities(|entity_id| self.automation(&domain, &service, entity_id).is_some());
        if own.is_empty() {
            return self.home.call(permit, accepted_sender).await;
        }
        let mut reports = Vec::new();
        for entity_id in own {
            let Some(id) = self.automation(&domain, &service, &entity_id) else { continue };
            reports.push(
                self.call_own(&permit, entity_id, id)
                    .await
                    .map_err(|error| ToolErrorKind::Unknown.because(error))?,
            );
        }
        // From here on something has been done, so no error may say that the call is safe to repeat.
        if !permit.input().entity_id.is_empty() {
            reports.extend(
                self.home
                    .call(permit, None)
                    .await
                    .map_err(|error| ToolErrorKind::Unknown.because(error))?
                    .entities,
            );
        }
        Ok(ServiceReport::new(reports, Map::new()))
    }
}
