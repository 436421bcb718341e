//! Checks on a conversation that a client sends.

use std::collections::BTreeSet;

use caesar_llm::{Message, Role};

/// Refuses what a provider would refuse, with a better message and at no cost.
pub(crate) fn check(messages: &[Message]) -> Result<(), &'static str> {
    let mut spoken = messages.iter().filter(|message| message.role != Role::System);
    let last = spoken.clone().next_back().filter(|last| last.role == Role::User);
    let last = last.ok_or("messages must end with one whose role is user")?;
    if last.content.trim().is_empty() && last.tool_results.is_empty() {
        return Err("the last message is empty");
    }
    spoken.try_fold(BTreeSet::new(), |called, message| {
        let misplaced =
            if message.role == Role::User { message.tool_uses.len() } else { message.tool_results.len() };
        if misplaced > 0 {
            return Err("tool_uses belong to the assistant, and tool_results to the user");
        }
        if called != message.tool_results.iter().map(|result| &result.tool_use_id).collect() {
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
    fn a_call_and_its_result_go_together() {
        let (user, system) =
            (json!({"role": "user", "content": "hi"}), json!({"role": "system", "content": "hi"}));
        let call = json!({"role": "assistant", "content": null, "tool_uses": [{"id": "1", "name": "t", "input": {}}]});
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
                check(&serde_json::from_value::<Vec<_>>(messages.clone()).unwrap()).is_ok(),
                is_valid,
                "{messages}"
            );
        }
    }
}
