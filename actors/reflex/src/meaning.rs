//! From a sentence to the one thing that it can mean.

use std::cell::LazyCell;
use std::ops::Range;
use std::sync::Arc;

use crate::index::EntityPositions;
use crate::matcher::Sentence;
use crate::request::Request;
use crate::target::{Found, Rank, Resolver};
use crate::{EntityIndex, Situation};

#[derive(Clone)]
pub(crate) enum Meaning {
    /// To be carried out together.
    Requests(Vec<Request>),
    /// Only one of the request's targets is meant, and the speaker is asked which.
    Which(Request),
    /// They would open several entrances, so the speaker is asked first.
    Unconfirmed(Vec<Request>),
    /// The speaker has said no.
    Cancelled,
}

/// Some of a sentence's words, which may be one command.
#[derive(Clone)]
struct Clause<'a> {
    sentence: &'a Sentence<'a>,
    words: Range<usize>,
    /// The entities in the speaker's room.
    room: Option<&'a EntityPositions>,
    /// It is a command even if the sentence ends in a question mark.
    is_request: bool,
}

/// What one reading of a clause means.
struct Candidate {
    rank: Rank,
    /// `None` if it is unclear.
    meaning: Option<Meaning>,
    is_request: bool,
}

impl Meaning {
    /// Has the speaker asked first, if the requests would open several entrances.
    pub(crate) fn of(requests: Vec<Request>) -> Self {
        let entrances = requests.iter().flat_map(Request::opened_entrances);
        if entrances.map(|entrance| if entrance.is_group { 2 } else { 1 }).sum::<usize>() > 1 {
            Self::Unconfirmed(requests)
        } else {
            Self::Requests(requests)
        }
    }

    /// What "it" stands for afterwards. After "which lights are on?" that is not all that were read.
    fn last_named(&self) -> Option<EntityPositions> {
        match self {
            Self::Requests(requests) => match &requests[..] {
                [only] if only.targets.len() == 1 || (only.intent.acts() && !only.targets.is_empty()) => {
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
    pub(crate) fn meaning_alone(
        self: &Arc<Self>,
        sentence: &Sentence<'_>,
        situation: &Situation<'_>,
    ) -> Option<Meaning> {
        let last_named = LazyCell::new(|| {
            let (exchange, before) = situation.previous()?;
            self.meaning(&exchange.said, &before)?.last_named()
        });
        let clause = Clause {
            sentence,
            words: 0..sentence.words.len(),
            room: situation.area_id.and_then(|area_id| self.areas.get(area_id)),
            is_request: !sentence.text.contains('?'),
        };
        match self.best_candidate(&clause, situation, &|| last_named.clone()).and_then(|best| best.meaning) {
            Some(Meaning::Requests(requests)) => Some(Meaning::of(requests)),
            Some(question) => Some(question),
            None => self.several_commands(&clause, situation, &|| last_named.clone()).map(Meaning::of),
        }
    }

    /// Splits a clause at a conjunction, into a command and one or more after it.
    fn several_commands(
        self: &Arc<Self>,
        clause: &Clause<'_>,
        situation: &Situation<'_>,
        last_named: &dyn Fn() -> Option<EntityPositions>,
    ) -> Option<Vec<Request>> {
        let (sentence, Range { start, end }) = (clause.sentence, clause.words.clone());
        let conjunctions = &self.language.dialogue.as_ref()?.conjunctions;
        let phrases = (start..end)
            .flat_map(|at| sentence.phrases_at(at).map(move |(after, phrase)| (at..after, phrase)));
        let phrases: Vec<_> = phrases.collect();
        // A place that one command names may be meant for the other too, so the speaker's room cannot stand in.
        let names_a_place = phrases.iter().any(|(_, phrase)| self.places.contains_key(*phrase));
        let room = if names_a_place { None } else { clause.room };
        let mut splits = phrases
            .iter()
            .filter(|(at, phrase)| at.start > start && at.end < end && conjunctions.contains(phrase));
        splits.find_map(|(conjunction, _)| {
            let first = Clause { words: start..conjunction.start, room, ..*clause };
            let (first, is_request) = self.one_command(&first, situation, last_named)?;
            let rest = Clause { sentence, words: conjunction.end..end, room, is_request };
            let named_first = || if first.targets.is_empty() { None } else { Some(first.targets.clone()) };
            let mut requests = match self.one_command(&rest, situation, &named_first) {
                Some((second, _)) => vec![second],
                None => self.several_commands(&rest, situation, &named_first)?,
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
        situation: &Situation<'_>,
        last_named: &dyn Fn() -> Option<EntityPositions>,
    ) -> Option<(Request, bool)> {
        let Candidate { meaning, is_request, .. } = self.best_candidate(clause, situation, last_named)?;
        let Meaning::Requests(mut requests) = meaning? else { return None };
        let can_share = |request: &Request| {
            request.intent.acts() && request.values.delay.is_none() && !request.intent.searches_media()
        };
        Some((requests.pop().filter(can_share)?, is_request))
    }

    /// `None` unless all the best readings agree. Of several questions, the first in the language file is taken.
    fn best_candidate(
        self: &Arc<Self>,
        clause: &Clause<'_>,
        situation: &Situation<'_>,
        last_named: &dyn Fn() -> Option<EntityPositions>,
    ) -> Option<Candidate> {
        let mut candidates = self.candidates(clause, situation, last_named)?;
        let best_rank = candidates.iter().map(|candidate| candidate.rank).min()?;
        candidates.retain(|candidate| candidate.rank == best_rank);
        if let Some(question) =
            candidates.iter().position(|one| one.meaning.as_ref().is_some_and(Meaning::is_question))
        {
            return Some(candidates.swap_remove(question));
        }
        let effect = |candidate: &Candidate| match candidate.meaning.as_ref()? {
            Meaning::Requests(requests) => Some((true, requests.first()?.calls(situation.states)?)),
            Meaning::Which(request) => Some((false, request.calls(situation.states)?)),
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
        situation: &Situation<'_>,
        last_named: &dyn Fn() -> Option<EntityPositions>,
    ) -> Option<Vec<Candidate>> {
        let (openings, mut candidates) = (clause.sentence.openings(clause.words.start).ok()?, Vec::new());
        for intent in &self.language.intents {
            let resolver =
                Resolver { index: self, intent, states: situation.states, room: clause.room, last_named };
            for reading in clause.sentence.readings(&intent.pattern, &openings, clause.words.end).ok()? {
                let resolved = if intent.has_targets() {
                    resolver.resolve_all(reading.targets())
                } else if reading.values.delay.is_none() {
                    Some((Rank::Name, Found::Entities(Vec::new())))
                } else {
                    None
                };
                let Some((rank, found)) = resolved else { continue };
                let is_request = clause.is_request || reading.is_request;
                let request = |targets| {
                    let request = Request {
                        index: self.clone(),
                        intent: intent.clone(),
                        targets,
                        values: reading.values,
                    };
                    request.calls(situation.states).and(Some(request))
                };
                let meaning = match found {
                    // "Kitchen lights on?" is a question, not a command.
                    _ if intent.acts() && !is_request => None,
                    Found::Entities(targets) => {
                        request(targets).map(|request| Meaning::Requests(vec![request]))
                    }
                    Found::OneOf(options) => request(options).map(Meaning::Which),
                    Found::Unclear => None,
                };
                candidates.push(Candidate {
                    rank: if intent.is_fallback { Rank::Fallback } else { rank },
                    meaning,
                    is_request,
                });
            }
        }
        Some(candidates)
    }
}
