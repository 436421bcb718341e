//! Reads an automation in Home Assistant's syntax, old spelling or new. What would be ignored is refused.

mod action;
mod call;
mod condition;
mod device;
mod item;
mod schedule;
mod templated_value;
mod trigger;

use caesar_config::ha_yaml::{Kind, Node};
use caesar_config::triggers::WebhookAuth;
use caesar_types::{CallLimits, EntityId, TriggerId};

pub(crate) use self::item::entity_id;
use self::item::{Fields, NodeWithPath, Result};
use crate::definition::{Source, TriggerKind, VariablesRead};
use crate::{CaesarOptions, Definition, Mode};

const AUTOMATION_KEYS: [&str; 19] = [
    "id",
    "alias",
    "description",
    "triggers",
    "trigger",
    "conditions",
    "condition",
    "actions",
    "action",
    "mode",
    "max",
    "max_exceeded",
    "variables",
    "trigger_variables",
    "initial_state",
    "trace",
    "hide_entity",
    "note",
    "caesar",
];
const SECRET_KEYS: [&str; 2] = ["bearer_token", "hmac_secret"];
const DEFAULT_MAX_RUNS: usize = 10;

/// What is gathered while one automation is read.
#[derive(Default)]
struct Parser {
    /// For [`Definition::delegated_parts`].
    delegated_parts: Vec<String>,
    /// Whether a webhook trigger is CAESAR's to serve.
    serves_webhooks: bool,
    /// Any trigger that is read from now on is that of a wait.
    is_parsing_steps: bool,
    variables_read: VariablesRead,
}

pub(crate) fn automation(node: &Node, id: TriggerId, entity_id: Option<EntityId>) -> Result<Definition> {
    let item = NodeWithPath { node, path: String::new() };
    item.check_readable()?;
    let fields = item
        .fields()
        .map_err(|_| item.error("an automation is a set of keys, such as triggers and actions"))?;
    fields.allow_only_keys(&[&AUTOMATION_KEYS])?;
    fields.optional("description", NodeWithPath::text)?;
    fields.optional("trace", |trace| trace.fields()?.allow_only_keys(&[&["stored_traces"]]))?;
    let section =
        |key: &'static str, legacy_key| Ok(fields.one_of(&[key, legacy_key])?.map(|(_, section)| section));
    let required_section =
        |key, legacy_key| section(key, legacy_key)?.ok_or_else(|| item.error(format!("it needs {key}")));

    let options = fields.optional("caesar", options)?.unwrap_or_default();
    let mut parser = Parser { serves_webhooks: options.webhook_auth.is_some(), ..Parser::default() };
    let trigger_variables =
        fields.optional("trigger_variables", |item| parser.forbid_delegation(item, Parser::assignments))?;
    let triggers = parser.triggers(&required_section("triggers", "trigger")?)?;
    (parser.serves_webhooks, parser.is_parsing_steps) = (false, true);
    let definition = Definition {
        alias: fields.optional("alias", NodeWithPath::text)?,
        entity_id,
        mode: mode(&fields)?,
        is_max_exceeded_silent: fields.optional("max_exceeded", is_silent)?.unwrap_or(false),
        initial_state: fields.optional("initial_state", NodeWithPath::boolean)?,
        trigger_variables: trigger_variables.unwrap_or_default(),
        variables: fields.optional("variables", |item| parser.assignments(item))?.unwrap_or_default(),
        triggers,
        conditions: section("conditions", "condition")?
            .map(|item| parser.conditions(&item))
            .transpose()?
            .unwrap_or_default(),
        steps: parser.steps(&required_section("actions", "action")?)?,
        delegated_parts: parser.delegated_parts,
        variables_read: parser.variables_read,
        options,
        ..Definition::empty(id, &Source::Automation(without_secrets(node)))
    };
    if definition.options.webhook_auth.is_some() && definition.webhook_ids().next().is_none() {
        return Err(item.error("it has a webhook's secret under caesar, and no webhook trigger"));
    }
    if definition.options.is_created_in_chat {
        check_allowed_from_chat(&definition).map_err(|cause| item.error(cause))?;
    }
    Ok(definition)
}

/// Events, and whatever Home Assistant evaluates, cannot be limited to the entities that the model may see.
fn check_allowed_from_chat(definition: &Definition) -> std::result::Result<(), String> {
    let has_event_trigger =
        definition.all_triggers().any(|trigger| matches!(trigger.kind, TriggerKind::Event(_)));
    let part = match definition.delegated_parts.first() {
        Some(part) => part.as_str(),
        None if has_event_trigger => "an event trigger",
        None => return Ok(()),
    };
    Err(format!(
        "one that is asked for in a chat cannot have {part}; use state, numeric_state, time, time_pattern, sun, \
         zone or plain templates"
    ))
}

fn mode(fields: &Fields<'_>) -> Result<Mode> {
    let max = fields.optional("max", |max| {
        max.text()?
            .parse()
            .ok()
            .filter(|&max| max >= 2)
            .ok_or_else(|| max.error("expected a whole number, at least 2"))
    })?;
    let max = max.unwrap_or(DEFAULT_MAX_RUNS);
    let modes =
        [Mode::Single, Mode::Restart, Mode::Queued(max), Mode::Parallel(max)].map(|mode| (mode.name(), mode));
    Ok(fields.optional("mode", |mode| mode.keyword(&modes))?.unwrap_or_default())
}

/// Home Assistant's levels for the log line about a dropped firing. Below `info`, nobody sees it.
fn is_silent(level: &NodeWithPath<'_>) -> Result<bool> {
    level.keyword(&[
        ("silent", true),
        ("notset", true),
        ("debug", true),
        ("info", false),
        ("warn", false),
        ("warning", false),
        ("error", false),
        ("fatal", false),
        ("critical", false),
    ])
}

fn options(item: &NodeWithPath<'_>) -> Result<CaesarOptions> {
    let fields = item.fields()?;
    fields.allow_only_keys(&[
        &["tools", "services", "agent", "max_late", "allow_loop"],
        &["asked_by", "shadow", "copy_of"],
        &SECRET_KEYS,
    ])?;
    let automation_entity_id = |item: &NodeWithPath<'_>| {
        item.entity_id_in_domains(&["automation"])
            .ok_or_else(|| item.error("expected an entity such as automation.hall"))
    };
    let [token, secret] = SECRET_KEYS.map(|key| fields.optional(key, NodeWithPath::text));
    let service = |item: NodeWithPath<'_>| item.text()?.parse().map_err(|cause| item.error(cause));
    Ok(CaesarOptions {
        limits: CallLimits {
            tools: fields.optional("tools", |tools| tools.items().map(|tool| tool.text()).collect())?,
            services: fields.optional("services", |services| services.items().map(service).collect())?,
            further_limits: None,
        },
        agent: fields.optional("agent", NodeWithPath::text)?,
        caller: fields.optional("asked_by", NodeWithPath::text)?,
        is_created_in_chat: fields.has("asked_by"),
        shadow: fields.optional("shadow", NodeWithPath::boolean)?.unwrap_or(false),
        copy_of: fields.optional("copy_of", automation_entity_id)?,
        webhook_auth: WebhookAuth::new(token?.as_deref(), secret?.as_deref())
            .map_err(|cause| item.error(cause))?,
        max_late: fields.optional("max_late", |late| Ok(late.offset()?.abs()))?,
        allow_loop: fields.optional("allow_loop", NodeWithPath::boolean)?.unwrap_or(false),
    })
}

/// The automation as it is stored. A run has no use for the secret of the webhook that started it.
fn without_secrets(automation: &Node) -> Node {
    let is_secret = |key: &Node| key.as_str().is_some_and(|key| SECRET_KEYS.contains(&key));
    let strip = |(key, value): &(Node, Node)| match key.as_str() {
        Some("caesar") => (
            key.clone(),
            value.with_kind(Kind::Map(
                value.entries().iter().filter(|(key, _)| !is_secret(key)).cloned().collect(),
            )),
        ),
        _ => (key.clone(), value.clone()),
    };
    automation.with_kind(Kind::Map(automation.entries().iter().map(strip).collect()))
}
