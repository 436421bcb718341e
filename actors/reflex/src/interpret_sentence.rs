//! From a sentence to the one thing that it can mean.

use std::cell::LazyCell;
use std::ops::Range;
use std::sync::Arc;

use crate::entity_index::EntityPositions;
use crate::matcher::Sentence;
use crate::resolved_intent::ResolvedIntent;
use crate::target::{MatchRank, ResolvedTargets, TargetResolver};
use crate::{EntityIndex, UtteranceContext};

#[derive(Clone)]
pub(crate) enum Meaning {
    /// To be carried out together.
    ResolvedIntents(Vec<ResolvedIntent>),
    /// Only one of the intent's targets is meant, and the speaker is asked which.
    NeedsChoice(ResolvedIntent),
    /// They would open several entrances, so the speaker is asked first.
    NeedsConfirmation(Vec<ResolvedIntent>),
    /// The speaker has said no.
    Cancelled,
}

/// Some of a sentence's words, which may be one command.
#[derive(Clone)]
struct Clause<'a> {
    sentence: &'a Sentence<'a>,
    word_range: Range<usize>,
    /// The entities in the speaker's room.
    speaker_area_entities: Option<&'a EntityPositions>,
    /// It is a command even if the sentence ends in a question mark.
    is_command: bool,
}

/// What one reading of a clause means.
struct Candidate {
    rank: MatchRank,
    /// `None` if it is unclear.
    meaning: Option<Meaning>,
    /// It is worded as a command: it has no question mark, or only a polite one.
    is_command: bool,
}

impl Meaning {
    /// Gives `NeedsConfirmation` if the intents would open several entrances.
    pub(crate) fn confirm_if_needed(resolved_intents: Vec<ResolvedIntent>) -> Self {
        let entrances = resolved_intents.iter().flat_map(ResolvedIntent::entrances_it_may_open);
        if entrances.map(|entrance| if entrance.is_group { 2 } else { 1 }).sum::<usize>() > 1 {
            Self::NeedsConfirmation(resolved_intents)
        } else {
            Self::ResolvedIntents(resolved_intents)
        }
    }

    /// What "it" stands for afterwards. After "which lights are on?" that is not all that were read.
    fn pronoun_targets(&self) -> Option<EntityPositions> {
        match self {
            Self::ResolvedIntents(resolved_intents) => match &resolved_intents[..] {
                [only]
                    if only.targets.len() == 1
                        || (only.intent.has_side_effects() && !only.targets.is_empty()) =>
                {
                    Some(only.targets.clone())
                }
                _ => None,
            },
            _ => None,
        }
    }

    fn is_question(&self) -> bool {
        matches!(self, Self::ResolvedIntents(resolved_intents) if resolved_intents.iter().all(|resolved_intent| resolved_intent.intent.is_question()))
    }
}

impl EntityIndex {
    /// The meaning of a sentence that is not the answer to a question.
    pub(crate) fn standalone_meaning(
        self: &Arc<Self>,
        sentence: &Sentence<'_>,
        context: &UtteranceContext<'_>,
    ) -> Option<Meaning> {
        let pronoun_targets = LazyCell::new(|| {
            let (exchange, earlier_context) = context.previous()?;
            self.meaning(&exchange.user_text, &earlier_context)?.pronoun_targets()
        });
        let clause = Clause {
            sentence,
            word_range: 0..sentence.words.len(),
            speaker_area_entities: context.area_id.and_then(|area_id| self.entities_by_area_id.get(area_id)),
            is_command: !sentence.text.contains('?'),
        };
        match self.best_candidate(&clause, context, &|| pronoun_targets.clone()).and_then(|best| best.meaning)
        {
            Some(Meaning::ResolvedIntents(resolved_intents)) => {
                Some(Meaning::confirm_if_needed(resolved_intents))
            }
            Some(other_meaning) => Some(other_meaning),
            None => self
                .split_into_commands(&clause, context, &|| pronoun_targets.clone())
                .map(Meaning::confirm_if_needed),
        }
    }

    /// Splits a clause at a conjunction, into a command and one or more after it.
    fn split_into_commands(
        self: &Arc<Self>,
        clause: &Clause<'_>,
        context: &UtteranceContext<'_>,
        pronoun_targets: &dyn Fn() -> Option<EntityPositions>,
    ) -> Option<Vec<ResolvedIntent>> {
        let (sentence, Range { start, end }) = (clause.sentence, clause.word_range.clone());
        let conjunctions = &self.language.questions_and_conjunctions.as_ref()?.conjunctions;
        let phrases = (start..end)
            .flat_map(|at| sentence.phrases_at(at).map(move |(after, phrase)| (at..after, phrase)));
        let phrases: Vec<_> = phrases.collect();
        // A place that one command names may be meant for the other too, so the speaker's room cannot stand in.
        let names_a_place = phrases.iter().any(|(_, phrase)| self.places.contains_key(*phrase));
        let speaker_area_entities = if names_a_place { None } else { clause.speaker_area_entities };
        let mut splits = phrases
            .iter()
            .filter(|(at, phrase)| at.start > start && at.end < end && conjunctions.contains(phrase));
        splits.find_map(|(conjunction, _)| {
            let first = Clause { word_range: start..conjunction.start, speaker_area_entities, ..*clause };
            let (first, is_command) = self.combinable_command(&first, context, pronoun_targets)?;
            let rest =
                Clause { sentence, word_range: conjunction.end..end, speaker_area_entities, is_command };
            let first_command_targets =
                || if first.targets.is_empty() { None } else { Some(first.targets.clone()) };
            let mut resolved_intents = match self.combinable_command(&rest, context, &first_command_targets) {
                Some((second, _)) => vec![second],
                None => self.split_into_commands(&rest, context, &first_command_targets)?,
            };
            resolved_intents.insert(0, first);
            Some(resolved_intents)
        })
    }

    /// A command that can share a sentence, and whether it is worded as a command. One with a delay cannot,
    /// since the delay may be meant for both.
    fn combinable_command(
        self: &Arc<Self>,
        clause: &Clause<'_>,
        context: &UtteranceContext<'_>,
        pronoun_targets: &dyn Fn() -> Option<EntityPositions>,
    ) -> Option<(ResolvedIntent, bool)> {
        let Candidate { meaning, is_command, .. } = self.best_candidate(clause, context, pronoun_targets)?;
        let Meaning::ResolvedIntents(mut resolved_intents) = meaning? else { return None };
        let is_combinable = |resolved_intent: &ResolvedIntent| {
            resolved_intent.intent.has_side_effects()
                && resolved_intent.values.delay.is_none()
                && !resolved_intent.intent.searches_media()
        };
        Some((resolved_intents.pop().filter(is_combinable)?, is_command))
    }

    /// `None` unless all the best readings agree. Of several questions, the first in the language file is taken.
    fn best_candidate(
        self: &Arc<Self>,
        clause: &Clause<'_>,
        context: &UtteranceContext<'_>,
        pronoun_targets: &dyn Fn() -> Option<EntityPositions>,
    ) -> Option<Candidate> {
        let mut candidates = self.candidates(clause, context, pronoun_targets)?;
        let best_rank = candidates.iter().map(|candidate| candidate.rank).min()?;
        candidates.retain(|candidate| candidate.rank == best_rank);
        if let Some(question_index) =
            candidates.iter().position(|one| one.meaning.as_ref().is_some_and(Meaning::is_question))
        {
            return Some(candidates.swap_remove(question_index));
        }
        let calls_to_compare = |candidate: &Candidate| {
            let (needs_choice, resolved_intent) = match candidate.meaning.as_ref()? {
                Meaning::ResolvedIntents(resolved_intents) => (false, resolved_intents.first()?),
                Meaning::NeedsChoice(resolved_intent) => (true, resolved_intent),
                _ => return None,
            };
            Some((needs_choice, resolved_intent.calls(context.states)?))
        };
        let first = calls_to_compare(candidates.first()?)?;
        if candidates[1..].iter().all(|other| calls_to_compare(other).as_ref() == Some(&first)) {
            Some(candidates.swap_remove(0))
        } else {
            None
        }
    }

    /// `None` if there are too many.
    fn candidates(
        self: &Arc<Self>,
        clause: &Clause<'_>,
        context: &UtteranceContext<'_>,
        pronoun_targets: &dyn Fn() -> Option<EntityPositions>,
    ) -> Option<Vec<Candidate>> {
        let (prefix_matches, mut candidates) =
            (clause.sentence.prefix_matches(clause.word_range.start).ok()?, Vec::new());
        for intent in &self.language.intents {
            let resolver = TargetResolver {
                index: self,
                intent,
                states: context.states,
                speaker_area_entities: clause.speaker_area_entities,
                pronoun_targets,
            };
            for pattern_match in clause
                .sentence
                .pattern_matches(&intent.pattern, &prefix_matches, clause.word_range.end)
                .ok()?
            {
                let resolved = if intent.has_targets() {
                    resolver.resolve_all(pattern_match.targets())
                } else if pattern_match.values.delay.is_none() {
                    Some((MatchRank::ExactName, ResolvedTargets::Entities(Vec::new())))
                } else {
                    None
                };
                let Some((rank, resolved_targets)) = resolved else { continue };
                let is_command = clause.is_command || pattern_match.is_polite_command;
                let resolved_intent = |targets| {
                    let resolved_intent = ResolvedIntent {
                        index: self.clone(),
                        intent: intent.clone(),
                        targets,
                        values: pattern_match.values,
                    };
                    resolved_intent.calls(context.states).and(Some(resolved_intent))
                };
                let meaning = match resolved_targets {
                    // "Kitchen lights on?" is a question, not a command.
                    _ if intent.has_side_effects() && !is_command => None,
                    ResolvedTargets::Entities(targets) => resolved_intent(targets)
                        .map(|resolved_intent| Meaning::ResolvedIntents(vec![resolved_intent])),
                    ResolvedTargets::OneOf(options) => resolved_intent(options).map(Meaning::NeedsChoice),
                    ResolvedTargets::Unclear => None,
                };
                candidates.push(Candidate {
                    rank: if intent.is_fallback { MatchRank::Fallback } else { rank },
                    meaning,
                    is_command,
                });
            }
        }
        Some(candidates)
    }
}
