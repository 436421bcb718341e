//! From the words that name a target to the entities that they mean.

use crate::entity_index::{EntityPositions, KindMembers};
use crate::intent::{DefaultTarget, Intent};
use crate::names::NameMatches;
use crate::{EntityIndex, StateLookup};

/// A person is asked to choose between this many entities at most.
const MAX_OPTIONS: usize = 4;

#[derive(Clone, Copy, Default)]
pub(crate) struct Target<'a> {
    pub(crate) name: Option<&'a NameMatches>,
    /// The name is also a common noun, or a place.
    pub(crate) name_is_common_noun: bool,
    pub(crate) name_is_place: bool,
    pub(crate) place: Option<&'a EntityPositions>,
    pub(crate) kind: Option<&'a KindMembers>,
    pub(crate) is_plural: bool,
    pub(crate) says_all: bool,
    /// "In here"
    pub(crate) is_in_speaker_area: bool,
    /// "It" or "them"
    pub(crate) is_pronoun: bool,
}

/// How directly the words point at their entities. Only the most direct readings of a sentence count.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum MatchRank {
    ExactName,
    Kind,
    LooseName,
    PartialName,
    /// The rank of every reading of an intent that has `is_fallback`.
    Fallback,
}

/// What a target's words turned out to mean.
pub(crate) enum ResolvedTargets {
    Entities(EntityPositions),
    /// One of these few.
    OneOf(EntityPositions),
    Unclear,
}

pub(crate) struct TargetResolver<'a, 's> {
    pub(crate) index: &'a EntityIndex,
    pub(crate) intent: &'a Intent,
    pub(crate) states: StateLookup<'s>,
    /// The entities in the speaker's room.
    pub(crate) speaker_area_entities: Option<&'a EntityPositions>,
    /// What "it" stands for.
    pub(crate) pronoun_targets: &'a dyn Fn() -> Option<EntityPositions>,
}

/// The entities that fit a target, and whether all of them are meant.
struct Candidates {
    rank: MatchRank,
    entities: EntityPositions,
    is_unambiguous: bool,
}

impl TargetResolver<'_, '_> {
    /// `None` if any target matches nothing that the intent applies to.
    pub(crate) fn resolve_all(&self, mut targets: Vec<Target<'_>>) -> Option<(MatchRank, ResolvedTargets)> {
        if let [only] = &targets[..] {
            return self.resolve_single(only);
        }
        // "The kitchen and bedroom lights" is the lights of both, even if a speaker is named Kitchen.
        if targets.iter().any(|target| target.name_is_place && target.kind.is_none()) {
            return None;
        }
        if let [earlier @ .., last] = &mut targets[..] {
            for target in earlier
                .iter_mut()
                .filter(|target| target.name.is_none() && target.kind.is_none() && !target.is_pronoun)
            {
                *target = Target { place: target.place, ..*last };
            }
        }
        // In "the bedroom lamp and fan", the place may or may not be the fan's too.
        let may_share_place = |target: &Target<'_>| {
            target.place.is_none()
                && !target.says_all
                && (target.name.is_none() || target.name_is_common_noun)
        };
        let is_noun_only = |target: &Target<'_>| may_share_place(target) && target.name.is_none();
        let mut is_unambiguous = !targets.iter().any(may_share_place);
        // "The lights and the fan" are both in the speaker's room.
        if self.speaker_area_entities.is_some() && targets.iter().all(is_noun_only) {
            targets.iter_mut().for_each(|target| target.is_in_speaker_area = true);
            is_unambiguous = true;
        }
        let (mut worst_rank, mut all_entities) = (MatchRank::ExactName, EntityPositions::new());
        for target in &targets {
            let candidates = self.candidates(target)?;
            worst_rank = worst_rank.max(candidates.rank);
            is_unambiguous &= candidates.is_unambiguous;
            all_entities.extend(candidates.entities);
        }
        all_entities.sort_unstable();
        all_entities.dedup();
        Some((
            worst_rank,
            if is_unambiguous { ResolvedTargets::Entities(all_entities) } else { ResolvedTargets::Unclear },
        ))
    }

    /// The speaker's room stands in for a missing place, if the target is ambiguous without one.
    fn resolve_single(&self, target: &Target<'_>) -> Option<(MatchRank, ResolvedTargets)> {
        let mut found = self.candidates(target)?;
        let has_scope =
            target.place.is_some() || target.is_in_speaker_area || target.says_all || target.is_pronoun;
        let should_try_speaker_area =
            !found.is_unambiguous || (self.intent.prefers_speaker_area && target.name.is_none());
        if should_try_speaker_area
            && !has_scope
            && let Some(in_speaker_area) = self.candidates(&Target { is_in_speaker_area: true, ..*target })
            // The room's candidates are used only if they match at the same rank.
            && (in_speaker_area.rank == found.rank || target.name_is_common_noun)
        {
            found = Candidates { rank: found.rank, ..in_speaker_area };
        }
        let Candidates { rank, entities, is_unambiguous } = found;
        let is_few_enough_to_list =
            (2..=MAX_OPTIONS).contains(&entities.len()) && !self.name_may_mean_area(target);
        Some(if is_unambiguous || (is_few_enough_to_list && self.intent.is_question()) {
            (rank, ResolvedTargets::Entities(entities))
        } else if is_few_enough_to_list && (!target.is_plural || rank == MatchRank::ExactName) {
            (rank, ResolvedTargets::OneOf(entities))
        } else {
            (rank, ResolvedTargets::Unclear)
        })
    }

    fn candidates(&self, target: &Target<'_>) -> Option<Candidates> {
        let target = &Target {
            place: if target.is_in_speaker_area { Some(self.speaker_area_entities?) } else { target.place },
            ..*target
        };
        let candidates = match (target.name, target.kind) {
            _ if target.is_pronoun => self.by_pronoun(target)?,
            (Some(name), _) => self.by_name(target, name),
            (None, Some(kind)) if kind.needs_name => return None,
            (None, Some(kind)) => self.by_kind(target, kind),
            (None, None) => self.by_default_target(target)?,
        };
        if candidates.entities.is_empty() { None } else { Some(candidates) }
    }

    fn by_pronoun(&self, target: &Target<'_>) -> Option<Candidates> {
        let entities = (self.pronoun_targets)()?;
        let all_fit = self.filter_for_target(target, &entities).len() == entities.len();
        if all_fit {
            Some(Candidates { rank: MatchRank::ExactName, entities, is_unambiguous: true })
        } else {
            None
        }
    }

    /// "Turn off the kitchen" is not about a speaker named Kitchen.
    fn name_may_mean_area(&self, target: &Target<'_>) -> bool {
        target.name_is_place && target.kind.is_none() && self.intent.services.contains_key("light")
    }

    fn by_name(&self, target: &Target<'_>, name: &NameMatches) -> Candidates {
        let exact = self.filter_for_target(target, &name.exact_matches);
        if !exact.is_empty() {
            // "The lights" is not about one of them that happens to be named Lights.
            // Nor is "all the office lights" about the one named Office Lights.
            let rank = match (target.kind, target.name_is_common_noun) {
                _ if target.says_all => MatchRank::LooseName,
                (Some(_), _) => MatchRank::LooseName,
                (None, true) if target.place.is_none() => MatchRank::Kind,
                _ => MatchRank::ExactName,
            };
            return Candidates {
                rank,
                is_unambiguous: self.name_refers_to_all(target, &exact),
                entities: exact,
            };
        }
        let loose = if target.name_is_common_noun {
            EntityPositions::new()
        } else {
            self.filter_for_target(target, &name.loose_matches)
        };
        if loose.is_empty() {
            return self.by_part_of_name(target, name);
        }
        let alternatives = name.suffix_matches.iter().chain(&name.exact_matches).chain(&name.loose_matches);
        let mut alternatives = alternatives.filter(|&&position| is_in_place_and_kind(target, position));
        // With no place given, even an entity that does not support the intent may be the one that was meant,
        // unless it is a sensor, which takes no command.
        let is_alternative = |&position: &usize| {
            let is_sensor = self.index.entities[position].domain().ends_with("sensor");
            !loose.contains(&position)
                && (self.intent_applies_to(position)
                    || (target.place.is_none() && !is_sensor && !self.intent.is_question()))
        };
        let is_unambiguous = self.name_refers_to_all(target, &loose) && !alternatives.any(is_alternative);
        Candidates { rank: MatchRank::LooseName, entities: loose, is_unambiguous }
    }

    fn by_part_of_name(&self, target: &Target<'_>, name: &NameMatches) -> Candidates {
        let names_another_thing =
            target.name_is_common_noun || !name.exact_matches.is_empty() || !name.loose_matches.is_empty();
        let is_kind_known = target.kind.is_some()
            || (self.intent.implies_kind() && (!names_another_thing || self.intent.is_question()));
        let entities =
            if is_kind_known { self.filter_for_target(target, &name.partial_matches) } else { Vec::new() };
        Candidates {
            rank: MatchRank::PartialName,
            is_unambiguous: self.name_refers_to_all(target, &entities),
            entities,
        }
    }

    /// Whether a name means all of these: there is one, or it is a plural such as "the bedside lamps".
    fn name_refers_to_all(&self, target: &Target<'_>, entities: &[usize]) -> bool {
        let area = |&position: &usize| &self.index.entities[position].area_names;
        let share_an_area =
            entities.windows(2).all(|pair| !area(&pair[0]).is_empty() && area(&pair[0]) == area(&pair[1]));
        let refers_to_several =
            target.says_all || (target.is_plural && (share_an_area || target.place.is_some()));
        (entities.len() == 1 || refers_to_several) && !self.name_may_mean_area(target)
    }

    fn by_kind(&self, target: &Target<'_>, kind: &KindMembers) -> Candidates {
        let entities =
            self.prefer_non_groups(self.filter_for_target(target, target.place.unwrap_or(&kind.members)));
        if entities.is_empty()
            && !kind.may_match_other_things
            && (target.place.is_some() || kind.members.is_empty())
        {
            // "The fan" is a switch named Extractor Fan, where there is no other.
            let entities = self.filter_for_target(&Target { kind: None, ..*target }, &kind.named_by_noun);
            return Candidates { rank: MatchRank::LooseName, is_unambiguous: entities.len() == 1, entities };
        }
        let plural_is_all = self.intent.plural_means_all;
        let is_named_by_noun =
            entities.iter().any(|&position| passes_member_filter(Some(&kind.named_by_noun), position));
        let count_fits_plurality =
            entities.len() == 1 || (target.is_plural && (target.place.is_some() || plural_is_all));
        let is_alternative = |&position: &usize| {
            passes_member_filter(target.place, position)
                && !passes_member_filter(Some(&kind.members), position)
                && self.intent_applies_to(position)
        };
        let has_alternative =
            kind.named_by_noun.iter().any(is_alternative) && !(target.is_plural && is_named_by_noun);
        // "Unlock the door" is not about a padlock, nor about the one door of several that has a lock.
        let is_guess = kind.may_match_other_things
            && !plural_is_all
            && (!is_named_by_noun || (target.place.is_none() && kind.members.len() > entities.len()));
        let is_unambiguous = target.says_all || (count_fits_plurality && !has_alternative && !is_guess);
        Candidates { rank: MatchRank::Kind, entities, is_unambiguous }
    }

    fn by_default_target(&self, target: &Target<'_>) -> Option<Candidates> {
        let entities = self.prefer_non_groups(match (self.intent.default_target, target.place) {
            (DefaultTarget::Nothing, _) => return None,
            (_, Some(place)) => self.filter_for_target(target, place),
            (_, None) => {
                (0..self.index.entities.len()).filter(|&position| self.intent_applies_to(position)).collect()
            }
        });
        let entities = self.narrow_to_preferred_state(entities);
        let is_whole_place =
            self.intent.default_target == DefaultTarget::AllInPlace && target.place.is_some();
        let is_unambiguous = entities.len() == 1 || is_whole_place || target.says_all;
        Some(Candidates { rank: MatchRank::Kind, entities, is_unambiguous })
    }

    /// Those in the intent's preferred state, or all of them if none is.
    pub(crate) fn narrow_to_preferred_state(&self, mut entities: EntityPositions) -> EntityPositions {
        let is_preferred = |&position: &usize| {
            let state = (self.states)(&self.index.entities[position].entity_id);
            state.is_some_and(|(state, _)| Some(state) == self.intent.preferred_state.as_deref())
        };
        if self.intent.preferred_state.is_some() && entities.iter().any(is_preferred) {
            entities.retain(is_preferred);
        }
        entities
    }

    fn filter_for_target(&self, target: &Target<'_>, candidates: &[usize]) -> EntityPositions {
        let fits =
            |&position: &usize| is_in_place_and_kind(target, position) && self.intent_applies_to(position);
        candidates.iter().copied().filter(fits).collect()
    }

    pub(crate) fn intent_applies_to(&self, position: usize) -> bool {
        self.intent.service_or_attribute(&self.index.entities[position]).is_some()
    }

    pub(crate) fn prefer_non_groups(&self, mut entities: EntityPositions) -> EntityPositions {
        let is_not_group = |position: &usize| !self.index.entities[*position].is_group;
        if entities.iter().any(is_not_group) {
            entities.retain(is_not_group);
        }
        entities
    }
}

fn is_in_place_and_kind(target: &Target<'_>, position: usize) -> bool {
    passes_member_filter(target.place, position)
        && passes_member_filter(target.kind.map(|kind| &kind.members), position)
}

/// Whether the entity at `position` is one of `members`. `None` means no restriction.
pub(crate) fn passes_member_filter(members: Option<&EntityPositions>, position: usize) -> bool {
    members.is_none_or(|members| members.binary_search(&position).is_ok())
}
