//! The reflex's own questions, "which one?" and "are you sure?", and the answers to them.
//!
//! Nothing is stored between turns. The sentence before is understood again, and an answer counts only
//! if that gives the very question that was asked.

use std::sync::Arc;

use crate::matcher::Sentence;
use crate::meaning::Meaning;
use crate::reply_templates::{DialogueWording, fill_template};
use crate::resolved_intent::{ResolvedIntent, SlotValues};
use crate::{Entity, EntityIndex, UtteranceContext, words};

impl EntityIndex {
    pub(crate) fn meaning(self: &Arc<Self>, text: &str, context: &UtteranceContext<'_>) -> Option<Meaning> {
        let sentence = Sentence::new(self, text)?;
        let Some((exchange, before)) =
            context.previous().filter(|(exchange, _)| exchange.ends_in_a_question())
        else {
            return self.standalone_meaning(&sentence, context);
        };
        // After a model's "what shall I put on the list?", "turn off the lights" is an answer and not a command.
        let (dialogue, pending) =
            (self.language.dialogue.as_ref()?, self.meaning(&exchange.user_text, &before)?);
        if !pending.matches_asked_question(dialogue, exchange.reply.trim()) {
            return None;
        }
        let answer = if text.contains('?') { None } else { pending.apply_answer(dialogue, &sentence) };
        answer.or_else(|| self.standalone_meaning(&sentence, context))
    }
}

impl Meaning {
    /// What the speaker must be asked before anything is done.
    pub(crate) fn clarifying_question(&self, dialogue: &DialogueWording) -> Option<String> {
        match self {
            Self::NeedsChoice(request) => Some(dialogue.ask_which(&distinct_names(dialogue, request)?)),
            Self::NeedsConfirmation(requests) => {
                let names: Vec<_> = requests
                    .iter()
                    .flat_map(ResolvedIntent::opened_entrances)
                    .map(|entity| &entity.name)
                    .collect();
                Some(fill_template(
                    &dialogue.confirm,
                    &[("things", &requests.first()?.language().replies.join(&names))],
                ))
            }
            Self::Requests(_) | Self::Cancelled => None,
        }
    }

    fn matches_asked_question(&self, dialogue: &DialogueWording, reply: &str) -> bool {
        match self {
            // Only the tool's result showed that several timers fit, so only the start of the question is known.
            Self::Requests(requests) => {
                matches!(&requests[..], [only] if only.intent.timer.is_some())
                    && dialogue.which.split_once('{').is_some_and(|(start, _)| reply.starts_with(start))
            }
            _ => self.clarifying_question(dialogue).as_deref() == Some(reply),
        }
    }

    fn apply_answer(self, dialogue: &DialogueWording, answer: &Sentence<'_>) -> Option<Self> {
        let phrase = words::join(&answer.words);
        match self {
            _ if dialogue.no_answers.contains(&phrase) => Some(Self::Cancelled),
            Self::NeedsConfirmation(requests) if dialogue.yes_answers.contains(&phrase) => {
                Some(Self::Requests(requests))
            }
            Self::NeedsChoice(request) if dialogue.all_answers.contains(&phrase) => {
                Some(Self::confirm_if_needed(vec![request]))
            }
            Self::NeedsChoice(request) => {
                let targets = vec![chosen_entity(dialogue, &request, answer)?];
                Some(Self::confirm_if_needed(vec![ResolvedIntent { targets, ..request }]))
            }
            Self::Requests(mut requests) => {
                Some(Self::Requests(vec![with_chosen_timer(dialogue, requests.pop()?, answer)?]))
            }
            Self::NeedsConfirmation(_) | Self::Cancelled => None,
        }
    }
}

/// The options' names, with the area where two are alike. `None` if they still cannot be told apart.
fn distinct_names(dialogue: &DialogueWording, request: &ResolvedIntent) -> Option<Vec<String>> {
    let name = |entity: &Entity| {
        let is_shared = request.entities().filter(|other| other.name == entity.name).count() > 1;
        match entity.area.first() {
            Some(area) if is_shared => {
                fill_template(&dialogue.in_area, &[("name", &entity.name), ("area", area)])
            }
            _ => entity.name.clone(),
        }
    };
    let names: Vec<_> = request.entities().map(name).collect();
    let has_duplicates = (1..names.len()).any(|position| names[..position].contains(&names[position]));
    if has_duplicates { None } else { Some(names) }
}

/// The option that the answer names by its rank, or the only one whose names and area hold all of its words.
fn chosen_entity(
    dialogue: &DialogueWording,
    request: &ResolvedIntent,
    answer: &Sentence<'_>,
) -> Option<usize> {
    let words: Vec<_> =
        answer.words.iter().map(|word| &*word.text).filter(|word| !dialogue.fillers.contains(word)).collect();
    let names_of = |&position: &usize| {
        let entity = &request.index.entities[position];
        let names =
            [&entity.name].into_iter().chain(&entity.aliases).chain(&entity.area).chain(&entity.floor);
        names.map(|name| request.language().normalise(name)).collect::<Vec<_>>()
    };
    let is_whole_name = |position: &usize| names_of(position).first() == Some(&words.join(" "));
    let holds_every_word = |position: &usize| {
        let names = names_of(position).join(" ");
        words.iter().all(|word| names.split(' ').any(|own| own == *word))
    };
    let only = |fits: &dyn Fn(&usize) -> bool| match request
        .targets
        .iter()
        .copied()
        .filter(fits)
        .collect::<Vec<_>>()[..]
    {
        [only] => Some(only),
        _ => None,
    };
    let by_ordinal =
        || request.targets.get(dialogue.ordinals.iter().position(|ordinal| words == [ordinal])?).copied();
    only(&is_whole_name).or_else(|| only(&holds_every_word)).or_else(by_ordinal)
}

fn with_chosen_timer(
    dialogue: &DialogueWording,
    request: ResolvedIntent,
    answer: &Sentence<'_>,
) -> Option<ResolvedIntent> {
    let is_filler = |word: &words::Word| dialogue.fillers.contains(&word.text);
    let first = answer.words.iter().position(|word| !is_filler(word))?;
    let words = &answer.words[first..=answer.words.iter().rposition(|word| !is_filler(word))?];
    let values = match request.language().parse_duration(&words::join(words)) {
        Some(length) => SlotValues { length: Some(length), ..request.values.clone() },
        None => SlotValues { value: Some(answer.parse_timer_name(words)?.into()), ..request.values.clone() },
    };
    Some(ResolvedIntent { values, ..request })
}
