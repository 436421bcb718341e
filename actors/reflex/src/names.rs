//! The phrases by which people call an entity or a place: its whole name, and parts of it.

use std::collections::{HashMap, HashSet};

use crate::entity_index::{EntityPositions, PlaceMembers, push_unless_last};
use crate::{Entity, Language};

/// A longer part of a name is indexed only if it is the name's end.
const MAX_PART_WORDS: usize = 3;

/// The entities that one phrase may name.
#[derive(Default)]
pub(crate) struct NameMatches {
    pub(crate) exact_matches: EntityPositions,
    /// Names that match if their first words, a final noun or a plural ending is ignored.
    pub(crate) loose_matches: EntityPositions,
    /// Names that end in the phrase. They make a loose match ambiguous.
    pub(crate) suffix_matches: EntityPositions,
    /// Names that hold the phrase anywhere. They count only if the sentence says what kind of thing is meant.
    pub(crate) partial_matches: EntityPositions,
}

pub(crate) fn index_entity_names(
    language: &Language,
    entities: &[Entity],
    places: &HashMap<String, PlaceMembers>,
) -> HashMap<String, NameMatches> {
    let plural_ending = &language.replies.plural_ending;
    let singular_and_plural = |phrase: &str| {
        let stem = phrase.strip_suffix(plural_ending).unwrap_or(phrase);
        [stem.to_owned(), format!("{stem}{plural_ending}")]
    };
    // With two bedrooms, "the bedroom lights" must not be the one light that has the word in its name.
    let place_parts: HashSet<_> = places.keys().flat_map(|place| word_ngrams(place)).collect();
    let is_distinctive = |part: &&str| !place_parts.contains(part) && !language.has_only_vague_words(part);

    let (mut names, mut whole_names) = (HashMap::<_, NameMatches>::new(), Vec::new());
    for (position, entity) in entities.iter().enumerate() {
        for name in [&entity.name].into_iter().chain(&entity.aliases).map(|name| language.normalise(name)) {
            let is_scene_or_script = matches!(entity.domain(), "scene" | "script");
            let name_suffixes = word_suffixes(&name)
                .filter(|end| end.contains(' ') || (!is_scene_or_script && is_distinctive(end)));
            let shortened = without_area_or_noun(language, entity, &name);
            for phrase in name_suffixes.chain(shortened).chain([name.as_str()]).flat_map(singular_and_plural)
            {
                push_unless_last(&mut names.entry(phrase).or_default().loose_matches, position);
            }
            for part in word_ngrams(&name).filter(is_distinctive) {
                push_unless_last(&mut names.entry(part.to_owned()).or_default().partial_matches, position);
            }
            push_unless_last(&mut names.entry(name.clone()).or_default().exact_matches, position);
            whole_names.push((name, position));
        }
    }
    for (name, position) in whole_names {
        for phrase in word_suffixes(&name).flat_map(singular_and_plural) {
            if let Some(matches) = names.get_mut(&phrase) {
                push_unless_last(&mut matches.suffix_matches, position);
            }
        }
    }
    names
}

/// "Lamp" for Bedroom Lamp in the bedroom, and "Front Door" for Front Door Lock.
fn without_area_or_noun<'a>(language: &Language, entity: &Entity, name: &'a str) -> Vec<&'a str> {
    let areas = entity.area_names.iter().map(|area| language.normalise(area));
    let without_area = areas.filter_map(|area| name.strip_prefix(&area)?.strip_prefix(' '));
    let kinds = language.kinds.iter().filter(|kind| {
        kind.is_optional_name_suffix
            && kind.selectors.iter().any(|selector| entity.matches_selector(selector))
    });
    let without_noun =
        kinds.flat_map(|kind| &kind.singular).filter_map(|noun| name.strip_suffix(noun)?.strip_suffix(' '));
    without_area.chain(without_noun).collect()
}

/// "Office" for Home Office and "dining" for Dining Room, if no other place has those words in its name.
pub(crate) fn short_place_names(
    language: &Language,
    places: &HashMap<String, PlaceMembers>,
) -> Vec<(String, PlaceMembers)> {
    let mut short_names = Vec::new();
    for (name, members) in places {
        let is_unique = |phrase: &&str| {
            !places.keys().any(|other| other != name && word_ngrams(other).any(|part| part == *phrase))
        };
        let without_noun = language
            .optional_place_suffixes
            .iter()
            .filter_map(|noun| name.strip_suffix(noun)?.strip_suffix(' '));
        let phrases = word_suffixes(name)
            .chain(without_noun)
            .filter(|phrase| !language.has_only_vague_words(phrase))
            .filter(is_unique);
        short_names.extend(phrases.map(|phrase| (phrase.to_owned(), members.clone())));
    }
    short_names
}

/// The name without its first word, without its first two, and so on.
fn word_suffixes(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices(' ').map(|(at, _)| &name[at + 1..])
}

/// Every short run of the name's words.
fn word_ngrams(name: &str) -> impl Iterator<Item = &str> {
    [name].into_iter().chain(word_suffixes(name)).flat_map(|rest| {
        let ends = rest.match_indices(' ').map(|(at, _)| at).chain([rest.len()]);
        ends.take(MAX_PART_WORDS).map(|end| &rest[..end])
    })
}
