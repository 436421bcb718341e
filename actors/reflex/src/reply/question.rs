//! The answer to a question, from the states that `get_states` gave.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{MAX_NAMED_ENTITIES, as_text};
use crate::Entity;
use crate::pattern::Quantifier;
use crate::reply_templates::fill_template;
use crate::resolved_intent::ResolvedIntent;

impl ResolvedIntent {
    pub(super) fn answer_question(&self, states: &[Value]) -> String {
        let (replies, asked_state, mut by_state) =
            (self.replies(), self.value_text(), BTreeMap::<_, Vec<_>>::new());
        for state_json in states {
            if let Some(entity) = self.entity(&as_text(&state_json["entity_id"])) {
                let is_away_in_zone = self.is_away_in_zone(&as_text(&state_json["state"]), &asked_state);
                let value = if is_away_in_zone {
                    asked_state.clone()
                } else {
                    self.displayed_value(entity, state_json)
                };
                by_state.entry(value).or_default().push(&*entity.name);
            }
        }
        let (count, is_all_known) =
            (by_state.values().map(Vec::len).sum::<usize>(), by_state.keys().all(|state| is_known(state)));
        let count_in_asked_state = by_state.get(&asked_state).map_or(0, Vec::len);
        match by_state.keys().next() {
            Some(value) if count == 1 && is_all_known && !self.intent.reply.is_empty() => {
                return self.fill_with_targets(&self.intent.reply, value);
            }
            _ if !asked_state.is_empty() && count > 1 && count_in_asked_state == 0 && is_all_known => {
                return fill_template(&replies.none_in_state, &[("state", &asked_state)]);
            }
            _ => {}
        }
        let short_answer = match self.values.quantifier {
            _ if asked_state.is_empty() || !is_all_known => None,
            Some(Quantifier::HowMany) => Some(format!("{count_in_asked_state}.")),
            Some(Quantifier::Any) if count_in_asked_state > 0 => Some(replies.yes.clone()),
            Some(Quantifier::Which) => None,
            _ if count_in_asked_state == count => Some(replies.yes.clone()),
            _ if count == 1 => Some(replies.no.clone()),
            _ => None,
        };
        if self.values.quantifier.is_some() && count_in_asked_state > 0 {
            by_state.retain(|state, _| !replies.are_opposites(state, &asked_state));
        }
        short_answer
            .into_iter()
            .chain(self.sentences_by_state(by_state, &asked_state, count))
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// Whether the question is who is away, and this person's state is the name of a zone, such as Work.
    fn is_away_in_zone(&self, state: &str, asked_state: &str) -> bool {
        let labels = &self.intent.state_labels;
        labels.get("not_home").is_some_and(|away| away == asked_state)
            && !labels.contains_key(state)
            && is_known(state)
    }

    /// One for each state. Of many entities, the exceptions come first, and the rest may be only counted.
    fn sentences_by_state(
        &self,
        by_state: BTreeMap<String, Vec<&str>>,
        asked_state: &str,
        count: usize,
    ) -> Vec<String> {
        let (replies, mut groups) = (self.replies(), Vec::from_iter(by_state));
        if count > MAX_NAMED_ENTITIES {
            groups.sort_by_key(|(_, names)| names.len());
        }
        let last_group_position = groups.len().saturating_sub(1);
        let sentences = groups.into_iter().enumerate().map(|(position, (state, names))| {
            let is_remainder_group = position == last_group_position
                && position > 0
                && !asked_state.is_empty()
                && state != asked_state
                && is_known(&state);
            if is_remainder_group && names.len() > MAX_NAMED_ENTITIES {
                fill_template(
                    &replies.plural_state_template,
                    &[("things", &replies.format_count(names.len())), ("state", &state)],
                )
            } else {
                self.state_sentence(&names, &state)
            }
        });
        sentences.collect()
    }

    pub(super) fn displayed_value(&self, entity: &Entity, state_json: &Value) -> String {
        let (intent, state, attributes) =
            (&self.intent, as_text(&state_json["state"]), &state_json["attributes"]);
        let attribute = |name: &str| {
            let (value, unit) =
                (attributes.get(name)?, self.replies().attribute_units.get(name).map_or("", String::as_str));
            // Home Assistant's volume is a fraction, and people say a percentage.
            let percent =
                value.as_f64().filter(|_| name == "volume_level").map(|level| (level * 100.0).round().into());
            Some(format!("{}{unit}", as_text(percent.as_ref().unwrap_or(value))))
        };
        let value = if let Some(value) = intent.service_or_attribute(entity).and_then(attribute) {
            value
        } else if state.parse::<f64>().is_ok() {
            format!("{state} {}", as_text(&attributes["unit_of_measurement"])).trim_end().to_owned()
        } else if attributes["device_class"] == "timestamp" {
            // The result has it in local time already. This keeps the date and the minute.
            format!("{:.16}", state.replacen('T', " ", 1))
        } else {
            match (intent.state_labels.get(&state), &intent.other_state_template) {
                (Some(name), _) => name.clone(),
                (None, Some(template)) if is_known(&state) => fill_template(template, &[("state", &state)]),
                (None, _) => state.replace('_', " "),
            }
        };
        [value]
            .into_iter()
            .chain(intent.detail_attributes.iter().filter_map(|name| attribute(name)))
            .collect::<Vec<_>>()
            .join(", ")
    }
}

fn is_known(state: &str) -> bool {
    !matches!(state, "unavailable" | "unknown")
}
