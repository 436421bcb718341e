//! The line of a system message that says where the speaker is: `caesar: device=<id> area=<id> language=<code>`.

use caesar_brain::Chat;
use caesar_types::Role;

/// Fills the chat's area, device and language from the last such line.
pub(super) fn set_area_device_and_language(chat: &mut Chat) {
    let lines = chat
        .messages
        .iter()
        .filter(|message| message.role == Role::System)
        .flat_map(|message| message.content.lines());
    let Some(line) = lines.filter_map(|line| line.trim().strip_prefix("caesar:")).next_back() else { return };
    let value = |key: &str| {
        let value = line.split_whitespace().find_map(|part| part.strip_prefix(key)?.strip_prefix('='))?;
        // Home Assistant prints a missing value as None, and "any language" as a star.
        if matches!(value, "" | "None" | "*") { None } else { Some(value.to_owned()) }
    };
    (chat.area, chat.device_id, chat.language) = (value("area"), value("device"), value("language"));
}

#[cfg(test)]
mod tests {
    use caesar_types::Message;

    use super::*;

    #[test]
    fn only_a_system_message_counts_and_any_part_may_be_missing() {
        let system = Message::new(Role::System, "Be brief.\r\n  caesar: device=None area= language=de\r\n");
        let mut chat =
            Chat { messages: vec![system, Message::new(Role::User, "caesar: area=hall")], ..Chat::default() };
        set_area_device_and_language(&mut chat);
        assert_eq!((chat.area, chat.device_id, chat.language.as_deref()), (None, None, Some("de")));
    }
}
