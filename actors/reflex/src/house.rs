//! The things that can be spoken of, indexed by what they are called.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Map, Value};

use crate::Language;

#[derive(Debug, Clone, Default)]
pub struct Thing {
    pub entity_id: String,
    pub name: String,
    pub aliases: Vec<String>,
    pub device_class: Option<String>,
    /// The names and aliases of its area, and of its floor.
    pub area: Vec<String>,
    pub floor: Vec<String>,
    /// It stands for other entities, which may be anywhere.
    pub is_group: bool,
    /// `get_states` would not show it, so it can be told but not asked about.
    pub is_unreadable: bool,
}

impl Thing {
    pub(crate) fn domain(&self) -> &str {
        self.entity_id.split('.').next().unwrap_or_default()
    }

    /// `selector` is a domain, or `domain.device_class`.
    pub(crate) fn is(&self, selector: &str) -> bool {
        match selector.split_once('.') {
            Some((domain, class)) => self.domain() == domain && self.device_class.as_deref() == Some(class),
            None => self.domain() == selector,
        }
    }
}

/// An entity's state and attributes, as they are now.
pub type States<'a> = &'a dyn Fn(&str) -> Option<(&'a str, &'a Map<String, Value>)>;

/// Indexes into the things, in order.
pub(crate) type Members = Vec<usize>;

#[derive(Default)]
pub(crate) struct Named {
    pub(crate) exactly: Members,
    /// But for their first words, a noun at the end, or a plural.
    pub(crate) loosely: Members,
    /// Those whose names end in it, which make a loose match doubtful.
    pub(crate) ending: Members,
}

/// The things that a common noun stands for.
pub(crate) struct Sort {
    pub(crate) members: Members,
    /// Whatever has the noun at the end of its name, member or not: a switch named Hall Light.
    pub(crate) namesakes: Members,
    pub(crate) is_vague: bool,
}

/// Make it again when names or places change. States are read at the time.
pub struct EntityIndex {
    pub(crate) language: Arc<Language>,
    pub(crate) things: Vec<Thing>,
    pub(crate) names: HashMap<String, Named>,
    /// An area and a floor may share a name.
    pub(crate) places: HashMap<String, [Members; 2]>,
    /// With whether the phrase is a plural.
    pub(crate) kinds: HashMap<String, (Arc<Sort>, bool)>,
}

impl EntityIndex {
    pub fn new(language: Arc<Language>, things: Vec<Thing>) -> Self {
        let (mut names, mut places) = (HashMap::<_, Named>::new(), HashMap::<_, [Members; 2]>::new());
        let phrases = |texts: &[String]| texts.iter().map(|text| language.phrase(text)).collect::<Vec<_>>();
        let plural = &language.replies.plural_ending;
        let forms = |phrase: &str| {
            let stem = phrase.strip_suffix(plural).unwrap_or(phrase);
            [stem.to_owned(), format!("{stem}{plural}")]
        };
        let mut endings = Vec::new();
        for (index, thing) in things.iter().enumerate() {
            let areas = phrases(&thing.area);
            for (level, phrases) in [&areas, &phrases(&thing.floor)].into_iter().enumerate() {
                phrases
                    .iter()
                    .for_each(|phrase| enrol(&mut places.entry(phrase.clone()).or_default()[level], index));
            }
            for name in [language.phrase(&thing.name)].into_iter().chain(phrases(&thing.aliases)) {
                let short = areas.iter().filter_map(|area| name.strip_prefix(area)?.strip_prefix(' '));
                let tails =
                    name.match_indices(' ').map(|(at, _)| &name[at + 1..]).filter(|tail| tail.contains(' '));
                let nouns = language
                    .kinds
                    .iter()
                    .filter(|kind| kind.may_be_dropped && kind.of.iter().any(|of| thing.is(of)));
                let heads = nouns
                    .flat_map(|kind| &kind.one)
                    .filter_map(|noun| name.strip_suffix(noun)?.strip_suffix(' '));
                for form in short.chain(tails).chain(heads).chain([name.as_str()]).flat_map(forms) {
                    enrol(&mut names.entry(form).or_default().loosely, index);
                }
                enrol(&mut names.entry(name.clone()).or_default().exactly, index);
                endings.push((name, index));
            }
        }
        for (name, index) in endings {
            for form in name.match_indices(' ').flat_map(|(at, _)| forms(&name[at + 1..])) {
                names.get_mut(&form).into_iter().for_each(|named| enrol(&mut named.ending, index));
            }
        }
        Self { kinds: kinds(&language, &things), language, things, names, places }
    }
}

fn enrol(members: &mut Members, index: usize) {
    if members.last() != Some(&index) {
        members.push(index);
    }
}

fn kinds(language: &Language, things: &[Thing]) -> HashMap<String, (Arc<Sort>, bool)> {
    let (mut kinds, names) =
        (HashMap::new(), things.iter().map(|thing| language.phrase(&thing.name)).collect::<Vec<_>>());
    for kind in &language.kinds {
        let ends_in = |name: &str, noun: &String| {
            name.strip_suffix(noun).is_some_and(|rest| rest.is_empty() || rest.ends_with(' '))
        };
        let is_called_so =
            |&index: &usize| kind.one.iter().chain(&kind.many).any(|noun| ends_in(&names[index], noun));
        // Many devices have no class, and only their names say what they are.
        let belongs = |index: &usize| {
            let thing = &things[*index];
            let is_unclassed = |selector: &str| {
                thing.device_class.is_none() && selector.split('.').next() == Some(thing.domain())
            };
            kind.of
                .iter()
                .any(|selector| thing.is(selector) || (is_unclassed(selector) && is_called_so(index)))
        };
        let all = || 0..things.len();
        let members = Arc::new(Sort {
            members: all().filter(belongs).collect(),
            namesakes: all().filter(is_called_so).collect(),
            is_vague: kind.is_vague,
        });
        for (nouns, is_plural) in [(&kind.one, false), (&kind.many, true)] {
            kinds.extend(nouns.iter().map(|noun| (language.phrase(noun), (members.clone(), is_plural))));
        }
    }
    kinds
}
