//! Asks a model which agent should answer.

use std::sync::Arc;

use caesar_config::agents::Agent;
use caesar_config::settings::ModelTask;
use caesar_llm::{Message, Request, Role, SystemPrompt};
use caesar_types::event::ModelCall;

use crate::live_model_and_gate::LiveBackend;
use crate::session::ask_model;

const MAX_MESSAGE_CHARS: usize = 2000;

impl LiveBackend<'_> {
    /// Chooses an agent. If the model names none, it falls back to `last_agent`, or else the first.
    /// The `ModelCall` is the record of the model call that chose, if one was answered.
    pub(crate) async fn choose_agent(
        &self,
        candidates: &[Arc<Agent>],
        user_text: &str,
        last_agent: Option<&str>,
    ) -> (Option<Arc<Agent>>, Option<ModelCall>) {
        let last_agent = candidates.iter().find(|agent| Some(agent.name.as_str()) == last_agent);
        let fallback = last_agent.or(candidates.first()).cloned();
        if candidates.len() < 2 {
            return (fallback, None);
        }
        let listed: String =
            candidates.iter().map(|agent| format!("\n- {}: {}", agent.name, agent.description)).collect();
        let system = SystemPrompt {
            stable: format!(
                "Do not answer the message. Say which of these should, by its name and nothing else.{listed}"
            ),
            volatile: last_agent
                .map(|agent| format!("The message before it went to {}.", agent.name))
                .unwrap_or_default(),
        };
        let messages = [Message::new(Role::User, format!("{user_text:.MAX_MESSAGE_CHARS$}"))];
        match ask_model(self, Request::new(ModelTask::ChooseAgent, &system, &messages)).await {
            Ok((model_call, _)) => {
                (sole_agent_named_in(candidates, &model_call.text).or(fallback), Some(model_call))
            }
            Err(_) => (fallback, None),
        }
    }
}

fn sole_agent_named_in(candidates: &[Arc<Agent>], answer: &str) -> Option<Arc<Agent>> {
    let words = || answer.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
    let mut named =
        candidates.iter().filter(|agent| words().any(|word| word.eq_ignore_ascii_case(&agent.name)));
    match (named.next(), named.next()) {
        (Some(only), None) => Some(only.clone()),
        _ => None,
    }
}
