//! What people call entities, states and automations.

use axum::extract::FromRef;
use caesar_notices::CallDescriber;
use caesar_types::TriggerId;

use crate::http::state::AppState;

/// Looks up names for a page.
#[derive(Clone)]
pub(super) struct DisplayNames {
    /// Puts calls in words, and holds the handles to the house and the automations.
    pub(super) call_describer: CallDescriber,
}

impl FromRef<AppState> for DisplayNames {
    fn from_ref(state: &AppState) -> Self {
        Self {
            call_describer: CallDescriber {
                home: state.handles.home.clone(),
                automations: state.handles.automations.clone(),
            },
        }
    }
}

impl DisplayNames {
    pub(super) fn friendly_name(&self, entity_id: &str) -> Option<String> {
        self.call_describer.home.as_ref()?.name_of(entity_id)
    }

    pub(super) fn entity_name(&self, entity_id: &str) -> String {
        self.friendly_name(entity_id).unwrap_or_else(|| entity_id.to_owned())
    }

    pub(super) fn automation_name(&self, id: &TriggerId) -> String {
        self.call_describer.automations.name_of(id)
    }

    /// The text, with each entity's name in place of its id.
    pub(super) fn replace_entity_ids(&self, text: &str) -> String {
        let is_id_char = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '.';
        let pieces = text.split_inclusive(|c| !is_id_char(c)).map(|piece| {
            let word = piece.trim_end_matches(|c| !is_id_char(c) || c == '.');
            match self.friendly_name(word) {
                Some(name) => name + &piece[word.len()..],
                None => piece.to_owned(),
            }
        });
        pieces.collect()
    }

    /// "open" for a door that is `on`.
    pub(super) fn state_label(&self, entity_id: &str, state: &str) -> String {
        match (self.binary_sensor_labels(entity_id), state) {
            (Some([on, ..]), "on") => on.into(),
            (Some([_, off, ..]), "off") => off.into(),
            (_, "not_home") => "away".into(),
            _ => state.replace('_', " "),
        }
    }

    /// "Hall Motion detected movement"
    pub(super) fn describe_change(&self, entity_id: &str, state: &str) -> String {
        let name = self.entity_name(entity_id);
        let verb = match (self.binary_sensor_labels(entity_id), state) {
            (Some([_, _, became_on, _]), "on") => became_on,
            (Some([.., became_off]), "off") => became_off,
            (_, "on") => "turned on",
            (_, "off") => "turned off",
            (_, "open") => "opened",
            (_, "closed" | "locked" | "unlocked" | "paused") => state,
            (_, "opening" | "closing" | "playing" | "cleaning" | "returning") => {
                return format!("{name} began {state}");
            }
            (_, "home") => "came home",
            (_, "not_home") => "left",
            _ => return format!("{name} became {:.60}", self.state_label(entity_id, state)),
        };
        format!("{name} {verb}")
    }

    /// For a binary sensor: its states when on and off, then the verbs for changing to each.
    fn binary_sensor_labels(&self, entity_id: &str) -> Option<[&'static str; 4]> {
        if !entity_id.starts_with("binary_sensor.") {
            return None;
        }
        Some(match self.call_describer.home.as_ref()?.device_class_of(entity_id)?.as_str() {
            "door" | "window" | "garage_door" | "opening" => ["open", "closed", "opened", "closed"],
            "lock" => ["unlocked", "locked", "unlocked", "locked"],
            "motion" | "moving" | "vibration" => ["movement", "still", "detected movement", "went still"],
            "occupancy" | "presence" => ["occupied", "empty", "detected someone", "became empty"],
            "moisture" => ["wet", "dry", "got wet", "dried"],
            "smoke" | "gas" | "carbon_monoxide" | "safety" => {
                ["alarm", "clear", "raised an alarm", "cleared"]
            }
            "problem" | "tamper" => ["problem", "fine", "reported a problem", "cleared"],
            "battery" => ["low", "fine", "ran low", "recovered"],
            "connectivity" => ["connected", "disconnected", "connected", "disconnected"],
            _ => return None,
        })
    }
}

/// Words to search for, whatever their case and accents.
pub(super) struct SearchWords(Vec<String>);

impl SearchWords {
    pub(super) fn new(text: &str) -> Self {
        Self(without_case_or_accents(text).split_whitespace().map(Into::into).collect())
    }

    pub(super) fn all_found_in(&self, texts: &[&str]) -> bool {
        if self.0.is_empty() {
            return true;
        }
        let text = without_case_or_accents(&texts.join(" "));
        self.0.iter().all(|word| text.contains(word))
    }
}

fn without_case_or_accents(text: &str) -> String {
    deunicode::deunicode(text).to_lowercase()
}
