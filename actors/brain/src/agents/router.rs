//! Asks a model which agent should answer.

use std::sync::Arc;

use caesar_config::agents::Agent;
use caesar_config::settings::Task;
use caesar_llm::{Message, Request, Role, SystemPrompt};
use caesar_types::event::Step;

use crate::live::LiveBackend;
use crate::session::ask_model;

const MAX_SAID_CHARS: usize = 2000;

impl LiveBackend<'_> {
    /// With no usable answer, it is the one that spoke last, or else the first.
    pub(crate) async fn route(
        &self,
        among: &[Arc<Agent>],
        said: &str,
        last: Option<&str>,
    ) -> (Option<Arc<Agent>>, Option<Step>) {
        let last = among.iter().find(|agent| Some(agent.name.as_str()) == last);
        let fallback = last.or(among.first()).cloned();
        if among.len() < 2 {
            return (fallback, None);
        }
        let listed: String =
            among.iter().map(|agent| format!("\n- {}: {}", agent.name, agent.description)).collect();
        let system = SystemPrompt {
            stable: format!(
                "Do not answer the message. Say which of these should, by its name and nothing else.{listed}"
            ),
            volatile: last
                .map(|agent| format!("The message before it went to {}.", agent.name))
                .unwrap_or_default(),
        };
        let messages = [Message::new(Role::User, format!("{said:.MAX_SAID_CHARS$}"))];
        match ask_model(self, Request::new(Task::Route, &system, &messages)).await {
            Ok((step, _)) => (only_one_named(among, &step.text).or(fallback), Some(step)),
            Err(_) => (fallback, None),
        }
    }
}

fn only_one_named(among: &[Arc<Agent>], answer: &str) -> Option<Arc<Agent>> {
    let words = || answer.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
    let mut named = among.iter().filter(|agent| words().any(|word| word.eq_ignore_ascii_case(&agent.name)));
    named.next().filter(|_| named.next().is_none()).cloned()
}
