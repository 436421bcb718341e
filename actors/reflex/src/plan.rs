//! The calls that a sentence asks for, and the reply that their results make.

use std::sync::Arc;

use caesar_types::{CALL_SERVICE, ServiceReport};
use serde_json::{Value, json};

use crate::meaning::Meaning;
use crate::request::Request;
use crate::wording::fill_template;
use crate::{Call, EntityIndex, Situation, StateNames};

pub struct Plan {
    /// Empty if the reply is all there is to it.
    pub calls: Vec<Call>,
    pub(crate) content: Content,
}

pub(crate) enum Content {
    /// Each with how many of the calls are its own.
    Requests(Vec<(Request, usize)>),
    /// A request in a language that has no file. The reply is each entity's name and state.
    Translated(Request, StateNames),
    Reply(String),
}

/// What came of one of a plan's calls.
pub enum CallResult {
    /// The result of any tool but `call_service`.
    Tool(Value),
    Service(ServiceReport),
    AwaitsApproval,
    Failed(String),
}

impl EntityIndex {
    /// `None` unless the sentence can mean only one thing.
    pub fn understand(self: &Arc<Self>, text: &str, situation: &Situation<'_>) -> Option<Plan> {
        self.plan(self.meaning(text, situation)?, situation)
    }

    pub(crate) fn plan(&self, meaning: Meaning, situation: &Situation<'_>) -> Option<Plan> {
        let dialogue = self.language.dialogue.as_ref();
        let reply = match meaning {
            Meaning::Requests(requests) => match requests.first()?.intent.clock.as_ref() {
                Some(format) => situation.now.format(format).to_string(),
                None => return Plan::of_requests(requests, situation),
            },
            Meaning::Cancelled => dialogue?.cancelled.clone(),
            question => question.question(dialogue?)?,
        };
        Some(Plan { calls: Vec::new(), content: Content::Reply(reply) })
    }
}

impl Plan {
    fn of_requests(requests: Vec<Request>, situation: &Situation<'_>) -> Option<Self> {
        let (mut calls, mut counted) = (Vec::new(), Vec::new());
        for request in requests {
            let own = request.calls(situation.states)?;
            counted.push((request, own.len()));
            calls.extend(own);
        }
        Some(Self { calls, content: Content::Requests(counted) })
    }

    /// If so, no call may be made unless the gate would allow them all.
    pub fn has_several_commands(&self) -> bool {
        matches!(&self.content, Content::Requests(requests) if requests.len() > 1)
    }

    /// The reply when several commands are given up because of this result of one call.
    pub fn refusal(&self, result: &CallResult) -> String {
        let Content::Requests(requests) = &self.content else { return String::new() };
        match (requests.first().and_then(|(first, _)| first.language().dialogue.as_ref()), result) {
            (None, _) => String::new(),
            (Some(dialogue), CallResult::Failed(why)) => {
                fill_template(&dialogue.one_refused, &[("why", why.trim_end_matches('.'))])
            }
            (Some(dialogue), _) => dialogue.one_needs_approval.clone(),
        }
    }

    /// The call that plays what a search of media found first. Its result goes after the others.
    pub fn follow_up(&self, results: &[CallResult]) -> Option<Call> {
        let (Content::Requests(requests), [CallResult::Service(search)]) = (&self.content, results) else {
            return None;
        };
        let (request, _) = requests.first().filter(|(request, _)| request.intent.searches_media())?;
        let player = &request.entities().next()?.entity_id;
        let found = search.response.get(player)?["result"]
            .as_array()?
            .iter()
            .find(|media| media["can_play"] == true)?;
        let data = json!({"media_content_id": found["media_content_id"], "media_content_type": found["media_content_type"]});
        let input =
            json!({"domain": "media_player", "service": "play_media", "entity_id": [player], "data": data});
        Some(Call { tool: CALL_SERVICE, input })
    }

    pub fn reply(&self, mut results: &[CallResult]) -> String {
        match &self.content {
            Content::Reply(reply) => reply.clone(),
            Content::Translated(request, state_names) => request.translated_reply(results, state_names),
            Content::Requests(requests) if requests.len() == 1 => requests[0].0.reply(results),
            Content::Requests(requests) => {
                let replies = requests
                    .iter()
                    .map(|(request, count)| request.reply(results.split_off(..*count).unwrap_or_default()));
                replies.collect::<Vec<_>>().join(" ")
            }
        }
    }
}
