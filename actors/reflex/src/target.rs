//! From the words that name a target to the things that they mean.

use crate::house::{Members, Named, Sort};
use crate::language::{Implied, Intent};
use crate::{EntityIndex, States};

#[derive(Clone, Copy, Default)]
pub(crate) struct Target<'a> {
    pub(crate) name: Option<&'a Named>,
    /// The name is also a common noun, or a place.
    pub(crate) is_noun: bool,
    pub(crate) is_place: bool,
    pub(crate) place: Option<&'a Members>,
    pub(crate) kind: Option<&'a Sort>,
    pub(crate) is_plural: bool,
    pub(crate) is_all: bool,
}

/// How directly the words point at their things. Only the most direct readings of a sentence count.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    Name,
    Kind,
    Loose,
}

/// `None` in place of the things means that there are some, but it is not clear which.
pub(crate) type Meant = (Rank, Option<Members>);

pub(crate) struct Resolver<'a, 's> {
    pub(crate) house: &'a EntityIndex,
    pub(crate) intent: &'a Intent,
    pub(crate) states: States<'s>,
}

impl Resolver<'_, '_> {
    /// `None` if any of them means nothing that the intent applies to.
    pub(crate) fn all(&self, mut targets: Vec<Target<'_>>) -> Option<Meant> {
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
        let is_adrift = |target: &Target<'_>| {
            target.place.is_none() && !target.is_all && (target.name.is_none() || target.is_noun)
        };
        let mut all = (Rank::Name, (targets.len() == 1 || !targets.iter().any(is_adrift)).then(Members::new));
        for target in &targets {
            let (rank, things) = self.one(target)?;
            all = (rank.max(all.0), all.1.zip(things).map(|(all, more)| [all, more].concat()));
        }
        if let Some(things) = &mut all.1 {
            things.sort_unstable();
            things.dedup();
        }
        Some(all)
    }

    fn one(&self, target: &Target<'_>) -> Option<Meant> {
        let (rank, things, is_clear) = match (target.name, target.kind) {
            (Some(name), _) => self.by_name(target, name),
            (None, Some(kind)) => self.by_kind(target, kind),
            (None, None) => self.implied(target)?,
        };
        (!things.is_empty()).then(|| (rank, is_clear.then_some(things)))
    }

    fn by_name(&self, target: &Target<'_>, name: &Named) -> (Rank, Members, bool) {
        let exact = self.fitting(target, name.exactly.iter().copied());
        // "Turn off the kitchen" is not about a speaker named Kitchen.
        let may_be_room = target.is_place && target.kind.is_none() && self.intent.call.contains_key("light");
        if !exact.is_empty() {
            // Nor is "the lights" about one of them that happens to be named Lights.
            let rank = match (target.kind, target.is_noun) {
                (Some(_), _) => Rank::Loose,
                (None, true) if target.place.is_none() => Rank::Kind,
                _ => Rank::Name,
            };
            let is_clear = exact.len() == 1 && !may_be_room;
            return (rank, exact, is_clear);
        }
        let loose = self.fitting(target, name.loosely.iter().copied().filter(|_| !target.is_noun));
        let rivals = name.ending.iter().chain(&name.exactly).chain(&name.loosely);
        let mut rivals = rivals.filter(|&&index| {
            is_in(target.place, index) && is_in(target.kind.map(|kind| &kind.members), index)
        });
        let is_its_sensor = |index: &usize| {
            name.exactly.contains(index) && self.house.things[*index].domain().ends_with("sensor")
        };
        // With no place to go by, even a thing that cannot do this may be the one that was meant.
        let is_rival = |index: &usize| {
            !loose.contains(index)
                && (self.applies_to(*index) || (target.place.is_none() && !is_its_sensor(index)))
        };
        let is_clear = loose.len() == 1 && !may_be_room && !rivals.any(is_rival);
        (Rank::Loose, loose, is_clear)
    }

    fn by_kind(&self, target: &Target<'_>, kind: &Sort) -> (Rank, Members, bool) {
        let things =
            self.without_groups(self.fitting(target, target.place.unwrap_or(&kind.members).iter().copied()));
        let (is_safe, is_called_so) =
            (self.intent.plural_is_all, things.iter().any(|&index| is_in(Some(&kind.namesakes), index)));
        let is_enough = things.len() == 1 || (target.is_plural && (target.place.is_some() || is_safe));
        let is_rival = |&index: &usize| {
            is_in(target.place, index) && !is_in(Some(&kind.members), index) && self.applies_to(index)
        };
        let is_contested = kind.namesakes.iter().any(is_rival) && !(target.is_plural && is_called_so);
        // "Unlock the door" is not about a padlock, nor about the one door of several that has a lock.
        let is_guess = kind.is_vague
            && !is_safe
            && (!is_called_so || (target.place.is_none() && kind.members.len() > things.len()));
        (Rank::Kind, things, target.is_all || (is_enough && !is_contested && !is_guess))
    }

    fn implied(&self, target: &Target<'_>) -> Option<(Rank, Members, bool)> {
        let mut things = self.without_groups(match (self.intent.implied, target.place) {
            (Implied::Nothing, _) => return None,
            (_, Some(place)) => self.fitting(target, place.iter().copied()),
            (_, None) => self.fitting(target, 0..self.house.things.len()),
        });
        if let Some(preferred) = self.intent.prefer.as_deref().filter(|_| things.len() > 1) {
            let is_so = |&index: &usize| {
                (self.states)(&self.house.things[index].entity_id)
                    .is_some_and(|(state, _)| state == preferred)
            };
            things = Some(things.iter().copied().filter(is_so).collect::<Vec<_>>())
                .filter(|so| !so.is_empty())
                .unwrap_or(things);
        }
        let is_clear = things.len() == 1 || (self.intent.implied == Implied::Place && target.place.is_some());
        Some((Rank::Kind, things, is_clear))
    }

    fn fitting(&self, target: &Target<'_>, candidates: impl Iterator<Item = usize>) -> Members {
        candidates
            .filter(|&index| {
                is_in(target.place, index)
                    && is_in(target.kind.map(|kind| &kind.members), index)
                    && self.applies_to(index)
            })
            .collect()
    }

    fn applies_to(&self, index: usize) -> bool {
        self.intent.means_for(&self.house.things[index]).is_some()
    }

    fn without_groups(&self, mut things: Members) -> Members {
        let is_single = |index: &usize| !self.house.things[*index].is_group;
        if things.iter().any(is_single) {
            things.retain(is_single);
        }
        things
    }
}

fn is_in(members: Option<&Members>, index: usize) -> bool {
    members.is_none_or(|members| members.binary_search(&index).is_ok())
}
