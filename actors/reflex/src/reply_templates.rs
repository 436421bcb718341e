//! The parts of a language file that replies are built from. `languages/en.yaml` has an example of each.

use std::collections::HashMap;

use serde::Deserialize;

/// Words separated by spaces.
#[derive(Default, Deserialize)]
pub(crate) struct WordList(String);

impl WordList {
    pub(crate) fn contains(&self, word: &str) -> bool {
        self.0.split_whitespace().any(|listed| listed == word)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ReplyTemplates {
    pub(crate) and: String,
    /// The template for entities or items that are counted instead of named.
    #[serde(rename = "many")]
    pub(crate) count_template: String,
    pub(crate) plural_ending: String,
    #[serde(rename = "is")]
    pub(crate) singular_state_template: String,
    #[serde(rename = "are")]
    pub(crate) plural_state_template: String,
    pub(crate) yes: String,
    pub(crate) no: String,
    /// The answer when none of several entities is in the state that was asked about.
    #[serde(rename = "none")]
    pub(crate) none_in_state: String,
    /// What stands for the items of an empty list.
    #[serde(rename = "nothing")]
    pub(crate) empty_list: String,
    pub(crate) unconfirmed: String,
    pub(crate) failed: String,
    /// The reply when a call awaits approval.
    #[serde(rename = "waiting")]
    pub(crate) awaits_approval: String,
    /// By attribute: the unit that follows its number.
    #[serde(rename = "units")]
    pub(crate) attribute_units: HashMap<String, String>,
    /// Asked which things are in one of these states, the answer leaves out those in the other.
    #[serde(rename = "opposites", default)]
    pub(crate) opposite_states: Vec<(String, String)>,
}

/// What is needed to ask the speaker a question, and to take two commands in a sentence.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct QuestionAndConjunctionWording {
    #[serde(rename = "which")]
    pub(crate) which_one_template: String,
    pub(crate) or: String,
    /// Tells apart two entities of one name.
    #[serde(rename = "in_area")]
    pub(crate) name_in_area_template: String,
    #[serde(rename = "confirm")]
    pub(crate) confirm_opening_template: String,
    pub(crate) cancelled: String,
    /// The reply when one of two commands is refused.
    #[serde(rename = "one_refused")]
    pub(crate) part_refused_reply: String,
    #[serde(rename = "one_needs_approval")]
    pub(crate) part_needs_approval_reply: String,
    pub(crate) conjunctions: Vec<String>,
    /// Ignored in the answer to `which`.
    pub(crate) fillers: WordList,
    pub(crate) yes_answers: Vec<String>,
    pub(crate) no_answers: Vec<String>,
    pub(crate) all_answers: Vec<String>,
    pub(crate) ordinals: Vec<String>,
}

/// How durations are said, and the replies about timers.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TimerWording {
    /// The longest first.
    pub(crate) units: Vec<TimeUnit>,
    /// Amounts that are not numbers, such as "half an".
    #[serde(rename = "amounts")]
    pub(crate) amount_phrases: HashMap<String, f64>,
    pub(crate) and_a_half: String,
    /// May stand before a unit: "five more minutes".
    #[serde(rename = "more")]
    pub(crate) ignored_words: WordList,
    /// A `{label}` has none of these.
    #[serde(rename = "not_labels")]
    pub(crate) not_timer_names: WordList,
    /// A `{text}` with one of these is left to the model.
    #[serde(rename = "text_doubts")]
    pub(crate) ambiguous_text_words: WordList,
    #[serde(rename = "named")]
    pub(crate) named_timer_label: String,
    #[serde(rename = "unnamed")]
    pub(crate) unnamed_timer_label: String,
    #[serde(rename = "reminder")]
    pub(crate) reminder_label: String,
    #[serde(rename = "running")]
    pub(crate) running_status: String,
    #[serde(rename = "paused")]
    pub(crate) paused_status: String,
    #[serde(rename = "none")]
    pub(crate) no_such_timer_reply: String,
    #[serde(rename = "ring")]
    pub(crate) ring_template: String,
    #[serde(rename = "ring_reminder")]
    pub(crate) reminder_ring_template: String,
    /// The reply to a command with a delay.
    #[serde(rename = "delayed")]
    pub(crate) delayed_command_reply: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TimeUnit {
    pub(crate) seconds: u32,
    #[serde(rename = "one")]
    pub(crate) singular: String,
    #[serde(rename = "many")]
    pub(crate) plural: String,
}

impl ReplyTemplates {
    pub(crate) fn join(&self, parts: &[impl AsRef<str>]) -> String {
        join_with(&self.and, parts)
    }

    pub(crate) fn format_count(&self, count: usize) -> String {
        fill_template(&self.count_template, &[("count", &count.to_string())])
    }

    pub(crate) fn failure(&self, why: &str) -> String {
        fill_template(&self.failed, &[("why", why.trim_end_matches('.'))])
    }

    pub(crate) fn are_opposites(&self, a: &str, b: &str) -> bool {
        self.opposite_states.iter().any(|(one, other)| (one == a && other == b) || (one == b && other == a))
    }
}

impl QuestionAndConjunctionWording {
    pub(crate) fn ask_which(&self, options: &[String]) -> String {
        fill_template(&self.which_one_template, &[("things", &join_with(&self.or, options))])
    }
}

/// "A, B and C"
fn join_with(conjunction: &str, parts: &[impl AsRef<str>]) -> String {
    let parts: Vec<_> = parts.iter().map(AsRef::as_ref).collect();
    match &parts[..] {
        [first @ .., last] if !first.is_empty() => format!("{} {conjunction} {last}", first.join(", ")),
        _ => parts.concat(),
    }
}

/// In one pass, so that braces in a name stay as they are.
pub(crate) fn fill_template(template: &str, values: &[(&str, &str)]) -> String {
    let piece = |piece: &'_ str| {
        let value_and_rest = piece
            .split_once('}')
            .and_then(|(key, rest)| Some((values.iter().find(|(name, _)| *name == key)?.1, rest)));
        match value_and_rest {
            Some((value, rest)) => format!("{value}{rest}"),
            None => piece.to_owned(),
        }
    };
    template.split('{').map(piece).collect()
}
