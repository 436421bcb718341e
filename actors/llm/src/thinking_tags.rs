//! Removes reasoning from a model's text, whole or while it is being streamed.

use crate::calls_in_text;

/// The opening and closing tag of each family of models.
const THINKING_TAGS: [(&str, &str); 11] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|channel>thought", "<channel|>"),
    ("<|channel|>analysis", "<|channel|>final<|message|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
];
/// The characters that a tag of reasoning, or of a printed call, can start with.
const TAG_STARTS: [char; 3] = ['<', '[', '◁'];

/// A block that is not closed runs to the end.
pub(crate) fn without_thinking(text: &str) -> String {
    let mut rest = after_unmatched_closing_tag(text).unwrap_or(text);
    let mut reply = String::new();
    while let Some(start) = rest.find(TAG_STARTS) {
        reply.push_str(&rest[..start]);
        rest = &rest[start..];
        rest = match THINKING_TAGS.iter().find(|(open, _)| rest.starts_with(open)) {
            Some((_, close)) => rest.split_once(close).map_or("", |(_, after)| after),
            None => {
                let (first, after) = rest.split_at(rest.ceil_char_boundary(1));
                reply.push_str(first);
                after
            }
        };
    }
    reply + rest
}

/// What follows a closing tag that has no opening tag. Some chat templates write the opening one themselves.
pub(crate) fn after_unmatched_closing_tag(text: &str) -> Option<&str> {
    if !text.contains(TAG_STARTS) {
        return None;
    }
    THINKING_TAGS.iter().find_map(|(open, close)| {
        let (before, after) = text.split_once(close)?;
        if before.contains(open) { None } else { Some(after) }
    })
}

/// The part of an unfinished answer that is sure to be in the reply.
pub(crate) fn streamable_text(text: &str) -> String {
    let mut text = without_thinking(text);
    let thinking_tags = THINKING_TAGS.iter().flat_map(|(open, close)| [open, close]);
    let tags = thinking_tags.chain(&calls_in_text::OPENING_TAGS);
    let may_be_tag = |rest: &str| tags.clone().any(|tag| tag.starts_with(rest) || rest.starts_with(tag));
    if let Some((start, _)) = text.match_indices(TAG_STARTS).find(|&(start, _)| may_be_tag(&text[start..])) {
        text.truncate(start);
    }
    let text = text.trim();
    if text.starts_with(['{', '[', '`']) { String::new() } else { text.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinking_never_reaches_the_reply() {
        for (open, close) in THINKING_TAGS {
            for text in [
                format!("{open}hm{close}Yes"),
                format!("hm{close}Yes"),
                format!("Y{open}a{close}es{open}unclosed"),
            ] {
                assert_eq!(without_thinking(&text), "Yes", "{text}");
            }
        }
        assert_eq!(without_thinking("◁ [a] <b>"), "◁ [a] <b>");
    }

    #[test]
    fn what_is_streamed_only_grows_and_holds_no_tag() {
        for ((open, close), call) in THINKING_TAGS.iter().zip(calls_in_text::OPENING_TAGS.iter().cycle()) {
            let text = format!("{open}é{close} If a < b, {call}{{}}");
            let mut streamed = String::new();
            for (end, _) in text.char_indices() {
                let now = streamable_text(&text[..end]);
                assert!(now.starts_with(&streamed), "{streamed:?} then {now:?}");
                streamed = now;
            }
            assert_eq!(streamed, "If a < b,");
        }
    }
}
