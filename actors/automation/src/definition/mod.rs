//! An automation, checked and ready to run.

mod condition;
mod job;
mod references;
mod step;
mod trigger;

use std::sync::Arc;

use caesar_config::ha_yaml::Node;
use caesar_config::triggers::{Job, WebhookAuth};
use caesar_types::{CallLimits, EntityId, TriggerId};
use chrono::TimeDelta;
use data_encoding::HEXLOWER;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

pub(crate) use self::condition::*;
pub(crate) use self::references::is_disabled;
pub use self::references::{PlannedCall, entity_ids_in};
pub(crate) use self::step::*;
pub(crate) use self::trigger::*;
use crate::template::Template;
use crate::value::Value;

#[derive(Debug, Default)]
pub struct Definition {
    pub id: TriggerId,
    pub alias: Option<String>,
    /// Its name in `automation.turn_off` and in templates. An entry of `triggers.yaml` has none.
    pub entity_id: Option<EntityId>,
    /// The JSON of its [`Source`], which is stored with its runs.
    pub source_json: Arc<str>,
    /// Of `source_json`.
    pub hash: Arc<str>,
    pub mode: Mode,
    pub options: CaesarOptions,
    /// The parts that Home Assistant must evaluate, each as its path and what it is.
    pub delegated_parts: Vec<String>,
    /// `Some` if it was compiled from `triggers.yaml` or is a one-time run. Those have rules of their own.
    pub job: Option<Box<Job>>,
    /// A job's `cooldown_seconds`, which the queue applies.
    pub cooldown: std::time::Duration,
    pub(crate) variables_read: VariablesRead,
    /// `max_exceeded: silent`.
    pub(crate) is_max_exceeded_silent: bool,
    pub(crate) initial_state: Option<bool>,
    pub(crate) trigger_variables: Assignments,
    pub(crate) variables: Assignments,
    pub(crate) triggers: Vec<Trigger>,
    pub(crate) conditions: Vec<Condition>,
    pub(crate) steps: Vec<Step>,
}

/// Which of the built-in variables an automation may read. A run keeps only those.
#[derive(Debug, Default)]
pub(crate) struct VariablesRead {
    pub(crate) trigger: bool,
    pub(crate) this: bool,
    pub(crate) context: bool,
}

impl VariablesRead {
    pub(crate) fn add_variables_named_in(&mut self, text: &str) {
        self.trigger |= text.contains("trigger");
        self.this |= text.contains("this");
        self.context |= text.contains("context");
    }
}

/// What a definition is compiled from. Its JSON is part of the database's format.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Source {
    Automation(Node),
    /// With a description of what fires it, so that any edit changes the hash.
    Job(Box<Job>, String),
}

/// What a firing does while a run is in progress. The numbers are `max`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Single,
    Restart,
    Queued(usize),
    Parallel(usize),
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Single => "single",
            Self::Restart => "restart",
            Self::Queued(_) => "queued",
            Self::Parallel(_) => "parallel",
        }
    }
}

/// The keys under `caesar:`.
#[derive(Debug, Default)]
pub struct CaesarOptions {
    /// The tools and services to which its calls are limited, on top of the policy.
    pub limits: CallLimits,
    pub agent: Option<String>,
    /// The named caller whose rights it has. `None` for the household's.
    pub caller: Option<String>,
    pub webhook_auth: Option<WebhookAuth>,
    /// It was made in a chat, so it sees only the entities that the model may see.
    pub is_created_in_chat: bool,
    /// It makes no calls until it is adopted.
    pub shadow: bool,
    /// The automation in Home Assistant that it was imported from, whose entity id it has.
    pub copy_of: Option<EntityId>,
    /// A step that is later than this ends the run.
    pub(crate) max_late: Option<TimeDelta>,
    /// It is meant to set itself off, and is never quarantined.
    pub(crate) allow_loop: bool,
}

/// A value that may hold templates at any depth.
#[derive(Debug, Clone)]
pub(crate) enum TemplatedValue {
    Constant(Value),
    Template(Template),
    List(Vec<TemplatedValue>),
    Map(Vec<(TemplatedValue, TemplatedValue)>),
}

/// Variables with their values, in the order in which they are set.
pub(crate) type Assignments = Vec<(Arc<str>, TemplatedValue)>;

impl Definition {
    /// Compiles a stored [`source_json`](Self::source_json) again, for a run that began with it.
    pub fn from_stored(id: &TriggerId, source: &str) -> Result<Self, String> {
        match serde_json::from_str(source).map_err(|error| error.to_string())? {
            Source::Automation(node) => {
                crate::parse::automation(&node, id.clone(), None).map_err(|error| error.cause)
            }
            Source::Job(job, trigger_description) => Ok(Self::compile_job(id, &job, trigger_description)),
        }
    }

    /// The automation as one piece of YAML, with its includes and its blueprint filled in. `None` for a job.
    pub fn to_yaml(&self) -> Option<String> {
        match serde_json::from_str(&self.source_json).ok()? {
            Source::Automation(node) => Some(node.to_yaml()),
            Source::Job(..) => None,
        }
    }

    /// Whether it has `initial_state: false`.
    pub fn is_off_at_each_start(&self) -> bool {
        self.initial_state == Some(false)
    }

    /// Whether it has `initial_state: true`.
    pub fn is_on_at_each_start(&self) -> bool {
        self.initial_state == Some(true)
    }

    /// Whether Home Assistant would serve a webhook for it.
    pub fn has_delegated_webhook(&self) -> bool {
        self.triggers.iter().any(|trigger| {
            matches!(&trigger.kind, TriggerKind::Delegated(configuration) if configuration.get("webhook_id").is_some())
        })
    }

    /// Its triggers, and those of its waits.
    pub(crate) fn all_triggers(&self) -> impl Iterator<Item = &Trigger> {
        let waits = all_steps(&self.steps).into_iter().filter_map(|step| match &step.action {
            Action::Wait(wait) => Some(&wait.triggers),
            _ => None,
        });
        self.triggers.iter().chain(waits.flatten())
    }

    /// A definition that does nothing yet, with its source and hash.
    pub(crate) fn empty(id: TriggerId, source: &Source) -> Self {
        let source = serde_json::to_string(source).expect("its keys are strings");
        Self { id, hash: short_hash(&source), source_json: source.into(), ..Self::default() }
    }

    /// Whether it is an entry of `triggers.yaml` that has `enabled: false`.
    pub(crate) fn is_disabled_entry(&self) -> bool {
        self.job.is_some() && self.initial_state == Some(false)
    }

    /// The ids of the webhooks that CAESAR serves for it.
    pub fn webhook_ids(&self) -> impl Iterator<Item = &str> {
        self.triggers.iter().filter_map(|trigger| match &trigger.kind {
            TriggerKind::Webhook(id) => Some(id.as_str()),
            _ => None,
        })
    }
}

pub(crate) fn short_hash(text: &str) -> Arc<str> {
    HEXLOWER.encode(&digest(&SHA256, text.as_bytes()).as_ref()[..12]).into()
}
