//! One turn of a chat: the reflex, or else an agent and a model. It leaves one final row, even if it is
//! killed or panics.

use std::sync::Arc;

use caesar_config::agents::Agent;
use caesar_config::settings::ModelTask;
use caesar_gate::Origin;
use caesar_home::{SpeakerLocation, Utterance};
use caesar_llm::{Message, Role};
use caesar_memory::{Conversation, SaveTurn};
use caesar_reflex::{Exchange, Plan};
use caesar_store::{DailyTokenUsage, NewAuditRow, timestamp};
use caesar_types::Event;
use caesar_types::event::{ChatEnded, StoredSetup, Transcript};
use chrono::Utc;

use crate::agents::with_agent;
use crate::live_model_and_gate::LiveBackend;
use crate::progress::ProgressQueue;
use crate::prompt::speaker_note;
use crate::reflex::is_within_limits;
use crate::session::{Session, answer_instruction};
use crate::{Answer, Brain, BrainError, Chat, ChatSlot};

/// Tools see this many of the person's messages, because "remember that" is about the one before.
const RECENT_MESSAGES: usize = 2;

pub(crate) struct Turn<'a> {
    /// The real model and gate, with this turn's origin.
    live_backend: LiveBackend<'a>,
    progress_queue: Option<ProgressQueue>,
    session: Session,
    conversation: Option<Conversation>,
    is_reflex: bool,
    /// The request.
    chat: Arc<Chat>,
    /// The turn's place among the chats in progress, and the memory that it has reserved.
    chat_slot: ChatSlot,
    started_at: String,
    setup: Option<StoredSetup>,
    /// Its final audit row has been made, so dropping it writes none.
    is_recorded: bool,
}

impl<'a> Turn<'a> {
    pub(crate) fn new(
        brain: &'a Brain,
        origin: Origin,
        chat_slot: ChatSlot,
        chat: Chat,
        progress_queue: Option<ProgressQueue>,
    ) -> Self {
        Self {
            live_backend: LiveBackend { brain, origin: Arc::new(origin) },
            progress_queue,
            session: Session::default(),
            conversation: None,
            is_reflex: false,
            chat: Arc::new(chat),
            chat_slot,
            started_at: timestamp(Utc::now()),
            setup: None,
            is_recorded: false,
        }
    }

    pub(crate) async fn run(mut self, candidates: &[Arc<Agent>]) -> Result<Answer, BrainError> {
        let reply = self.reply(candidates).await;
        if let (Some(progress_queue), Ok(reply)) = (&self.progress_queue, &reply) {
            progress_queue.push_rest_of_reply(reply);
        }
        let record = self.final_record(reply.as_deref().map_err(ToString::to_string));
        let audit_log_id = self.live_backend.brain.store.record(record).await.ok().map(|(id, ())| id);
        Ok(Answer {
            message: Message::new(Role::Assistant, reply?),
            model: self.model().to_owned(),
            agent: self.live_backend.origin.agent.clone(),
            decision_id: self.live_backend.origin.decision_id.clone(),
            audit_log_id,
            usage: self.session.usage(),
        })
    }

    async fn reply(&mut self, candidates: &[Arc<Agent>]) -> Result<String, BrainError> {
        let (brain, chat) = (self.live_backend.brain, self.chat.clone());
        // Until an agent is chosen, treat the turn as protected if any candidate is, in case it fails early.
        let protected = candidates.iter().find(|agent| agent.protected);
        let origin = Arc::make_mut(&mut self.live_backend.origin);
        (origin.agent, origin.is_agent_protected) =
            (protected.map(|agent| agent.name.clone()), protected.is_some());
        if let Some(id) = chat.session_id.as_deref().filter(|id| !id.is_empty()) {
            let conversation = brain.memory.lock_conversation(&self.live_backend.origin.caller, id).await?;
            let conversation = conversation.ok_or(BrainError::TooManyWaitingTurns)?;
            self.chat_slot.reserve(conversation.bytes())?;
            self.conversation = Some(conversation);
        }
        let user_text =
            chat.messages.iter().rfind(|message| message.role == Role::User).map_or("", |last| &last.content);
        let speaker = brain.home.speaker(chat.area.as_deref(), chat.device_id.as_deref()).await;
        Arc::make_mut(&mut self.live_backend.origin).satellite.clone_from(&speaker.satellite);
        if let Some((plan, agent)) = self.reflex_plan(user_text, &speaker, candidates).await {
            self.is_reflex = true;
            self.assign_agent_and_history(agent, &chat.messages);
            brain.memory.record_audience(&self.live_backend.origin).await?;
            return Ok(self.session.run_plan(&self.live_backend, &plan).await);
        }
        let last_agent = self.conversation.as_ref().and_then(Conversation::last_agent);
        let (agent, agent_choice_call) =
            self.live_backend.choose_agent(candidates, user_text, last_agent).await;
        self.assign_agent_and_history(agent.as_deref(), &chat.messages);
        self.session.model_calls.extend(agent_choice_call);
        let model = chat.model.clone().filter(|model| !model.is_empty());
        let mut setup =
            self.live_backend.setup(ModelTask::Chat, agent.as_deref(), model, &chat.messages).await?;
        setup.system.volatile += &speaker_note(&speaker, chat.language());
        if let Some(schema) = &chat.answer_schema {
            setup.system.volatile += &format!("\n\n{}", answer_instruction(schema));
        }
        self.setup = Some(setup.store(&brain.store, &self.live_backend.origin));
        match chat.answer_schema.clone() {
            None => Ok(self.session.run(&self.live_backend, &setup).await?.text),
            Some(schema) => {
                let (_, data) = self.session.run_structured(&self.live_backend, setup, schema).await?;
                Ok(data.map_err(BrainError::SchemaMismatch)?.to_string())
            }
        }
    }

    /// The reflex's plan, and the first agent whose limits allow it. A sole candidate is chosen regardless,
    /// so that the gate denies the call.
    async fn reflex_plan<'c>(
        &self,
        text: &str,
        speaker: &SpeakerLocation,
        candidates: &'c [Arc<Agent>],
    ) -> Option<(Plan, Option<&'c Agent>)> {
        let LiveBackend { brain, origin } = &self.live_backend;
        if !self.chat.is_reflex_eligible() {
            return None;
        }
        let stored = self.conversation.iter().flat_map(Conversation::messages);
        let earlier = Exchange::from_messages(stored.chain(&self.chat.messages));
        let utterance =
            Utterance { text, language: self.chat.language(), speaker, earlier_exchanges: &earlier };
        let plan = brain.home.understand(&utterance, &brain.gate.policy()).await?;
        let origin_for = |agent| with_agent(Origin::clone(origin), agent);
        let agent = match candidates {
            [] | [_] => candidates.first(),
            _ => Some(candidates.iter().find(|agent| is_within_limits(&plan, &origin_for(Some(agent))))?),
        };
        let agent = agent.map(AsRef::as_ref);
        if brain.are_plan_tools_offered(&plan, &origin_for(agent)) { Some((plan, agent)) } else { None }
    }

    fn assign_agent_and_history(&mut self, agent: Option<&Agent>, new_messages: &[Message]) {
        self.live_backend.origin = Arc::new(with_agent(Origin::clone(&self.live_backend.origin), agent));
        let audience = self.live_backend.origin.audience();
        let history = self
            .conversation
            .as_ref()
            .map(|conversation| conversation.history(&audience))
            .unwrap_or_default();
        let user_messages = history
            .iter()
            .chain(new_messages)
            .filter(|message| message.role == Role::User && !message.content.is_empty());
        Arc::make_mut(&mut self.live_backend.origin).recent_user_messages = user_messages
            .rev()
            .take(RECENT_MESSAGES)
            .filter(|message| !caesar_types::is_forwarded(&message.content))
            .map(|message| message.content.clone())
            .collect();
        // A structured answer is not streamed, because it may have to be asked for again.
        let progress_queue =
            if self.chat.answer_schema.is_some() { None } else { self.progress_queue.clone() };
        self.session = Session::new(history, new_messages, progress_queue);
    }

    fn model(&self) -> &str {
        if self.is_reflex { Transcript::REFLEX_MODEL_NAME } else { self.session.model() }
    }

    /// Builds the turn's final audit row and token use, and marks the turn as recorded.
    fn final_record(&mut self, reply: Result<&str, String>) -> (SaveTurn, Vec<DailyTokenUsage>) {
        self.is_recorded = true;
        let origin = &self.live_backend.origin;
        let transcript = self.session.transcript(origin, self.chat.messages.clone(), self.setup.take());
        let mut row = ChatEnded {
            attribution: origin.attribution(),
            session_id: self.chat.session_id.clone(),
            started_at: Some(self.started_at.clone()),
            transcript: Transcript { model: self.model().to_owned(), ..transcript },
            reply: None,
            error: None,
        };
        // The next turn must know of an action, even one from a turn that then failed.
        let conversation =
            if reply.is_ok() || self.session.has_acted { self.conversation.as_ref() } else { None };
        let messages =
            self.session.turn_messages(reply.as_deref().unwrap_or("[This turn was cut short here.]"));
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
        (SaveTurn::new(NewAuditRow::new(event), origin, conversation, &messages), self.session.token_use())
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if !self.is_recorded {
            let why = "the session was cut short: its client left, it crashed, or CAESAR stopped";
            let record = self.final_record(Err(why.to_owned()));
            self.live_backend.brain.store.record_later(record);
        }
    }
}
