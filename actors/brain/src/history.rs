//! Checks on a conversation, and fitting it into a model's window.

use std::collections::BTreeSet;

use caesar_llm::{Message, Role};

/// On the low side for English, since JSON and other languages take more tokens.
pub(crate) const BYTES_PER_TOKEN: usize = 3;
/// About what providers count for a picture that has been scaled down.
const TOKENS_PER_IMAGE: usize = 1200;
/// How many pictures a model is shown at once.
pub const MAX_IMAGES: usize = 4;

/// Keeps the latest [`MAX_IMAGES`] pictures.
pub(crate) fn drop_older_images(messages: &mut [Message]) {
    let mut images_left = MAX_IMAGES;
    for Message { images, .. } in messages.iter_mut().rev() {
        images.drain(..images.len().saturating_sub(images_left));
        images_left -= images.len();
    }
}

/// The latest whole turns that fit in `max_bytes`, and always the last one. A turn begins with a person's
/// message, so a tool call is never separated from its results.
pub(crate) fn latest_turns(messages: &[Message], max_bytes: usize) -> &[Message] {
    let (mut start, mut size) = (None, 0);
    for (index, message) in messages.iter().enumerate().rev() {
        size += size_in_bytes(message);
        if size > max_bytes && start.is_some() {
            break;
        }
        // A conversation may begin with the assistant, as when it answers a notification.
        if index == 0 || (message.role == Role::User && message.tool_results.is_empty()) {
            start = Some(index);
        }
    }
    &messages[start.unwrap_or(0)..]
}

fn size_in_bytes(message: &Message) -> usize {
    let calls = message.tool_uses.iter().map(|call| 64 + call.input.to_string().len());
    let results = message.tool_results.iter().map(|result| 64 + result.content.len());
    let reasoning = message.reasoning.iter().flat_map(|reasoning| reasoning.fields.values());
    let reasoning = reasoning.filter_map(|field| field.as_str()).map(str::len);
    let images = message.images.len() * TOKENS_PER_IMAGE * BYTES_PER_TOKEN;
    16 + message.content.len() + images + calls.chain(results).chain(reasoning).sum::<usize>()
}

/// Refuses what a provider would refuse, with a better message and at no cost.
pub(crate) fn validate(messages: &[Message]) -> Result<(), &'static str> {
    let mut non_system = messages.iter().filter(|message| message.role != Role::System);
    let last = non_system.clone().next_back().filter(|last| last.role == Role::User);
    let last = last.ok_or("messages must end with one whose role is user")?;
    if last.content.trim().is_empty() && last.tool_results.is_empty() && last.images.is_empty() {
        return Err("the last message is empty");
    }
    non_system.try_fold(BTreeSet::new(), |unanswered_call_ids, message| {
        let misplaced =
            if message.role == Role::User { message.tool_uses.len() } else { message.tool_results.len() };
        if misplaced > 0 {
            return Err("tool_uses belong to the assistant, and tool_results to the user");
        }
        if unanswered_call_ids != message.tool_results.iter().map(|result| &result.tool_use_id).collect() {
            return Err("each tool use needs its result in the very next message, and each result its use");
        }
        Ok(message.tool_uses.iter().map(|call| &call.id).collect())
    })?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_window_keeps_whole_turns_and_the_last_one() {
        let turn = json!([
            {"role": "user", "content": "hi"},
            {"role": "assistant", "tool_uses": [{"id": "1", "name": "t", "input": {}}]},
            {"role": "user", "tool_results": [{"tool_use_id": "1", "content": "ok"}]},
        ]);
        let messages = vec![serde_json::from_value::<Vec<Message>>(turn).unwrap(); 3].concat();
        let kept: BTreeSet<_> = (0..2000).map(|max_bytes| latest_turns(&messages, max_bytes).len()).collect();
        assert_eq!(Vec::from_iter(kept), [3, 6, 9]);
    }

    #[test]
    fn a_call_and_its_result_go_together() {
        let (user, system) =
            (json!({"role": "user", "content": "hi"}), json!({"role": "system", "content": "hi"}));
        let call = json!({
            "role": "assistant",
            "content": null,
            "tool_uses": [{"id": "1", "name": "t", "input": {}}],
        });
        let result = json!({"role": "user", "tool_results": [{"tool_use_id": "1", "content": "ok"}]});
        for (messages, is_valid) in [
            (json!([system, user]), true),
            (json!([user, call, result]), true),
            (json!([]), false),
            (json!([system]), false),
            (json!([{"role": "user", "content": " "}]), false),
            (json!([user, call]), false),
            (json!([user, call, user]), false),
            (json!([user, result]), false),
        ] {
            assert_eq!(
                validate(&serde_json::from_value::<Vec<_>>(messages.clone()).unwrap()).is_ok(),
                is_valid,
                "{messages}"
            );
        }
    }
}
