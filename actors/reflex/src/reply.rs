//! What to say, from what the tools saw. Nothing is called done that was not.

use std::collections::BTreeMap;

use caesar_types::{EntityOutcome, EntityReport, Outcome, ServiceReport};
use serde_json::Value;

use crate::language::Replies;
use crate::plan::tidy;
use crate::{Plan, Thing};

/// More than this many things are counted, not named.
const MAX_NAMED: usize = 4;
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
                CallResult::States(states) => return self.answer(states),
                CallResult::Service(report) if self.intent().lists_items() => return self.items(report),
                CallResult::Service(report) => {
                    exceptions.extend(report.entities.iter().filter(|entity| is_exception(entity)))
                }
                CallResult::AwaitsApproval => sentences.push(replies.waiting.clone()),
                CallResult::Failed(why) => {
                    sentences.push(fill(&replies.failed, &[("why", why.trim_end_matches('.'))]))
                }
            }
        }
        if sentences.is_empty() && exceptions.is_empty() {
            return self
                .own_reply(&self.listed(self.things().map(|thing| &*thing.name).collect()), &self.value());
        }
        // One sentence for each state, so that none is left out however many things there are. Failures come first.
        let mut by_state = BTreeMap::<_, Vec<_>>::new();
        for entity in exceptions {
            let name = self.thing(&entity.entity_id).map_or(&*entity.entity_id, |thing| &thing.name);
            by_state
                .entry((entity.outcome == EntityOutcome::InProgress, &entity.state))
                .or_default()
                .push(name);
        }
        for ((is_in_progress, state), names) in by_state {
            let said = self.state_of(names, state);
            sentences.push(if is_in_progress {
                said
            } else {
                fill(&replies.unconfirmed, &[("state", &said)])
            });
        }
        sentences.dedup();
        sentences.join(" ")
    }

    fn answer(&self, result: &Value) -> String {
        let (replies, mut by_state) = (self.replies(), BTreeMap::<_, Vec<_>>::new());
        for entity in list(&result["states"]) {
            if let Some(thing) = self.thing(&text(&entity["entity_id"])) {
                by_state.entry(self.reading(thing, entity)).or_default().push(&*thing.name);
            }
        }
        let is_known = |state: &String| !matches!(state.as_str(), "unavailable" | "unknown");
        let (asked, count) = (self.value(), by_state.values().map(Vec::len).sum::<usize>());
        let has_asked = by_state.contains_key(&asked);
        let is_all_known = by_state.keys().all(is_known);
        if !asked.is_empty() && count > 1 && !has_asked && is_all_known {
            return fill(&replies.none, &[("state", &asked)]);
        }
        let is_verdict = !asked.is_empty() && count == 1 && is_all_known;
        let verdict = is_verdict.then(|| if has_asked { &replies.yes } else { &replies.no }.clone());
        let mut groups: Vec<_> = by_state.into_iter().collect();
        if count > MAX_NAMED {
            // The exceptions come first.
            groups.sort_by_key(|(_, names)| names.len());
        }
        // Of many things, only the largest group may be counted and not named, and never the one asked for.
        let largest = groups.len().saturating_sub(1);
        let sentences = groups.into_iter().enumerate().map(|(index, (state, names))| {
            let is_the_rest =
                index == largest && index > 0 && !asked.is_empty() && state != asked && is_known(&state);
            if is_the_rest && names.len() > MAX_NAMED {
                fill(&replies.are, &[("things", &self.counted(names.len())), ("state", &state)])
            } else {
                self.state_of(names, &state)
            }
        });
        verdict.into_iter().chain(sentences).collect::<Vec<_>>().join(" ")
    }

    fn reading(&self, thing: &Thing, entity: &Value) -> String {
        let (state, attributes) = (text(&entity["state"]), &entity["attributes"]);
        let key = self.intent().means_for(thing).unwrap_or("state");
        match (attributes[key].as_f64(), state.parse::<f64>()) {
            (Some(number), _) => {
                format!("{}{}", tidy(number), self.replies().units.get(key).map_or("", String::as_str))
            }
            (None, Ok(_)) => {
                format!("{state} {}", text(&attributes["unit_of_measurement"])).trim_end().to_owned()
            }
            (None, Err(_)) => self.intent().states.get(&state).cloned().unwrap_or(state.replace('_', " ")),
        }
    }

    fn items(&self, report: &ServiceReport) -> String {
        let lists = report.response.values();
        let items: Vec<_> =
            lists.flat_map(|one| list(&one["items"])).map(|item| text(&item["summary"])).collect();
        let shown = match items.len() {
            0 => self.replies().nothing.clone(),
            1..=MAX_ITEMS => self.joined(&items.iter().map(String::as_str).collect::<Vec<_>>()),
            count => self.counted(count),
        };
        self.own_reply(&self.listed(self.things().map(|thing| &*thing.name).collect()), &shown)
    }

    fn own_reply(&self, things: &str, value: &str) -> String {
        fill(&self.intent().reply, &[("things", things), ("value", value)])
    }

    fn state_of(&self, names: Vec<&str>, state: &str) -> String {
        let replies = self.replies();
        let is_plural = names.len() > 1 || names.iter().all(|name| name.ends_with(&replies.plural_ending));
        fill(
            if is_plural { &replies.are } else { &replies.is },
            &[("things", &self.listed(names)), ("state", state)],
        )
    }

    fn listed(&self, names: Vec<&str>) -> String {
        // The answer to "which?" is no use as a count.
        if names.len() > MAX_NAMED && !self.intent().is_question() {
            self.counted(names.len())
        } else {
            self.joined(&names)
        }
    }

    fn counted(&self, count: usize) -> String {
        fill(&self.replies().many, &[("count", &count.to_string())])
    }

    fn joined(&self, parts: &[&str]) -> String {
        match parts {
            [first @ .., last] if !first.is_empty() => {
                format!("{} {} {last}", first.join(", "), self.replies().and)
            }
            _ => parts.concat(),
        }
    }

    fn thing(&self, entity_id: &str) -> Option<&Thing> {
        self.things().find(|thing| thing.entity_id == entity_id)
    }

    fn value(&self) -> String {
        self.value.as_ref().map_or_else(String::new, |value| {
            value.as_f64().map_or_else(|| text(value), |n| tidy(n).to_string())
        })
    }

    fn replies(&self) -> &Replies {
        &self.house.language.replies
    }
}

/// Whether the reply must name this entity, because the plain "done" would not be true of it.
fn is_exception(entity: &EntityReport) -> bool {
    entity.outcome == EntityOutcome::InProgress || Outcome::from(entity.outcome).is_failure()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// In one pass, so that braces in a name stay as they are.
fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let piece = |piece: &'_ str| {
        let known = piece
            .split_once('}')
            .and_then(|(key, rest)| Some((values.iter().find(|(name, _)| *name == key)?.1, rest)));
        known.map_or_else(|| piece.to_owned(), |(value, rest)| format!("{value}{rest}"))
    };
    template.split('{').map(piece).collect()
}
