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
use caesar_types::Event;
use caesar_types::event::{ChatEnded, StoredSetup, Transcript};
use chrono::Utc;

use crate::agents::with_agent;
use crate::live::LiveBackend;
use crate::progress::Feed;
use crate::reflex::is_within_limits;
use crate::session::Session;
use crate::{Answer, Brain, BrainError, Chat, ChatTicket};

/// Tools see this many of the person's messages, because "remember that" is about the one before.
const RECENT_MESSAGES: usize = 2;

pub(crate) struct Turn<'a> {
    live: LiveBackend<'a>,
    feed: Option<Feed>,
    session: Session,
    conversation: Option<Conversation>,
    is_reflex: bool,
    chat: Arc<Chat>,
    ticket: ChatTicket,
    started_at: String,
    setup: Option<StoredSetup>,
    is_recorded: bool,
}

impl<'a> Turn<'a> {
    pub(crate) fn new(
        brain: &'a Brain,
        origin: Origin,
        ticket: ChatTicket,
        chat: Chat,
        feed: Option<Feed>,
    ) -> Self {
        Self {
            live: LiveBackend { brain, origin: Arc::new(origin) },
            feed,
            session: Session::default(),
            conversation: None,
            is_reflex: false,
            chat: Arc::new(chat),
            ticket,
            started_at: timestamp(Utc::now()),
            setup: None,
            is_recorded: false,
        }
    }

    pub(crate) async fn take(mut self, candidates: &[Arc<Agent>]) -> Result<Answer, BrainError> {
        let reply = self.reply(candidates).await;
        if let (Some(feed), Ok(reply)) = (&self.feed, &reply) {
            feed.complete(reply);
        }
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

    async fn reply(&mut self, candidates: &[Arc<Agent>]) -> Result<String, BrainError> {
        let (brain, chat) = (self.live.brain, self.chat.clone());
        // Should it end before an agent is chosen, it may have been meant for a protected one.
        let guarded = candidates.iter().find(|agent| agent.protected);
        let origin = Arc::make_mut(&mut self.live.origin);
        (origin.agent, origin.is_protected) = (guarded.map(|agent| agent.name.clone()), guarded.is_some());
        if let Some(id) = chat.session_id.as_deref().filter(|id| !id.is_empty()) {
            let conversation = brain.memory.conversation(&self.live.origin.caller, id).await?;
            let conversation = conversation.ok_or(BrainError::Backlog)?;
            self.ticket.reserve(conversation.bytes())?;
            self.conversation = Some(conversation);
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
        let model = chat.model.clone().filter(|model| !model.is_empty());
        let setup = self.live.setup(Task::Chat, agent.as_deref(), model, &chat.messages).await?;
        self.setup = Some(setup.store(&brain.store, &self.live.origin));
        Ok(self.session.run(&self.live, &setup).await?.text)
    }

    /// The plan, and the first agent whose limits admit it. An only candidate has it anyway, and the gate says no.
    async fn reflex<'c>(
        &self,
        given: &[Message],
        said: &str,
        candidates: &'c [Arc<Agent>],
    ) -> Option<(Plan, Option<&'c Agent>)> {
        let LiveBackend { brain, origin } = &self.live;
        // After "what shall I put on the list?", "turn off the lights" is no order.
        let is_an_answer = match given.iter().rfind(|message| message.role == Role::Assistant) {
            Some(before) => before.is_a_question(),
            None => self.conversation.as_ref().is_some_and(Conversation::awaits_an_answer),
        };
        if is_an_answer {
            return None;
        }
        let plan = brain.home.understand(said, &brain.gate.policy()).await?;
        let under = |agent| with_agent(Origin::clone(origin), agent);
        let agent = match candidates {
            [] | [_] => candidates.first(),
            _ => Some(candidates.iter().find(|agent| is_within_limits(&plan, &under(Some(agent))))?),
        };
        let agent = agent.map(AsRef::as_ref);
        brain.can_look_up(&plan, &under(agent)).then_some((plan, agent))
    }

    fn begin(&mut self, agent: Option<&Agent>, given: &[Message]) {
        self.live.origin = Arc::new(with_agent(Origin::clone(&self.live.origin), agent));
        let audience = self.live.origin.audience();
        let history = self.conversation.as_ref().map(|so_far| so_far.history(&audience)).unwrap_or_default();
        let spoken = history
            .iter()
            .chain(given)
            .filter(|message| message.role == Role::User && !message.content.is_empty());
        Arc::make_mut(&mut self.live.origin).recent_messages =
            spoken.rev().take(RECENT_MESSAGES).map(|message| message.content.clone()).collect();
        self.session = Session::new(history, given, self.feed.clone());
    }

    fn model(&self) -> &str {
        if self.is_reflex { Transcript::REFLEX } else { self.session.model() }
    }

    fn close(&mut self, reply: Result<&str, String>) -> (SaveTurn, Vec<TokenUse>) {
        self.is_recorded = true;
        let origin = &self.live.origin;
        let transcript = self.session.transcript(origin, self.chat.messages.clone(), self.setup.take());
        let mut row = ChatEnded {
            by: origin.attribution(),
            session_id: self.chat.session_id.clone(),
            started_at: Some(self.started_at.clone()),
            transcript: Transcript { model: self.model().to_owned(), ..transcript },
            reply: None,
            error: None,
        };
        // The next turn must know of an action, even one from a turn that then failed.
        let conversation =
            if reply.is_ok() || self.session.has_acted { self.conversation.as_ref() } else { None };
        let messages = self.session.turn(reply.as_deref().unwrap_or("[This turn was cut short here.]"));
        let event = match reply {
            Ok(reply) => {
                row.reply = Some(reply.to_owned());
                Event::ChatCompleted(row)
            }
            Err(error) => {
                row.error = Some(error);
                Event::ChatFailed(row)
            }
        };
        (SaveTurn::new(Entry::new(event), origin, conversation, &messages), self.session.token_use())
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if !self.is_recorded {
            let why = "the session was cut short: its client left, it crashed, or CAESAR stopped";
            let record = self.close(Err(why.to_owned()));
            self.live.brain.store.record_later(record);
        }
    }
}
