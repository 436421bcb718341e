//! Recognises the requests that chat clients make for themselves, such as for a title or tags.
//!
//! They quote the conversation, so the commands in it must not be carried out again.

use caesar_types::{Message, Role};

/// How the clients' stock prompts begin.
const CLIENT_PROMPT_PREFIXES: [&str; 5] = [
    // Open WebUI
    "### Task:",
    // LibreChat
    "Provide a concise, 5-word-or-less title",
    "Analyze this conversation and provide",
    "Write a concise title",
    // LobeChat
    "You are a professional conversation summarizer",
];
/// Open WebUI wraps a person's own question in this when it adds search results.
const OPEN_WEBUI_RAG_PREFIX: &str = "Respond to the user query";

pub(super) fn is_title_or_tags_request(messages: &[Message]) -> bool {
    let instructions = messages.iter().filter(|message| message.role == Role::System).chain(messages.last());
    instructions.map(|message| message.content.trim_start()).any(|text| {
        let rest = CLIENT_PROMPT_PREFIXES.iter().find_map(|prefix| text.strip_prefix(prefix));
        rest.is_some_and(|rest| !rest.trim_start().starts_with(OPEN_WEBUI_RAG_PREFIX))
    })
}
