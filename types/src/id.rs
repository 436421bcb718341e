//! Ids. Each is a distinct type in code, and plain text or a number in JSON and SQL.

use std::borrow::Borrow;
use std::fmt::{self, Display};
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};
use uuid::Uuid;

/// A row of the audit log. Ids are never reused, and rise in the order of commits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct AuditId(pub i64);

/// Declares an id that reads as a `str` and is cheap to clone.
macro_rules! text_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, ToSchema)]
        #[schema(value_type = String)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.into())
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self(text.into())
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

text_id! {
    /// A Home Assistant entity, such as `light.kitchen`.
    EntityId
}

impl EntityId {
    /// `light` in `light.kitchen`.
    pub fn domain(&self) -> &str {
        self.split_once('.').map_or("", |(domain, _)| domain)
    }

    /// `kitchen` in `light.kitchen`.
    pub fn object_id(&self) -> &str {
        self.split_once('.').map_or("", |(_, object_id)| object_id)
    }
}

text_id! {
    /// An automation, an entry of `triggers.yaml`, or a one-time run that the `schedule` tool made.
    TriggerId
}

impl TriggerId {
    /// No id in `triggers.yaml` can hold a colon.
    pub const ONE_TIME_PREFIX: &str = "once:";

    pub fn one_time() -> Self {
        format!("{}{:.8}", Self::ONE_TIME_PREFIX, random_hex()).into()
    }

    pub fn is_one_time(&self) -> bool {
        self.starts_with(Self::ONE_TIME_PREFIX)
    }
}

text_id! {
    /// One run of a trigger. It is also the [`DecisionId`] of that run's rows.
    RunId
}

impl RunId {
    const PREFIX: &str = "proactive-";

    pub fn new(trigger_id: &TriggerId) -> Self {
        format!("{}{trigger_id}-{:.12}", Self::PREFIX, random_hex()).into()
    }

    /// The first and last text, in byte order, that the id of one of this trigger's runs can have.
    pub fn sort_bounds(trigger_id: &TriggerId) -> (String, String) {
        (format!("{}{trigger_id}-0", Self::PREFIX), format!("{}{trigger_id}-g", Self::PREFIX))
    }

    pub fn trigger_id(&self) -> TriggerId {
        let rest = self.strip_prefix(Self::PREFIX).unwrap_or(self);
        rest.rsplit_once('-').map_or(rest, |(trigger_id, _)| trigger_id).into()
    }
}

/// Ties together the audit rows of one chat turn, run, goal or direct call.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct DecisionId {
    base: BaseId,
    /// Which attempt at a goal this is, from 1. As text it follows a `+`.
    attempt: Option<u32>,
}

/// A decision's id without its attempt number.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum BaseId {
    Run(RunId),
    Other(Arc<str>),
}

impl DecisionId {
    /// Begins the id of one of CAESAR's own notices.
    pub const NOTICE_PREFIX: &str = "notice-";

    pub fn random() -> Self {
        random_hex().into()
    }

    pub fn for_notice() -> Self {
        format!("{}{}", Self::NOTICE_PREFIX, random_hex()).into()
    }

    pub fn for_plugin(worker_id: &str) -> Self {
        format!("plugin-{worker_id}-{:.12}", random_hex()).into()
    }

    pub fn with_attempt(&self, attempt: u32) -> Self {
        Self { base: self.base.clone(), attempt: Some(attempt) }
    }

    /// The goal's own id, if this is one of its attempts.
    pub fn goal(&self) -> Option<Self> {
        if self.attempt.is_some() { Some(Self { base: self.base.clone(), attempt: None }) } else { None }
    }

    /// The run that this decision is, or is an attempt within.
    pub fn run(&self) -> Option<&RunId> {
        match &self.base {
            BaseId::Run(run) => Some(run),
            BaseId::Other(_) => None,
        }
    }

    /// Whether `other` is this decision or one of its attempts.
    pub fn includes(&self, other: &Self) -> bool {
        self == other || other.goal().as_ref() == Some(self)
    }

    /// The first and last text, in byte order, of the ids that this one [includes](Self::includes).
    pub fn sort_bounds(&self) -> (String, String) {
        // No character of an id sorts before `+`.
        (self.to_string(), format!("{self}+~"))
    }
}

impl From<RunId> for DecisionId {
    fn from(run: RunId) -> Self {
        Self { base: BaseId::Run(run), attempt: None }
    }
}

impl From<&str> for DecisionId {
    fn from(text: &str) -> Self {
        let (base, attempt) = match text.rsplit_once('+').map(|(base, number)| (base, number.parse())) {
            Some((base, Ok(attempt))) => (base, Some(attempt)),
            _ => (text, None),
        };
        let base = if base.starts_with(RunId::PREFIX) {
            BaseId::Run(base.into())
        } else {
            BaseId::Other(base.into())
        };
        Self { base, attempt }
    }
}

impl From<String> for DecisionId {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<DecisionId> for String {
    fn from(id: DecisionId) -> Self {
        id.to_string()
    }
}

impl Display for DecisionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.base {
            BaseId::Run(run) => f.write_str(run)?,
            BaseId::Other(text) => f.write_str(text)?,
        }
        match self.attempt {
            Some(attempt) => write!(f, "+{attempt}"),
            None => Ok(()),
        }
    }
}

impl PartialSchema for DecisionId {
    fn schema() -> RefOr<Schema> {
        String::schema()
    }
}

impl ToSchema for DecisionId {}

fn random_hex() -> String {
    Uuid::new_v4().simple().to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_attempt_belongs_to_its_run_through_text_and_back() {
        let run = RunId::new(&"night-lock".into());
        let goal = DecisionId::from(run.clone());
        let attempt = DecisionId::from(goal.with_attempt(2).to_string());
        assert_eq!(attempt.to_string(), format!("{run}+2"));
        assert_eq!((attempt.run(), run.trigger_id()), (Some(&run), "night-lock".into()));
        assert!(goal.includes(&attempt) && !attempt.includes(&goal));
        assert_eq!(DecisionId::random().with_attempt(1).run(), None);
    }
}
