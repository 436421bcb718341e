//! The calls that a sentence asks for, and the reply that their results make.

use std::sync::Arc;

use caesar_types::{CALL_SERVICE, ServiceReport};
use serde_json::{Value, json};

use crate::interpret_sentence::Meaning;
use crate::reply_templates::fill_template;
use crate::resolved_intent::ResolvedIntent;
use crate::{EntityIndex, PlannedCall, StateTranslations, UtteranceContext};

pub struct Plan {
    /// Empty if the reply is all there is to it.
    pub calls: Vec<PlannedCall>,
    pub(crate) reply_source: ReplySource,
}

pub(crate) enum ReplySource {
    /// Each with how many of the calls are its own.
    ResolvedIntents(Vec<(ResolvedIntent, usize)>),
    /// An intent in a language that has no file. The reply is each entity's name and state.
    Translated(ResolvedIntent, StateTranslations),
    FixedText(String),
}

/// What came of one of a plan's calls.
pub enum PlannedCallResult {
    /// The result of any tool but `call_service`.
    OtherTool(Value),
    Service(ServiceReport),
    AwaitsApproval,
    Failed(String),
}

impl EntityIndex {
    /// `None` unless the sentence can mean only one thing.
    pub fn understand(self: &Arc<Self>, text: &str, context: &UtteranceContext<'_>) -> Option<Plan> {
        self.plan(self.meaning(text, context)?, context)
    }

    pub(crate) fn plan(&self, meaning: Meaning, context: &UtteranceContext<'_>) -> Option<Plan> {
        let dialogue = self.language.questions_and_conjunctions.as_ref();
        let reply = match meaning {
            Meaning::ResolvedIntents(resolved_intents) => {
                match resolved_intents.first()?.intent.time_format.as_ref() {
                    Some(format) => context.now.format(format).to_string(),
                    None => return Plan::from_resolved_intents(resolved_intents, context),
                }
            }
            Meaning::Cancelled => dialogue?.cancelled.clone(),
            clarifying_question => clarifying_question.clarifying_question(dialogue?)?,
        };
        Some(Plan { calls: Vec::new(), reply_source: ReplySource::FixedText(reply) })
    }
}

impl Plan {
    fn from_resolved_intents(
        resolved_intents: Vec<ResolvedIntent>,
        context: &UtteranceContext<'_>,
    ) -> Option<Self> {
        let (mut calls, mut intents_with_call_counts) = (Vec::new(), Vec::new());
        for resolved_intent in resolved_intents {
            let intent_calls = resolved_intent.calls(context.states)?;
            intents_with_call_counts.push((resolved_intent, intent_calls.len()));
            calls.extend(intent_calls);
        }
        Some(Self { calls, reply_source: ReplySource::ResolvedIntents(intents_with_call_counts) })
    }

    /// Whether it holds several commands. If so, no call may be made unless the gate would allow them all.
    pub fn has_several_commands(&self) -> bool {
        matches!(&self.reply_source, ReplySource::ResolvedIntents(resolved_intents) if resolved_intents.len() > 1)
    }

    /// The reply when several commands are given up because of this result of one call.
    pub fn refusal_reply(&self, result: &PlannedCallResult) -> String {
        let ReplySource::ResolvedIntents(resolved_intents) = &self.reply_source else { return String::new() };
        match (
            resolved_intents
                .first()
                .and_then(|(first, _)| first.language().questions_and_conjunctions.as_ref()),
            result,
        ) {
            (None, _) => String::new(),
            (Some(dialogue), PlannedCallResult::Failed(why)) => {
                fill_template(&dialogue.part_refused_reply, &[("why", why.trim_end_matches('.'))])
            }
            (Some(dialogue), _) => dialogue.part_needs_approval_reply.clone(),
        }
    }

    /// The call that plays what a search of media found first. Its result goes after the others.
    pub fn call_to_play_search_result(&self, results: &[PlannedCallResult]) -> Option<PlannedCall> {
        let (ReplySource::ResolvedIntents(resolved_intents), [PlannedCallResult::Service(search)]) =
            (&self.reply_source, results)
        else {
            return None;
        };
        let (resolved_intent, _) = resolved_intents
            .first()
            .filter(|(resolved_intent, _)| resolved_intent.intent.searches_media())?;
        let player = &resolved_intent.entities().next()?.entity_id;
        let found = search.response.get(player)?["result"]
            .as_array()?
            .iter()
            .find(|media| media["can_play"] == true)?;
        let data = json!({"media_content_id": found["media_content_id"], "media_content_type": found["media_content_type"]});
        let input =
            json!({"domain": "media_player", "service": "play_media", "entity_id": [player], "data": data});
        Some(PlannedCall { tool: CALL_SERVICE, input })
    }

    pub fn reply(&self, mut results: &[PlannedCallResult]) -> String {
        match &self.reply_source {
            ReplySource::FixedText(reply) => reply.clone(),
            ReplySource::Translated(resolved_intent, state_translations) => {
                resolved_intent.translated_reply(results, state_translations)
            }
            ReplySource::ResolvedIntents(resolved_intents) if resolved_intents.len() == 1 => {
                resolved_intents[0].0.reply(results)
            }
            ReplySource::ResolvedIntents(resolved_intents) => {
                let replies = resolved_intents.iter().map(|(resolved_intent, count)| {
                    resolved_intent.reply(results.split_off(..*count).unwrap_or_default())
                });
                replies.collect::<Vec<_>>().join(" ")
            }
        }
    }
}
