//! From the words that name a target to the entities that they mean.

use crate::index::{EntityPositions, KindMembers, NameMatches};
use crate::language::{Implied, Intent};
use crate::{EntityIndex, States};

#[derive(Clone, Copy, Default)]
pub(crate) struct Target<'a> {
    pub(crate) name: Option<&'a NameMatches>,
    /// The name is also a common noun, or a place.
    pub(crate) is_noun: bool,
    pub(crate) is_place: bool,
    pub(crate) place: Option<&'a EntityPositions>,
    pub(crate) kind: Option<&'a KindMembers>,
    pub(crate) is_plural: bool,
    pub(crate) says_all: bool,
}

/// How directly the words point at their entities. Only the most direct readings of a sentence count.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    Name,
    Kind,
    Loose,
}

/// A target's rank and its entities, which are `None` if it is ambiguous.
pub(crate) type Resolved = (Rank, Option<EntityPositions>);

pub(crate) struct Resolver<'a, 's> {
    pub(crate) entity_index: &'a EntityIndex,
    pub(crate) intent: &'a Intent,
    pub(crate) states: States<'s>,
}

impl Resolver<'_, '_> {
    /// `None` if any target matches nothing that the intent applies to.
    pub(crate) fn resolve_all(&self, mut targets: Vec<Target<'_>>) -> Option<Resolved> {
        // "The kitchen and bedroom lights" is the lights of both, even if a speaker is named Kitchen.
        if targets.len() > 1 && targets.iter().any(|target| target.is_place && target.kind.is_none()) {
            return None;
        }
        if let [earlier @ .., last] = &mut targets[..] {
            for target in earlier.iter_mut().filter(|target| target.name.is_none() && target.kind.is_none()) {
                *target = Target { place: target.place, ..*last };
            }
        }
        // In "the bedroom lamp and fan", the place may or may not be the fan's too.
        let may_share_place = |target: &Target<'_>| {
            target.place.is_none() && !target.says_all && (target.name.is_none() || target.is_noun)
        };
        let mut is_unambiguous = targets.len() == 1 || !targets.iter().any(may_share_place);
        let (mut worst_rank, mut all) = (Rank::Name, EntityPositions::new());
        for target in &targets {
            let (rank, entities) = self.resolve(target)?;
            worst_rank = worst_rank.max(rank);
            match entities {
                Some(entities) => all.extend(entities),
                None => is_unambiguous = false,
            }
        }
        all.sort_unstable();
        all.dedup();
        Some((worst_rank, if is_unambiguous { Some(all) } else { None }))
    }

    fn resolve(&self, target: &Target<'_>) -> Option<Resolved> {
        let (rank, entities, is_unambiguous) = match (target.name, target.kind) {
            (Some(name), _) => self.by_name(target, name),
            (None, Some(kind)) => self.by_kind(target, kind),
            (None, None) => self.implied(target)?,
        };
        if entities.is_empty() {
            return None;
        }
        Some((rank, if is_unambiguous { Some(entities) } else { None }))
    }

    /// Returns the rank, the entities, and whether they are unambiguous. So do `by_kind` and `implied`.
    fn by_name(&self, target: &Target<'_>, name: &NameMatches) -> (Rank, EntityPositions, bool) {
        let exact = self.matching(target, name.exact_matches.iter().copied());
        // "Turn off the kitchen" is not about a speaker named Kitchen.
        let may_be_room = target.is_place && target.kind.is_none() && self.intent.call.contains_key("light");
        if !exact.is_empty() {
            // Nor is "the lights" about one of them that happens to be named Lights.
            let rank = match (target.kind, target.is_noun) {
                (Some(_), _) => Rank::Loose,
                (None, true) if target.place.is_none() => Rank::Kind,
                _ => Rank::Name,
            };
            let is_unambiguous = exact.len() == 1 && !may_be_room;
            return (rank, exact, is_unambiguous);
        }
        let loose = if target.is_noun {
            EntityPositions::new()
        } else {
            self.matching(target, name.loose_matches.iter().copied())
        };
        let alternatives = name.suffix_matches.iter().chain(&name.exact_matches).chain(&name.loose_matches);
        let mut alternatives = alternatives.filter(|&&index| {
            is_within(target.place, index) && is_within(target.kind.map(|kind| &kind.members), index)
        });
        let is_same_named_sensor = |index: &usize| {
            name.exact_matches.contains(index)
                && self.entity_index.entities[*index].domain().ends_with("sensor")
        };
        // With no place given, even an entity that does not support the intent may be the one that was meant.
        let is_alternative = |index: &usize| {
            !loose.contains(index)
                && (self.applies_to(*index) || (target.place.is_none() && !is_same_named_sensor(index)))
        };
        let is_unambiguous = loose.len() == 1 && !may_be_room && !alternatives.any(is_alternative);
        (Rank::Loose, loose, is_unambiguous)
    }

    fn by_kind(&self, target: &Target<'_>, kind: &KindMembers) -> (Rank, EntityPositions, bool) {
        let entities =
            self.without_groups(self.matching(target, target.place.unwrap_or(&kind.members).iter().copied()));
        let (plural_is_all, is_named_by_noun) = (
            self.intent.plural_is_all,
            entities.iter().any(|&index| is_within(Some(&kind.named_by_noun), index)),
        );
        let number_fits_noun =
            entities.len() == 1 || (target.is_plural && (target.place.is_some() || plural_is_all));
        let is_alternative = |&index: &usize| {
            is_within(target.place, index) && !is_within(Some(&kind.members), index) && self.applies_to(index)
        };
        let has_alternative =
            kind.named_by_noun.iter().any(is_alternative) && !(target.is_plural && is_named_by_noun);
        // "Unlock the door" is not about a padlock, nor about the one door of several that has a lock.
        let is_guess = kind.is_vague
            && !plural_is_all
            && (!is_named_by_noun || (target.place.is_none() && kind.members.len() > entities.len()));
        (Rank::Kind, entities, target.says_all || (number_fits_noun && !has_alternative && !is_guess))
    }

    fn implied(&self, target: &Target<'_>) -> Option<(Rank, EntityPositions, bool)> {
        let mut entities = self.without_groups(match (self.intent.implied, target.place) {
            (Implied::Nothing, _) => return None,
            (_, Some(place)) => self.matching(target, place.iter().copied()),
            (_, None) => self.matching(target, 0..self.entity_index.entities.len()),
        });
        if let Some(preferred) = self.intent.prefer.as_deref()
            && entities.len() > 1
        {
            let is_preferred = |&index: &usize| {
                (self.states)(&self.entity_index.entities[index].entity_id)
                    .is_some_and(|(state, _)| state == preferred)
            };
            if entities.iter().any(is_preferred) {
                entities.retain(is_preferred);
            }
        }
        let is_unambiguous =
            entities.len() == 1 || (self.intent.implied == Implied::Place && target.place.is_some());
        Some((Rank::Kind, entities, is_unambiguous))
    }

    fn matching(&self, target: &Target<'_>, candidates: impl Iterator<Item = usize>) -> EntityPositions {
        candidates
            .filter(|&index| {
                is_within(target.place, index)
                    && is_within(target.kind.map(|kind| &kind.members), index)
                    && self.applies_to(index)
            })
            .collect()
    }

    fn applies_to(&self, index: usize) -> bool {
        self.intent.service_or_attribute(&self.entity_index.entities[index]).is_some()
    }

    fn without_groups(&self, mut entities: EntityPositions) -> EntityPositions {
        let is_not_group = |index: &usize| !self.entity_index.entities[*index].is_group;
        if entities.iter().any(is_not_group) {
            entities.retain(is_not_group);
        }
        entities
    }
}

/// Whether the entity at `index` is one of `members`. `None` means no restriction.
fn is_within(members: Option<&EntityPositions>, index: usize) -> bool {
    members.is_none_or(|members| members.binary_search(&index).is_ok())
}
