//! From a sentence to the one thing that it can mean.

use std::cell::LazyCell;
use std::ops::Range;
use std::sync::Arc;

use crate::index::EntityPositions;
use crate::matcher::Sentence;
use crate::resolved_intent::ResolvedIntent;
use crate::target::{MatchRank, ResolvedTargets, TargetResolver};
use crate::{EntityIndex, UtteranceContext};

#[derive(Clone)]
pub(crate) enum Meaning {
    /// To be carried out together.
    Requests(Vec<ResolvedIntent>),
    /// Only one of the request's targets is meant, and the speaker is asked which.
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
    words: Range<usize>,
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
    is_command: bool,
}

impl Meaning {
    /// Gives `NeedsConfirmation` if the requests would open several entrances.
    pub(crate) fn confirm_if_needed(requests: Vec<ResolvedIntent>) -> Self {
        let entrances = requests.iter().flat_map(ResolvedIntent::opened_entrances);
        if entrances.map(|entrance| if entrance.is_group { 2 } else { 1 }).sum::<usize>() > 1 {
            Self::NeedsConfirmation(requests)
        } else {
            Self::Requests(requests)
        }
    }

    /// What "it" stands for afterwards. After "which lights are on?" that is not all that were read.
    fn pronoun_targets(&self) -> Option<EntityPositions> {
        match self {
            Self::Requests(requests) => match &requests[..] {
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
        matches!(self, Self::Requests(requests) if requests.iter().all(|request| request.intent.is_question()))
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
            let (exchange, before) = context.previous()?;
            self.meaning(&exchange.user_text, &before)?.pronoun_targets()
        });
        let clause = Clause {
            sentence,
            words: 0..sentence.words.len(),
            speaker_area_entities: context.area_id.and_then(|area_id| self.areas.get(area_id)),
            is_command: !sentence.text.contains('?'),
        };
        match self.best_candidate(&clause, context, &|| pronoun_targets.clone()).and_then(|best| best.meaning)
        {
            Some(Meaning::Requests(requests)) => Some(Meaning::confirm_if_needed(requests)),
            Some(question) => Some(question),
            None => self
                .several_commands(&clause, context, &|| pronoun_targets.clone())
                .map(Meaning::confirm_if_needed),
        }
    }

    /// Splits a clause at a conjunction, into a command and one or more after it.
    fn several_commands(
        self: &Arc<Self>,
        clause: &Clause<'_>,
        context: &UtteranceContext<'_>,
        pronoun_targets: &dyn Fn() -> Option<EntityPositions>,
    ) -> Option<Vec<ResolvedIntent>> {
        let (sentence, Range { start, end }) = (clause.sentence, clause.words.clone());
        let conjunctions = &self.language.dialogue.as_ref()?.conjunctions;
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
            let first = Clause { words: start..conjunction.start, speaker_area_entities, ..*clause };
            let (first, is_command) = self.one_command(&first, context, pronoun_targets)?;
            let rest = Clause { sentence, words: conjunction.end..end, speaker_area_entities, is_command };
            let named_first = || if first.targets.is_empty() { None } else { Some(first.targets.clone()) };
            let mut requests = match self.one_command(&rest, context, &named_first) {
                Some((second, _)) => vec![second],
                None => self.several_commands(&rest, context, &named_first)?,
            };
            requests.insert(0, first);
            Some(requests)
        })
    }

    /// A command that can share a sentence, and whether it is worded as a request. One with a delay cannot,
    /// since the delay may be meant for both.
    fn one_command(
        self: &Arc<Self>,
        clause: &Clause<'_>,
        context: &UtteranceContext<'_>,
        pronoun_targets: &dyn Fn() -> Option<EntityPositions>,
    ) -> Option<(ResolvedIntent, bool)> {
        let Candidate { meaning, is_command, .. } = self.best_candidate(clause, context, pronoun_targets)?;
        let Meaning::Requests(mut requests) = meaning? else { return None };
        let can_share = |request: &ResolvedIntent| {
            request.intent.has_side_effects()
                && request.values.delay.is_none()
                && !request.intent.searches_media()
        };
        Some((requests.pop().filter(can_share)?, is_command))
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
        if let Some(question) =
            candidates.iter().position(|one| one.meaning.as_ref().is_some_and(Meaning::is_question))
        {
            return Some(candidates.swap_remove(question));
        }
        let effect = |candidate: &Candidate| match candidate.meaning.as_ref()? {
            Meaning::Requests(requests) => Some((true, requests.first()?.calls(context.states)?)),
            Meaning::NeedsChoice(request) => Some((false, request.calls(context.states)?)),
            _ => None,
        };
        let first = effect(candidates.first()?)?;
        if candidates[1..].iter().all(|other| effect(other).as_ref() == Some(&first)) {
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
            (clause.sentence.prefix_matches(clause.words.start).ok()?, Vec::new());
        for intent in &self.language.intents {
            let resolver = TargetResolver {
                index: self,
                intent,
                states: context.states,
                speaker_area_entities: clause.speaker_area_entities,
                pronoun_targets,
            };
            for pattern_match in
                clause.sentence.pattern_matches(&intent.pattern, &prefix_matches, clause.words.end).ok()?
            {
                let resolved = if intent.has_targets() {
                    resolver.resolve_all(pattern_match.targets())
                } else if pattern_match.values.delay.is_none() {
                    Some((MatchRank::Name, ResolvedTargets::Entities(Vec::new())))
                } else {
                    None
                };
                let Some((rank, found)) = resolved else { continue };
                let is_command = clause.is_command || pattern_match.is_command;
                let request = |targets| {
                    let request = ResolvedIntent {
                        index: self.clone(),
                        intent: intent.clone(),
                        targets,
                        values: pattern_match.values,
                    };
                    request.calls(context.states).and(Some(request))
                };
                let meaning = match found {
                    // "Kitchen lights on?" is a question, not a command.
                    _ if intent.has_side_effects() && !is_command => None,
                    ResolvedTargets::Entities(targets) => {
                        request(targets).map(|request| Meaning::Requests(vec![request]))
                    }
                    ResolvedTargets::OneOf(options) => request(options).map(Meaning::NeedsChoice),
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
