//! The entities that a sentence can refer to, indexed by name, place and kind.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Map, Value};

use crate::Language;

#[derive(Debug, Clone, Default)]
pub struct Entity {
    pub entity_id: String,
    pub name: String,
    pub aliases: Vec<String>,
    pub device_class: Option<String>,
    /// The names and aliases of its area, and of its floor.
    pub area: Vec<String>,
    pub floor: Vec<String>,
    /// It stands for other entities, which may be anywhere.
    pub is_group: bool,
    /// `get_states` would not show it, so it can be controlled but not queried.
    pub is_unreadable: bool,
}

impl Entity {
    pub(crate) fn domain(&self) -> &str {
        self.entity_id.split('.').next().unwrap_or_default()
    }

    /// `selector` is a domain, or `domain.device_class`.
    pub(crate) fn matches_selector(&self, selector: &str) -> bool {
        match selector.split_once('.') {
            Some((domain, class)) => self.domain() == domain && self.device_class.as_deref() == Some(class),
            None => self.domain() == selector,
        }
    }
}

/// An entity's state and attributes, as they are now.
pub type States<'a> = &'a dyn Fn(&str) -> Option<(&'a str, &'a Map<String, Value>)>;

/// Positions in `EntityIndex::entities`, in ascending order.
pub(crate) type EntityPositions = Vec<usize>;

#[derive(Default)]
pub(crate) struct NameMatches {
    pub(crate) exact_matches: EntityPositions,
    /// Names that match if their first words, a final noun or a plural ending is ignored.
    pub(crate) loose_matches: EntityPositions,
    /// Names that end in the phrase. They make a loose match ambiguous.
    pub(crate) suffix_matches: EntityPositions,
}

/// The entities that a common noun stands for.
pub(crate) struct KindMembers {
    pub(crate) members: EntityPositions,
    /// Whatever has the noun at the end of its name, member or not: a switch named Hall Light.
    pub(crate) named_by_noun: EntityPositions,
    /// Not every member is such a thing: a lock need not be on a door.
    pub(crate) is_vague: bool,
}

/// Rebuild it when names or places change. It holds no states: they are read for each sentence.
pub struct EntityIndex {
    pub(crate) language: Arc<Language>,
    pub(crate) entities: Vec<Entity>,
    pub(crate) names: HashMap<String, NameMatches>,
    /// By name: the entities of that area, then those of that floor. The two may share a name.
    pub(crate) places: HashMap<String, [EntityPositions; 2]>,
    /// By common noun: its entities, and whether the noun is a plural.
    pub(crate) kinds: HashMap<String, (Arc<KindMembers>, bool)>,
}

impl EntityIndex {
    pub fn new(language: Arc<Language>, entities: Vec<Entity>) -> Self {
        let (mut names, mut places) =
            (HashMap::<_, NameMatches>::new(), HashMap::<_, [EntityPositions; 2]>::new());
        let phrases =
            |texts: &[String]| texts.iter().map(|text| language.normalise(text)).collect::<Vec<_>>();
        let plural = &language.replies.plural_ending;
        let forms = |phrase: &str| {
            let stem = phrase.strip_suffix(plural).unwrap_or(phrase);
            [stem.to_owned(), format!("{stem}{plural}")]
        };
        let mut full_names = Vec::new();
        for (index, entity) in entities.iter().enumerate() {
            let areas = phrases(&entity.area);
            for (level, phrases) in [&areas, &phrases(&entity.floor)].into_iter().enumerate() {
                for phrase in phrases {
                    add_member(&mut places.entry(phrase.clone()).or_default()[level], index);
                }
            }
            for name in [language.normalise(&entity.name)].into_iter().chain(phrases(&entity.aliases)) {
                let without_area = areas.iter().filter_map(|area| name.strip_prefix(area)?.strip_prefix(' '));
                let without_first_words =
                    name.match_indices(' ').map(|(at, _)| &name[at + 1..]).filter(|tail| tail.contains(' '));
                let nouns = language.kinds.iter().filter(|kind| {
                    kind.may_be_dropped && kind.of.iter().any(|of| entity.matches_selector(of))
                });
                let without_noun = nouns
                    .flat_map(|kind| &kind.one)
                    .filter_map(|noun| name.strip_suffix(noun)?.strip_suffix(' '));
                for form in without_area
                    .chain(without_first_words)
                    .chain(without_noun)
                    .chain([name.as_str()])
                    .flat_map(forms)
                {
                    add_member(&mut names.entry(form).or_default().loose_matches, index);
                }
                add_member(&mut names.entry(name.clone()).or_default().exact_matches, index);
                full_names.push((name, index));
            }
        }
        for (name, index) in full_names {
            for form in name.match_indices(' ').flat_map(|(at, _)| forms(&name[at + 1..])) {
                if let Some(named) = names.get_mut(&form) {
                    add_member(&mut named.suffix_matches, index);
                }
            }
        }
        Self { kinds: kinds(&language, &entities), language, entities, names, places }
    }
}

fn add_member(members: &mut EntityPositions, index: usize) {
    if members.last() != Some(&index) {
        members.push(index);
    }
}

fn kinds(language: &Language, entities: &[Entity]) -> HashMap<String, (Arc<KindMembers>, bool)> {
    let (mut kinds, names) =
        (HashMap::new(), entities.iter().map(|entity| language.normalise(&entity.name)).collect::<Vec<_>>());
    for kind in &language.kinds {
        let ends_in = |name: &str, noun: &String| {
            name.strip_suffix(noun).is_some_and(|rest| rest.is_empty() || rest.ends_with(' '))
        };
        let is_named_by_noun =
            |&index: &usize| kind.one.iter().chain(&kind.many).any(|noun| ends_in(&names[index], noun));
        // Many devices have no class, and only their names say what they are.
        let belongs = |index: &usize| {
            let entity = &entities[*index];
            let is_unclassed = |selector: &str| {
                entity.device_class.is_none() && selector.split('.').next() == Some(entity.domain())
            };
            kind.of.iter().any(|selector| {
                entity.matches_selector(selector) || (is_unclassed(selector) && is_named_by_noun(index))
            })
        };
        let all = || 0..entities.len();
        let members = Arc::new(KindMembers {
            members: all().filter(belongs).collect(),
            named_by_noun: all().filter(is_named_by_noun).collect(),
            is_vague: kind.is_vague,
        });
        for (nouns, is_plural) in [(&kind.one, false), (&kind.many, true)] {
            kinds.extend(nouns.iter().map(|noun| (language.normalise(noun), (members.clone(), is_plural))));
        }
    }
    kinds
}
