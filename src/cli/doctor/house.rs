//! Checks the policy, the automations and the triggers against what Home Assistant has.

use std::collections::{BTreeMap, BTreeSet};

use caesar_automation::{Engine, Input, LinkState};
use caesar_config::Settings;
use caesar_config::triggers::TriggerSource;
use caesar_gate::ServiceCall;
use caesar_home::Inventory;
use caesar_store::Reader;
use caesar_triggers::read_memos;
use caesar_types::{CALL_SERVICE, DomainPattern};
use chrono::Utc;

use crate::cli::findings::{Findings, did_you_mean};

/// Skips a file that cannot be read, since `check` reports that.
pub(super) fn check_entities_and_services_exist(
    settings: &Settings,
    inventory: &Inventory,
    findings: &mut Findings,
) {
    for rule in settings.policy().unwrap_or_default().services {
        let entities = rule.target.iter().flat_map(|target| &target.entity_id);
        let entities = entities.filter_map(|entity| describe_if_missing(entity, &inventory.entity_ids));
        for name in describe_if_missing(&rule.service, &inventory.service_names).into_iter().chain(entities) {
            findings.warn("policy", format!("it names {name}"));
        }
    }
    check_automations(settings, inventory, findings);
    let file = settings.triggers(&settings.agents().unwrap_or_default()).unwrap_or_default();
    for trigger in file.triggers.iter().filter(|trigger| trigger.enabled) {
        let actions = trigger.job.actions.iter().filter(|action| action.tool == CALL_SERVICE);
        let calls: Vec<_> =
            actions.filter_map(|action| ServiceCall::parse(&action.input.clone().into()).ok()).collect();
        // A name with a template in it does not parse, and is skipped.
        let services = calls.iter().filter_map(|call| call.name().parse().ok());
        let mut entities: Vec<DomainPattern> =
            calls.iter().flat_map(|call| &call.target.entities).filter_map(|id| id.parse().ok()).collect();
        let expected = trigger.job.goal.iter().flat_map(|goal| &goal.expect);
        entities.extend(expected.filter_map(|expectation| expectation.entity_id.parse().ok()));
        if let TriggerSource::HaEvent(filter) = &trigger.source {
            entities.extend_from_slice(&filter.entities);
        }
        let entities =
            entities.iter().filter_map(|entity| describe_if_missing(entity, &inventory.entity_ids));
        for name in services
            .filter_map(|service| describe_if_missing(&service, &inventory.service_names))
            .chain(entities)
        {
            findings.warn("triggers", format!("{} names {name}", trigger.id));
        }
    }
}

/// Finds adopted automations whose originals are on again. It needs no daemon.
pub(super) async fn check_adopted_originals_are_off(
    settings: &Settings,
    inventory: &Inventory,
    findings: &mut Findings,
) {
    let Ok(reader) = Reader::open(&settings.database) else { return };
    let (memos, house, now) = (read_memos(&reader).await.unwrap_or_default(), inventory.house(), Utc::now());
    let mut engine = Engine::new(LinkState::NotYetConnected, now, memos);
    engine.load(crate::cli::check::load_automations(settings).definitions().cloned().collect(), |_| true);
    engine.handle(
        now,
        Input::Connected { states: house.states.into_values().collect(), registries: house.registries },
    );
    for automation in engine.automations() {
        if let Some(problem) = automation.shadow.and_then(|shadow| shadow.problem()) {
            findings.warn("automations", format!("{}: {problem}", automation.id));
        }
    }
}

/// Checks that each phone of the companion app's channel has its service.
pub(super) fn check_mobile_app_services(settings: &Settings, inventory: &Inventory, findings: &mut Findings) {
    let mobile_app_services: Vec<_> = inventory
        .service_names
        .iter()
        .filter(|name| name.starts_with("notify.mobile_app_"))
        .cloned()
        .collect();
    for (person, service) in &settings.channels.app_services {
        let service = format!("notify.{service}");
        if inventory.service_names.contains(&service) {
            findings.ok("app", format!("{service} reaches {person}"));
        } else if mobile_app_services.is_empty() {
            findings.fail(
                "app",
                format!(
                    "Home Assistant has no {service}; sign in to the companion app, and allow notifications"
                ),
            );
        } else {
            findings.fail(
                "app",
                format!("Home Assistant has no {service}; its phones are {}", mobile_app_services.join(", ")),
            );
        }
    }
}

/// Names what the model cannot see although households often ask about it.
pub(super) fn report_hidden_entities(settings: &Settings, inventory: &Inventory, findings: &mut Findings) {
    let policy = settings.policy().unwrap_or_default();
    let mut by_kind = BTreeMap::<_, Vec<_>>::new();
    for entity in inventory.hidden(&policy) {
        by_kind
            .entry(caesar_home::domain_or_sensor_class(entity))
            .or_default()
            .push(entity.entity_id.as_str());
    }
    let hidden: Vec<_> = caesar_home::OFTEN_ASKED_KINDS
        .iter()
        .filter_map(|kind| {
            let ids = by_kind.get(kind)?;
            Some(format!("{kind} ({}, such as {})", ids.len(), ids[0]))
        })
        .collect();
    if !hidden.is_empty() {
        let hidden = hidden.join(", ");
        findings.ok(
            "hidden",
            format!("the model cannot see: {hidden}; to show any, add it to readable in policy.yaml"),
        );
    }
}

fn check_automations(settings: &Settings, inventory: &Inventory, findings: &mut Findings) {
    let files = crate::cli::check::load_automations(settings);
    let is_caesar_automation =
        |name: &str| files.definitions().any(|definition| definition.entity_id.as_deref() == Some(name));
    for definition in files.definitions() {
        let calls = definition.planned_calls().into_iter().filter(|call| call.tool == CALL_SERVICE);
        let services: BTreeSet<_> =
            calls.filter_map(|call| Some(ServiceCall::parse(&call.input).ok()?.name())).collect();
        let services = services
            .iter()
            .filter_map(|name| describe_if_missing(&name.parse().ok()?, &inventory.service_names));
        let entities = definition
            .entities()
            .into_iter()
            .filter(|name| !is_caesar_automation(name))
            .filter_map(|name| describe_if_missing(&name.parse().ok()?, &inventory.entity_ids));
        for name in services.chain(entities) {
            findings.warn("automations", format!("{} names {name}", definition.id));
        }
    }
}

/// If the pattern matches none of `names`, a phrase that says so. An empty `names` is not checked.
fn describe_if_missing(pattern: &DomainPattern, names: &[String]) -> Option<String> {
    if names.is_empty() || names.iter().any(|name| pattern.matches(name)) {
        return None;
    }
    Some(format!("{pattern}, which Home Assistant does not have{}", did_you_mean(pattern.as_str(), names)))
}
