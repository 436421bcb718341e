//! One turn of a chat: the reflex, or else an agent and a model. It leaves one final row, even if it is
//! killed or panics.

use std::sync::Arc;

use caesar_config::agents::Agent;
use caesar_config::settings::Task;
use caesar_gate::Origin;
use caesar_llm::{Message, Role};
use caesar_memory::{Conversation, SaveTurn};
use caesar_reflex::Plan;
use caesar_store::{Entry, TokenUse, timestamp};
use chrono::Utc;
use serde_json::{Value, json};

use crate::agents::assigned;
use crate::live::Live;
use crate::progress::Feed;
use crate::reflex::{REFLEX, is_within_limits};
use crate::session::Session;
use crate::{Answer, Brain, BrainError, Chat};

/// "Remember that" is about the message before.
const RECENT_WORDS: usize = 2;

pub(crate) struct Turn<'a> {
    live: Live<'a>,
    feed: Option<Feed>,
    session: Session,
    conversation: Option<Conversation>,
    is_reflex: bool,
    /// Taken when it is closed.
    payload: Value,
}

impl<'a> Turn<'a> {
    pub(crate) fn new(brain: &'a Brain, origin: Origin, chat: &Chat, feed: Option<Feed>) -> Self {
        let payload = json!({
            "decision_id": origin.decision_id,
            "session_id": chat.session_id,
            "caller": origin.caller.name,
            "source": origin.caller.source,
            "started_at": timestamp(Utc::now()),
            "messages": chat.messages,
        });
        let live = Live { brain, origin: Arc::new(origin) };
        Self { live, feed, session: Session::default(), conversation: None, is_reflex: false, payload }
    }

    pub(crate) async fn take(mut self, chat: Chat, candidates: &[Arc<Agent>]) -> Result<Answer, BrainError> {
        let reply = self.reply(chat, candidates).await;
        self.feed.iter().zip(&reply).for_each(|(feed, reply)| feed.complete(reply));
        let record = self.close(reply.as_deref().map_err(ToString::to_string));
        let audit_log_id = self.live.brain.store.record(record).await.ok().map(|(id, ())| id);
        Ok(Answer {
            message: Message::new(Role::Assistant, reply?),
            model: self.model().to_owned(),
            agent: self.live.origin.agent.clone(),
            decision_id: self.live.origin.decision_id.clone(),
            audit_log_id,
            usage: self.session.usage(),
        })
    }

    async fn reply(&mut self, chat: Chat, candidates: &[Arc<Agent>]) -> Result<String, BrainError> {
        let brain = self.live.brain;
        // Should it end before an agent is chosen, it may have been meant for a protected one.
        let guarded = candidates.iter().find(|agent| agent.protected);
        let origin = Arc::make_mut(&mut self.live.origin);
        (origin.agent, origin.is_protected) = (guarded.map(|agent| agent.name.clone()), guarded.is_some());
        if let Some(id) = chat.session_id.as_deref().filter(|id| !id.is_empty()) {
            let conversation = brain.memory.conversation(&self.live.origin.caller, id).await?;
            self.conversation = Some(conversation.ok_or(BrainError::Backlog)?);
        }
        let said =
            chat.messages.iter().rfind(|message| message.role == Role::User).map_or("", |last| &last.content);
        if let Some((plan, agent)) = self.reflex(&chat.messages, said, candidates).await {
            self.is_reflex = true;
            self.begin(agent, &chat.messages);
            brain.memory.confine(&self.live.origin).await?;
            return Ok(self.session.react(&self.live, &plan).await);
        }
        let last_agent = self.conversation.as_ref().and_then(Conversation::last_agent);
        let (agent, routing) = self.live.route(candidates, said, last_agent).await;
        self.begin(agent.as_deref(), &chat.messages);
        self.session.steps.extend(routing);
        let model = chat.model.filter(|model| !model.is_empty());
        let setup = self.live.setup(Task::Chat, agent.as_deref(), model, &chat.messages).await?;
        self.payload["setup"] = setup.keep(&brain.store, &self.live.origin);
        self.session.run(&self.live, &setup).await
    }

    /// The plan, and the first agent whose limits admit it. An only candidate has it anyway, and the gate says no.
    async fn reflex<'c>(
        &self,
        given: &[Message],
        said: &str,
        candidates: &'c [Arc<Agent>],
    ) -> Option<(Plan, Option<&'c Agent>)> {
        let Live { brain, origin } = &self.live;
        // After "what shall I put on the list?", "turn off the lights" is no order.
        let is_an_answer = match given.iter().rfind(|message| message.role == Role::Assistant) {
            Some(before) => before.is_a_question(),
            None => self.conversation.as_ref().is_some_and(Conversation::awaits_an_answer),
        };
        (!is_an_answer).then_some(())?;
        let plan = brain.surroundings.understand(said, &brain.gate.policy()).await?;
        let under = |agent| assigned(Origin::clone(origin), agent);
        let agent = match candidates {
            [] | [_] => candidates.first(),
            _ => Some(candidates.iter().find(|agent| is_within_limits(&plan, &under(Some(agent))))?),
        };
        let agent = agent.map(AsRef::as_ref);
        brain.can_look_up(&plan, &under(agent)).then_some((plan, agent))
    }

    fn begin(&mut self, agent: Option<&Agent>, given: &[Message]) {
        self.live.origin = Arc::new(assigned(Origin::clone(&self.live.origin), agent));
        let audience = self.live.origin.audience();
        let history = self.conversation.as_ref().map(|so_far| so_far.history(&audience)).unwrap_or_default();
        let spoken = history
            .iter()
            .chain(given)
            .filter(|message| message.role == Role::User && !message.content.is_empty());
        Arc::make_mut(&mut self.live.origin).said =
            spoken.rev().take(RECENT_WORDS).map(|message| message.content.clone()).collect();
        self.session = Session::new(history, given, self.feed.clone());
    }

    fn model(&self) -> &str {
        if self.is_reflex { REFLEX } else { self.session.model() }
    }

    fn close(&mut self, reply: Result<&str, String>) -> (SaveTurn, Vec<TokenUse>) {
        let mut payload = self.payload.take();
        let spent = self.session.account(&mut payload);
        payload["model"] = self.model().into();
        payload["agent"] = json!(self.live.origin.agent);
        // The next turn must know of an action, even one from a turn that then failed.
        let kept_in = self.conversation.as_ref().filter(|_| reply.is_ok() || self.session.has_acted);
        let messages = self.session.turn(reply.as_deref().unwrap_or("[This turn was cut short here.]"));
        let (event_type, field, text) = match reply {
            Ok(reply) => ("chat.completed", "reply", reply.to_owned()),
            Err(error) => ("chat.failed", "error", error),
        };
        payload[field] = text.into();
        (SaveTurn::new(Entry::new(event_type, payload), &self.live.origin, kept_in, &messages), spent)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if self.payload.is_object() {
            let why = "the session was cut short: its client left, it crashed, or CAESAR stopped";
            let record = self.close(Err(why.to_owned()));
            self.live.brain.store.note(record);
        }
    }
}
