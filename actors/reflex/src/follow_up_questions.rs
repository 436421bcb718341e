//! The reflex's own questions, "which one?" and "are you sure?", and the answers to them.
//!
//! Nothing is stored between turns. The sentence before is understood again, and an answer counts only
//! if that gives the very question that was asked.

use std::sync::Arc;

use crate::interpret_sentence::Meaning;
use crate::matcher::Sentence;
use crate::reply_templates::{QuestionAndConjunctionWording, fill_template};
use crate::resolved_intent::{ResolvedIntent, SlotValues};
use crate::{Entity, EntityIndex, UtteranceContext, words};

impl EntityIndex {
    pub(crate) fn meaning(self: &Arc<Self>, text: &str, context: &UtteranceContext<'_>) -> Option<Meaning> {
        let sentence = Sentence::new(self, text)?;
        let Some((exchange, earlier_context)) =
            context.previous().filter(|(exchange, _)| exchange.ends_in_a_question())
        else {
            return self.standalone_meaning(&sentence, context);
        };
        // After a model's "what shall I put on the list?", "turn off the lights" is an answer and not a command.
        let (dialogue, pending_meaning) = (
            self.language.questions_and_conjunctions.as_ref()?,
            self.meaning(&exchange.user_text, &earlier_context)?,
        );
        if !pending_meaning.matches_asked_question(dialogue, exchange.reply.trim()) {
            return None;
        }
        let answer =
            if text.contains('?') { None } else { pending_meaning.apply_answer(dialogue, &sentence) };
        answer.or_else(|| self.standalone_meaning(&sentence, context))
    }
}

impl Meaning {
    /// What the speaker must be asked before anything is done.
    pub(crate) fn clarifying_question(&self, dialogue: &QuestionAndConjunctionWording) -> Option<String> {
        match self {
            Self::NeedsChoice(resolved_intent) => {
                Some(dialogue.ask_which(&distinct_names(dialogue, resolved_intent)?))
            }
            Self::NeedsConfirmation(resolved_intents) => {
                let names: Vec<_> = resolved_intents
                    .iter()
                    .flat_map(ResolvedIntent::entrances_it_may_open)
                    .map(|entity| &entity.name)
                    .collect();
                Some(fill_template(
                    &dialogue.confirm_opening_template,
                    &[("things", &resolved_intents.first()?.language().replies.join(&names))],
                ))
            }
            Self::ResolvedIntents(_) | Self::Cancelled => None,
        }
    }

    fn matches_asked_question(&self, dialogue: &QuestionAndConjunctionWording, reply: &str) -> bool {
        match self {
            // Only the tool's result showed that several timers fit, so only the start of the question is known.
            Self::ResolvedIntents(resolved_intents) => {
                matches!(&resolved_intents[..], [only] if only.intent.timer_action.is_some())
                    && dialogue
                        .which_one_template
                        .split_once('{')
                        .is_some_and(|(start, _)| reply.starts_with(start))
            }
            _ => self.clarifying_question(dialogue).as_deref() == Some(reply),
        }
    }

    fn apply_answer(self, dialogue: &QuestionAndConjunctionWording, answer: &Sentence<'_>) -> Option<Self> {
        let phrase = words::join(&answer.words);
        match self {
            _ if dialogue.no_answers.contains(&phrase) => Some(Self::Cancelled),
            Self::NeedsConfirmation(resolved_intents) if dialogue.yes_answers.contains(&phrase) => {
                Some(Self::ResolvedIntents(resolved_intents))
            }
            Self::NeedsChoice(resolved_intent) if dialogue.all_answers.contains(&phrase) => {
                Some(Self::confirm_if_needed(vec![resolved_intent]))
            }
            Self::NeedsChoice(resolved_intent) => {
                let targets = vec![chosen_entity(dialogue, &resolved_intent, answer)?];
                Some(Self::confirm_if_needed(vec![ResolvedIntent { targets, ..resolved_intent }]))
            }
            Self::ResolvedIntents(mut resolved_intents) => {
                Some(Self::ResolvedIntents(vec![with_chosen_timer(
                    dialogue,
                    resolved_intents.pop()?,
                    answer,
                )?]))
            }
            Self::NeedsConfirmation(_) | Self::Cancelled => None,
        }
    }
}

/// The options' names, with the area where two are alike. `None` if they still cannot be told apart.
fn distinct_names(
    dialogue: &QuestionAndConjunctionWording,
    resolved_intent: &ResolvedIntent,
) -> Option<Vec<String>> {
    let distinct_name = |entity: &Entity| {
        let is_shared = resolved_intent.entities().filter(|other| other.name == entity.name).count() > 1;
        match entity.area_names.first() {
            Some(area) if is_shared => {
                fill_template(&dialogue.name_in_area_template, &[("name", &entity.name), ("area", area)])
            }
            _ => entity.name.clone(),
        }
    };
    let names: Vec<_> = resolved_intent.entities().map(distinct_name).collect();
    let has_duplicates = (1..names.len()).any(|position| names[..position].contains(&names[position]));
    if has_duplicates { None } else { Some(names) }
}

/// The option that the answer names by its rank, or the only one whose names and area hold all of its words.
fn chosen_entity(
    dialogue: &QuestionAndConjunctionWording,
    resolved_intent: &ResolvedIntent,
    answer: &Sentence<'_>,
) -> Option<usize> {
    let words: Vec<_> =
        answer.words.iter().map(|word| &*word.text).filter(|word| !dialogue.fillers.contains(word)).collect();
    let names_of = |&position: &usize| {
        let entity = &resolved_intent.index.entities[position];
        let names = [&entity.name]
            .into_iter()
            .chain(&entity.aliases)
            .chain(&entity.area_names)
            .chain(&entity.floor_names);
        names.map(|name| resolved_intent.language().normalise(name)).collect::<Vec<_>>()
    };
    let is_whole_name = |position: &usize| names_of(position).first() == Some(&words.join(" "));
    let holds_every_word = |position: &usize| {
        let names = names_of(position).join(" ");
        words.iter().all(|word| names.split(' ').any(|own| own == *word))
    };
    let sole_target_where = |fits: &dyn Fn(&usize) -> bool| match resolved_intent
        .targets
        .iter()
        .copied()
        .filter(fits)
        .collect::<Vec<_>>()[..]
    {
        [only] => Some(only),
        _ => None,
    };
    let by_ordinal = || {
        resolved_intent.targets.get(dialogue.ordinals.iter().position(|ordinal| words == [ordinal])?).copied()
    };
    sole_target_where(&is_whole_name).or_else(|| sole_target_where(&holds_every_word)).or_else(by_ordinal)
}

fn with_chosen_timer(
    dialogue: &QuestionAndConjunctionWording,
    resolved_intent: ResolvedIntent,
    answer: &Sentence<'_>,
) -> Option<ResolvedIntent> {
    let is_filler = |word: &words::Word| dialogue.fillers.contains(&word.text);
    let first = answer.words.iter().position(|word| !is_filler(word))?;
    let words = &answer.words[first..=answer.words.iter().rposition(|word| !is_filler(word))?];
    let values = match resolved_intent.language().parse_duration(&words::join(words)) {
        Some(length) => SlotValues { existing_timer_length: Some(length), ..resolved_intent.values.clone() },
        None => SlotValues {
            value: Some(answer.parse_timer_name(words)?.into()),
            ..resolved_intent.values.clone()
        },
    };
    Some(ResolvedIntent { values, ..resolved_intent })
}
