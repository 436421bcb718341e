//! Builds the reply from the tools' results. It reports success only if they show it.

use std::collections::BTreeMap;

use caesar_types::{EntityOutcome, EntityReport, Outcome, ServiceReport};
use serde_json::Value;

use crate::language::Replies;
use crate::plan::json_number;
use crate::{Entity, Plan};

/// More than this many entities are counted, not named.
const MAX_NAMED_ENTITIES: usize = 4;
const MAX_ITEMS: usize = 30;

/// What came of one of a plan's calls.
pub enum CallResult {
    /// The result of `get_states`.
    States(Value),
    Service(ServiceReport),
    AwaitsApproval,
    Failed(String),
}

impl Plan {
    pub fn reply(&self, results: &[CallResult]) -> String {
        let (replies, mut sentences, mut exceptions) = (self.replies(), Vec::new(), Vec::new());
        for result in results {
            match result {
                CallResult::States(states) => return self.answer_from_states(states),
                CallResult::Service(report) if self.intent().lists_items() => {
                    return self.list_items_reply(report);
                }
                CallResult::Service(report) => {
                    exceptions.extend(report.entities.iter().filter(|entity| is_exception(entity)))
                }
                CallResult::AwaitsApproval => sentences.push(replies.waiting.clone()),
                CallResult::Failed(why) => {
                    sentences.push(fill_template(&replies.failed, &[("why", why.trim_end_matches('.'))]))
                }
            }
        }
        if sentences.is_empty() && exceptions.is_empty() {
            return self.intent_reply(
                &self.names_or_count(self.target_entities().map(|target| &*target.name).collect()),
                &self.value_text(),
            );
        }
        // One sentence for each state, so that no state is left out. Failures come first.
        let mut by_state = BTreeMap::<_, Vec<_>>::new();
        for entity in exceptions {
            let name =
                self.target_entity(&entity.entity_id).map_or(&*entity.entity_id, |target| &target.name);
            by_state
                .entry((entity.outcome == EntityOutcome::InProgress, &entity.state))
                .or_default()
                .push(name);
        }
        for ((is_in_progress, state), names) in by_state {
            let sentence = self.state_sentence(names, state);
            sentences.push(if is_in_progress {
                sentence
            } else {
                fill_template(&replies.unconfirmed, &[("state", &sentence)])
            });
        }
        sentences.dedup();
        sentences.join(" ")
    }

    fn answer_from_states(&self, result: &Value) -> String {
        let (replies, mut by_state) = (self.replies(), BTreeMap::<_, Vec<_>>::new());
        for entity in as_list(&result["states"]) {
            if let Some(target) = self.target_entity(&as_text(&entity["entity_id"])) {
                by_state.entry(self.displayed_value(target, entity)).or_default().push(&*target.name);
            }
        }
        let is_known = |state: &String| !matches!(state.as_str(), "unavailable" | "unknown");
        let (asked_state, count) = (self.value_text(), by_state.values().map(Vec::len).sum::<usize>());
        let has_asked_state = by_state.contains_key(&asked_state);
        let is_all_known = by_state.keys().all(is_known);
        if !asked_state.is_empty() && count > 1 && !has_asked_state && is_all_known {
            return fill_template(&replies.none, &[("state", &asked_state)]);
        }
        let mut yes_or_no = None;
        if !asked_state.is_empty() && count == 1 && is_all_known {
            yes_or_no = Some(if has_asked_state { replies.yes.clone() } else { replies.no.clone() });
        }
        let mut groups: Vec<_> = by_state.into_iter().collect();
        if count > MAX_NAMED_ENTITIES {
            // The exceptions come first.
            groups.sort_by_key(|(_, names)| names.len());
        }
        // Of many entities, only the largest group may be counted and not named, and never the one asked for.
        let largest = groups.len().saturating_sub(1);
        let sentences = groups.into_iter().enumerate().map(|(index, (state, names))| {
            let is_the_rest = index == largest
                && index > 0
                && !asked_state.is_empty()
                && state != asked_state
                && is_known(&state);
            if is_the_rest && names.len() > MAX_NAMED_ENTITIES {
                fill_template(&replies.are, &[("things", &self.count_phrase(names.len())), ("state", &state)])
            } else {
                self.state_sentence(names, &state)
            }
        });
        yes_or_no.into_iter().chain(sentences).collect::<Vec<_>>().join(" ")
    }

    fn displayed_value(&self, target: &Entity, entity: &Value) -> String {
        let (state, attributes) = (as_text(&entity["state"]), &entity["attributes"]);
        let key = self.intent().service_or_attribute(target).unwrap_or("state");
        match (attributes[key].as_f64(), state.parse::<f64>()) {
            (Some(number), _) => {
                format!("{}{}", json_number(number), self.replies().units.get(key).map_or("", String::as_str))
            }
            (None, Ok(_)) => {
                format!("{state} {}", as_text(&attributes["unit_of_measurement"])).trim_end().to_owned()
            }
            // The result has it in local time already. This keeps the date and the minute.
            (None, Err(_)) if attributes["device_class"] == "timestamp" => {
                format!("{:.16}", state.replacen('T', " ", 1))
            }
            (None, Err(_)) => self.intent().states.get(&state).cloned().unwrap_or(state.replace('_', " ")),
        }
    }

    fn list_items_reply(&self, report: &ServiceReport) -> String {
        let lists = report.response.values();
        let items: Vec<_> =
            lists.flat_map(|one| as_list(&one["items"])).map(|item| as_text(&item["summary"])).collect();
        let shown = match items.len() {
            0 => self.replies().nothing.clone(),
            1..=MAX_ITEMS => self.join_with_and(&items.iter().map(String::as_str).collect::<Vec<_>>()),
            count => self.count_phrase(count),
        };
        self.intent_reply(
            &self.names_or_count(self.target_entities().map(|target| &*target.name).collect()),
            &shown,
        )
    }

    fn intent_reply(&self, names: &str, value: &str) -> String {
        fill_template(&self.intent().reply, &[("things", names), ("value", value)])
    }

    fn state_sentence(&self, names: Vec<&str>, state: &str) -> String {
        let replies = self.replies();
        let is_plural = names.len() > 1 || names.iter().all(|name| name.ends_with(&replies.plural_ending));
        fill_template(
            if is_plural { &replies.are } else { &replies.is },
            &[("things", &self.names_or_count(names)), ("state", state)],
        )
    }

    fn names_or_count(&self, names: Vec<&str>) -> String {
        // The answer to "which?" is no use as a count.
        if names.len() > MAX_NAMED_ENTITIES && !self.intent().is_question() {
            self.count_phrase(names.len())
        } else {
            self.join_with_and(&names)
        }
    }

    fn count_phrase(&self, count: usize) -> String {
        fill_template(&self.replies().many, &[("count", &count.to_string())])
    }

    fn join_with_and(&self, parts: &[&str]) -> String {
        match parts {
            [first @ .., last] if !first.is_empty() => {
                format!("{} {} {last}", first.join(", "), self.replies().and)
            }
            _ => parts.concat(),
        }
    }

    fn target_entity(&self, entity_id: &str) -> Option<&Entity> {
        self.target_entities().find(|target| target.entity_id == entity_id)
    }

    fn value_text(&self) -> String {
        let Some(value) = &self.value else { return String::new() };
        match value.as_f64() {
            Some(number) => json_number(number).to_string(),
            None => as_text(value),
        }
    }

    fn replies(&self) -> &Replies {
        &self.entity_index.language.replies
    }
}

/// Whether the reply must name this entity, because the plain "done" would not be true of it.
fn is_exception(entity: &EntityReport) -> bool {
    entity.outcome == EntityOutcome::InProgress || Outcome::from(entity.outcome).is_failure()
}

fn as_list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn as_text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// In one pass, so that braces in a name stay as they are.
fn fill_template(template: &str, values: &[(&str, &str)]) -> String {
    let piece = |piece: &'_ str| {
        let known = piece
            .split_once('}')
            .and_then(|(key, rest)| Some((values.iter().find(|(name, _)| *name == key)?.1, rest)));
        match known {
            Some((value, rest)) => format!("{value}{rest}"),
            None => piece.to_owned(),
        }
    };
    template.split('{').map(piece).collect()
}
