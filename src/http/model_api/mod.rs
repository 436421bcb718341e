//! CAESAR as a model, for clients that speak OpenAI's or Ollama's protocol.
//!
//! A client's tools are never offered or run, and its system prompt comes after CAESAR's own rules.

pub(super) mod ollama;
pub(super) mod openai;
mod request;
mod speaker_location_in_prompt;

use caesar_brain::Brain;
use caesar_config::agents::ROUTER_MODEL_NAME;
use caesar_gate::Caller;
use caesar_types::Source;

use self::request::ModelRequest;

/// The names that a client may give as `model`: `ROUTER_MODEL_NAME`, and each agent that the caller may use.
async fn model_names(brain: &Brain, caller: &Caller, source: Source) -> Vec<String> {
    let agents = brain.accessible_agents(caller, source).await;
    [ROUTER_MODEL_NAME.to_owned()].into_iter().chain(agents.iter().map(|agent| agent.name.clone())).collect()
}
