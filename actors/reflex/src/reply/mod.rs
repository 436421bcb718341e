//! Builds an intent's reply from the tools' results. It reports success only if they show it.

mod question;
mod timer;

use std::collections::BTreeMap;

use caesar_types::{EntityOutcome, EntityReport, Outcome, ServiceReport};
use serde_json::Value;

use crate::quantity::json_number;
use crate::reply_templates::{ReplyTemplates, fill_template};
use crate::resolved_intent::ResolvedIntent;
use crate::{Entity, PlannedCallResult, StateTranslations};

/// More than this many entities are counted, not named.
const MAX_NAMED_ENTITIES: usize = 4;
/// A to-do list with more items than this is counted, not read out.
const MAX_ITEMS: usize = 30;

impl ResolvedIntent {
    pub(crate) fn reply(&self, results: &[PlannedCallResult]) -> String {
        let (replies, mut sentences, mut failed_or_in_progress) = (self.replies(), Vec::new(), Vec::new());
        for result in results {
            match result {
                PlannedCallResult::OtherTool(states) if self.intent.is_question() => {
                    return self.answer_question(as_list(&states["states"]));
                }
                PlannedCallResult::OtherTool(scheduled) => return self.schedule_reply(scheduled),
                PlannedCallResult::Service(report) if self.intent.lists_items() => {
                    return self.list_items_reply(report);
                }
                PlannedCallResult::Service(_) if self.intent.searches_media() && results.len() == 1 => {
                    return self.fill_with_targets(&self.intent.not_found_reply, &self.value_text());
                }
                PlannedCallResult::Service(report) => failed_or_in_progress
                    .extend(report.entities.iter().filter(|entity| is_failed_or_in_progress(entity))),
                PlannedCallResult::AwaitsApproval => sentences.push(replies.awaits_approval.clone()),
                PlannedCallResult::Failed(why) => sentences.push(replies.failure(why)),
            }
        }
        if sentences.is_empty() && failed_or_in_progress.is_empty() {
            return self.fill_with_targets(&self.intent.reply, &self.value_text());
        }
        // One sentence for each state, so that no state is left out. Failures come first.
        let mut by_state = BTreeMap::<_, Vec<_>>::new();
        for entity in failed_or_in_progress {
            let key = (entity.outcome == EntityOutcome::InProgress, &entity.state);
            by_state.entry(key).or_default().push(self.name_of(&entity.entity_id));
        }
        for ((is_in_progress, state), names) in by_state {
            let sentence = self.state_sentence(&names, state);
            sentences.push(if is_in_progress {
                sentence
            } else {
                fill_template(&replies.unconfirmed, &[("state", &sentence)])
            });
        }
        sentences.dedup();
        sentences.join(" ")
    }

    /// "Bed Light: Ein." Only what went wrong is in this language file's words.
    pub(crate) fn translated_reply(
        &self,
        results: &[PlannedCallResult],
        state_translations: &StateTranslations,
    ) -> String {
        let sentence = |entity_id: &str, state: &str| {
            let translated = self.entity(entity_id).and_then(|entity| state_translations.get(entity, state));
            format!("{}: {}.", self.name_of(entity_id), translated.unwrap_or(state))
        };
        let mut sentences = Vec::new();
        for result in results {
            match result {
                PlannedCallResult::Service(report)
                    if !report.entities.iter().any(|entity| Outcome::from(entity.outcome).is_failure()) =>
                {
                    // An intent has a reply of its own where the state would say little, as a scene's does.
                    if self.intent.reply.is_empty() {
                        sentences.extend(
                            report.entities.iter().map(|entity| sentence(&entity.entity_id, &entity.state)),
                        );
                    } else {
                        sentences.push(self.fill_with_targets(&self.intent.reply, &self.value_text()));
                    }
                }
                PlannedCallResult::OtherTool(result) => {
                    sentences.extend(as_list(&result["states"]).iter().filter_map(|state_json| {
                        let entity = self.entity(state_json["entity_id"].as_str()?)?;
                        Some(sentence(&entity.entity_id, &self.displayed_value(entity, state_json)))
                    }))
                }
                failure => sentences.push(self.reply(std::slice::from_ref(failure))),
            }
        }
        sentences.join(" ")
    }

    fn list_items_reply(&self, report: &ServiceReport) -> String {
        let items = report.response.values().flat_map(|list| as_list(&list["items"]));
        let items: Vec<_> = items.filter_map(|item| item["summary"].as_str()).collect();
        let items_text = match items.len() {
            0 => self.replies().empty_list.clone(),
            1..=MAX_ITEMS => self.replies().join(&items),
            count => self.replies().format_count(count),
        };
        self.fill_with_targets(&self.intent.reply, &items_text)
    }

    fn fill_with_targets(&self, template: &str, value: &str) -> String {
        let names: Vec<_> = self.entities().map(|entity| &*entity.name).collect();
        fill_template(template, &[("things", &self.names_or_count(&names)), ("value", value)])
    }

    fn state_sentence(&self, names: &[&str], state: &str) -> String {
        let replies = self.replies();
        let is_person =
            |name: &str| self.entities().any(|entity| entity.name == name && entity.domain() == "person");
        let is_plural = names.len() > 1
            || names.iter().all(|name| name.ends_with(&replies.plural_ending) && !is_person(name));
        let template =
            if is_plural { &replies.plural_state_template } else { &replies.singular_state_template };
        fill_template(template, &[("things", &self.names_or_count(names)), ("state", state)])
    }

    fn names_or_count(&self, names: &[&str]) -> String {
        // The answer to "which?" is no use as a count.
        if names.len() > MAX_NAMED_ENTITIES && !self.intent.is_question() {
            self.replies().format_count(names.len())
        } else {
            self.replies().join(names)
        }
    }

    fn entity(&self, entity_id: &str) -> Option<&Entity> {
        self.entities().find(|entity| entity.entity_id == entity_id)
    }

    fn name_of<'a>(&'a self, entity_id: &'a str) -> &'a str {
        self.entity(entity_id).map_or(entity_id, |entity| &entity.name)
    }

    fn value_text(&self) -> String {
        self.values.value.as_ref().map(as_text).unwrap_or_default()
    }

    fn replies(&self) -> &ReplyTemplates {
        &self.language().replies
    }
}

/// Whether the reply must name this entity, because the plain "done" would not be true of it.
fn is_failed_or_in_progress(entity: &EntityReport) -> bool {
    entity.outcome == EntityOutcome::InProgress || Outcome::from(entity.outcome).is_failure()
}

fn as_list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn as_text(value: &Value) -> String {
    match value.as_f64() {
        Some(number) => json_number(number).to_string(),
        None => value.as_str().unwrap_or_default().to_owned(),
    }
}
