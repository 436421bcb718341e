//! The entities that a sentence can refer to, indexed by name, place and kind.

use std::collections::HashMap;
use std::sync::Arc;

use crate::Language;
use crate::names::{self, NameMatches};

#[derive(Debug, Clone, Default)]
pub struct Entity {
    pub entity_id: String,
    pub name: String,
    pub aliases: Vec<String>,
    pub device_class: Option<String>,
    pub area_id: Option<String>,
    /// The name and aliases of its area, and of its floor.
    pub area_names: Vec<String>,
    pub floor_names: Vec<String>,
    /// It stands for other entities, which may be anywhere.
    pub is_group: bool,
    /// It is a way into the house, such as a lock or a garage door.
    pub is_entrance: bool,
    /// `get_states` would not show it, so it can be controlled but not queried.
    pub is_hidden_from_model: bool,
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

/// Positions in `EntityIndex::entities`, in ascending order.
pub(crate) type EntityPositions = Vec<usize>;

/// The entities of the area, and those of the floor, that have one name.
#[derive(Clone, Default)]
pub(crate) struct PlaceMembers {
    pub(crate) area_entities: EntityPositions,
    pub(crate) floor_entities: EntityPositions,
}

/// The entities that a common noun stands for.
pub(crate) struct KindMembers {
    pub(crate) members: EntityPositions,
    /// Whatever has the noun at the end of its name, member or not: a switch named Hall Light.
    pub(crate) named_by_noun: EntityPositions,
    /// Not every member is such a thing: a lock need not be on a door.
    pub(crate) may_match_other_things: bool,
    /// The noun counts only beside a name: "the desk lamp" may be Desk Light, but "the lamp" is not any light.
    pub(crate) needs_name: bool,
}

/// Rebuild it when names or places change. It holds no states: they are read for each sentence.
pub struct EntityIndex {
    pub(crate) language: Arc<Language>,
    pub(crate) entities: Vec<Entity>,
    pub(crate) names: HashMap<String, NameMatches>,
    pub(crate) places: HashMap<String, PlaceMembers>,
    /// By area id.
    pub(crate) entities_by_area_id: HashMap<String, EntityPositions>,
    /// By common noun: its entities, and whether the noun is a plural.
    pub(crate) kinds: HashMap<String, (Arc<KindMembers>, bool)>,
}

impl EntityIndex {
    pub fn new(language: Arc<Language>, entities: Vec<Entity>) -> Self {
        let (mut places, mut areas) =
            (HashMap::<_, PlaceMembers>::new(), HashMap::<_, EntityPositions>::new());
        for (position, entity) in entities.iter().enumerate() {
            for name in &entity.area_names {
                push_unless_last(
                    &mut places.entry(language.normalise(name)).or_default().area_entities,
                    position,
                );
            }
            for name in &entity.floor_names {
                push_unless_last(
                    &mut places.entry(language.normalise(name)).or_default().floor_entities,
                    position,
                );
            }
            if let Some(area_id) = &entity.area_id {
                areas.entry(area_id.clone()).or_default().push(position);
            }
        }
        let (kinds, names) =
            (index_kinds(&language, &entities), names::index_entity_names(&language, &entities, &places));
        let is_noun_or_entity_name = |phrase: &str| {
            kinds.contains_key(phrase) || names.get(phrase).is_some_and(|name| !name.exact_matches.is_empty())
        };
        let short_places = names::short_place_names(&language, &places);
        places.extend(short_places.into_iter().filter(|(phrase, _)| !is_noun_or_entity_name(phrase)));
        Self { language, entities, names, places, entities_by_area_id: areas, kinds }
    }

    /// Whether a phrase is a common noun that can stand alone, such as "light".
    pub(crate) fn is_noun(&self, phrase: &str) -> bool {
        self.kinds.get(phrase).is_some_and(|(kind, _)| !kind.needs_name)
    }
}

pub(crate) fn push_unless_last(members: &mut EntityPositions, position: usize) {
    if members.last() != Some(&position) {
        members.push(position);
    }
}

fn index_kinds(language: &Language, entities: &[Entity]) -> HashMap<String, (Arc<KindMembers>, bool)> {
    let names: Vec<_> = entities.iter().map(|entity| language.normalise(&entity.name)).collect();
    let mut kinds = HashMap::new();
    for kind in &language.kinds {
        let ends_in = |name: &str, noun: &String| {
            name.strip_suffix(noun).is_some_and(|rest| rest.is_empty() || rest.ends_with(' '))
        };
        let is_named_by_noun = |&index: &usize| {
            kind.singular.iter().chain(&kind.plural).any(|noun| ends_in(&names[index], noun))
        };
        // Many devices have no class, and only their names say what they are.
        let is_member = |index: &usize| {
            let entity = &entities[*index];
            let has_domain_but_no_class = |selector: &str| {
                entity.device_class.is_none() && selector.split('.').next() == Some(entity.domain())
            };
            kind.selectors.iter().any(|selector| {
                entity.matches_selector(selector)
                    || (has_domain_but_no_class(selector) && is_named_by_noun(index))
            })
        };
        let all_positions = || 0..entities.len();
        let members = Arc::new(KindMembers {
            members: all_positions().filter(is_member).collect(),
            named_by_noun: all_positions().filter(is_named_by_noun).collect(),
            may_match_other_things: kind.may_match_other_things,
            needs_name: kind.needs_name,
        });
        for (nouns, is_plural) in [(&kind.singular, false), (&kind.plural, true)] {
            kinds.extend(nouns.iter().map(|noun| (language.normalise(noun), (members.clone(), is_plural))));
        }
    }
    kinds
}
