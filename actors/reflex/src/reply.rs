//! What to say, from what the tools saw. Nothing is called done that was not.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::language::Replies;
use crate::plan::tidy;
use crate::{Plan, Thing};

/// More than this many things are counted, not named.
const MAX_NAMED: usize = 4;
const MAX_ITEMS: usize = 30;

/// What came of one of a plan's calls.
pub enum Outcome {
    Done(Value),
    AwaitsApproval,
    Failed(String),
}

impl Plan {
    pub fn reply(&self, outcomes: &[Outcome]) -> String {
        let (replies, mut sentences) = (self.replies(), Vec::new());
        let (mut done, mut others) = (Vec::new(), Vec::new());
        for outcome in outcomes {
            match outcome {
                Outcome::Done(result) if self.intent().is_question() => return self.answer(result),
                Outcome::Done(result) if self.intent().lists_items() => return self.items(result),
                Outcome::Done(result) => match setbacks(result) {
                    none if none.is_empty() => done.push(result),
                    some => others.extend(some),
                },
                Outcome::AwaitsApproval => sentences.push(replies.waiting.clone()),
                Outcome::Failed(why) => {
                    sentences.push(fill(&replies.failed, &[("why", why.trim_end_matches('.'))]))
                }
            }
        }
        if done.len() == outcomes.len() {
            return self
                .own_reply(&self.listed(self.things().map(|thing| &*thing.name).collect()), &self.value());
        }
        for entity in others {
            let (id, state) = (text(&entity["entity_id"]), text(&entity["state"]));
            let said = self.state_of(vec![self.thing(&id).map_or(&*id, |thing| &thing.name)], &state);
            let is_on_its_way = entity["outcome"] == "in_progress";
            sentences.push(if is_on_its_way {
                said
            } else {
                fill(&replies.unconfirmed, &[("state", &said)])
            });
        }
        sentences.truncate(MAX_NAMED);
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
        if !asked.is_empty() && count > 1 {
            let none = (!has_asked && by_state.keys().all(is_known))
                .then(|| fill(&replies.none, &[("state", &asked)]));
            if let Some(none) = none {
                return none;
            }
            // Of a great many, only those that were asked for are named, and those that might be.
            if count > MAX_NAMED {
                by_state.retain(|state, _| *state == asked || !is_known(state));
            }
        }
        let is_verdict = !asked.is_empty() && count == 1 && by_state.keys().all(is_known);
        let verdict = is_verdict.then(|| if has_asked { &replies.yes } else { &replies.no }.clone());
        let sentences = by_state.into_iter().map(|(state, names)| self.state_of(names, &state));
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

    fn items(&self, result: &Value) -> String {
        let lists = result["response"].as_object().into_iter().flat_map(|lists| lists.values());
        let items: Vec<_> =
            lists.flat_map(|one| list(&one["items"])).map(|item| text(&item["summary"])).collect();
        let shown = match items.len() {
            0 => self.replies().nothing.clone(),
            1..=MAX_ITEMS => self.joined(&items.iter().map(String::as_str).collect::<Vec<_>>()),
            count => fill(&self.replies().many, &[("count", &count.to_string())]),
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
        match names.len() > MAX_NAMED && !self.intent().is_question() {
            true => fill(&self.replies().many, &[("count", &names.len().to_string())]),
            false => self.joined(&names),
        }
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

fn setbacks(result: &Value) -> Vec<&Value> {
    let is_settled =
        |entity: &Value| ["changed", "already_so", "started"].iter().any(|word| entity["outcome"] == *word);
    list(&result["entities"]).iter().filter(|entity| !is_settled(entity)).collect()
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
