//! One kind of command or question in a language file, and how it is carried out.

use std::collections::{BTreeMap, HashMap};

use caesar_types::TimerAction;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::Entity;
use crate::pattern::Pattern;

/// It has `call`, `read` or `timer`. With none of them it only replies.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Intent {
    /// The sentence patterns.
    #[serde(rename = "say")]
    pub(crate) patterns: Vec<String>,
    /// All of `patterns`, compiled into one.
    #[serde(skip)]
    pub(crate) pattern: Pattern,
    /// The service for each domain or `domain.device_class`.
    #[serde(rename = "call")]
    pub(crate) services: BTreeMap<String, String>,
    /// What a question reads for each domain or `domain.device_class`: `state` or an attribute.
    #[serde(rename = "read")]
    pub(crate) read_attributes: BTreeMap<String, String>,
    #[serde(rename = "timer")]
    pub(crate) timer_action: Option<TimerAction>,
    /// `timer_action` is about reminders, and not about plain timers.
    pub(crate) is_reminder: bool,
    #[serde(rename = "data")]
    pub(crate) service_data: Map<String, Value>,
    /// Where in the data the sentence's value goes.
    #[serde(rename = "field")]
    pub(crate) value_field: Option<String>,
    #[serde(rename = "range")]
    pub(crate) value_range: Option<(f64, f64)>,
    /// Attributes in which a device states its own range.
    #[serde(rename = "limits")]
    pub(crate) range_attributes: Option<(String, String)>,
    /// The sentence's number is divided by this for the service: 100 turns a percentage into a fraction.
    pub(crate) divide_by: Option<f64>,
    #[serde(rename = "step")]
    pub(crate) relative_change: Option<RelativeChange>,
    #[serde(rename = "implied")]
    pub(crate) default_target: DefaultTarget,
    /// Among several default targets, those in this state are meant.
    #[serde(rename = "prefer")]
    pub(crate) preferred_state: Option<String>,
    /// What is in the speaker's room is meant, even if something else would fit.
    #[serde(rename = "prefers_room")]
    pub(crate) prefers_speaker_area: bool,
    /// "The doors", with no place, is all of them.
    #[serde(rename = "plural_is_all")]
    pub(crate) plural_means_all: bool,
    /// It counts only if no other intent fits.
    pub(crate) is_fallback: bool,
    /// For a question: what to call each state.
    #[serde(rename = "states")]
    pub(crate) state_labels: HashMap<String, String>,
    /// For a question: the template for a state that `state_labels` does not have.
    #[serde(rename = "other_state")]
    pub(crate) other_state_template: Option<String>,
    /// For a question: attributes that are said after the state.
    #[serde(rename = "details")]
    pub(crate) detail_attributes: Vec<String>,
    pub(crate) reply: String,
    /// The reply to a search that finds nothing.
    #[serde(rename = "not_found")]
    pub(crate) not_found_reply: String,
    /// In place of `reply`: a `strftime` format for the present time.
    #[serde(rename = "clock")]
    pub(crate) time_format: Option<String>,
}

/// A change to `value_field` that starts from the entity's attribute of that name.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RelativeChange {
    /// Its size and direction. A number in the sentence takes the place of the size.
    #[serde(rename = "by")]
    pub(crate) delta: f64,
    /// Where to start if the entity lacks the attribute.
    #[serde(rename = "from")]
    pub(crate) default_start: Option<f64>,
}

/// What is meant when a sentence has neither a name nor a kind.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DefaultTarget {
    #[default]
    Nothing,
    /// The only one that fits, in the place or else in the house.
    #[serde(rename = "one")]
    OnlyMatch,
    /// All that fit in the place.
    #[serde(rename = "place")]
    AllInPlace,
}

impl Intent {
    pub(crate) fn is_question(&self) -> bool {
        !self.read_attributes.is_empty()
    }

    pub(crate) fn has_targets(&self) -> bool {
        !self.services.is_empty() || self.is_question()
    }

    /// A list can be read only through a service, which changes nothing.
    pub(crate) fn lists_items(&self) -> bool {
        self.services.values().any(|service| service == "get_items")
    }

    pub(crate) fn searches_media(&self) -> bool {
        self.services.values().any(|service| service == "search_media")
    }

    /// Whether it changes anything, in the house or among the timers.
    pub(crate) fn has_side_effects(&self) -> bool {
        match self.timer_action {
            Some(action) => action != TimerAction::ListTimers,
            None => !self.services.is_empty() && !self.lists_items(),
        }
    }

    /// Whether its verb alone says what kind of thing is meant, as "dim" does.
    pub(crate) fn implies_kind(&self) -> bool {
        self.services.len() == 1 || self.is_question()
    }

    /// The service to call on an entity, or what to read of it. `None` if the intent does not apply to it.
    pub(crate) fn service_or_attribute(&self, entity: &Entity) -> Option<&str> {
        let table = if self.is_question() { &self.read_attributes } else { &self.services };
        table.iter().rfind(|(selector, _)| entity.matches_selector(selector)).map(|(_, found)| found.as_str())
    }
}
