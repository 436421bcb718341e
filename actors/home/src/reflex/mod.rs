//! Gives the reflex the names and states of the entities, and chooses the language.

mod recogniser;
mod speaker;

use std::sync::{Arc, OnceLock};

use caesar_config::settings;
use caesar_config::{FileError, Policy};
use caesar_gate::{HouseZone, judge};
use caesar_reflex::{Entity, EntityIndex, Exchange, Language, Plan, Situation};
pub use speaker::Speaker;

use crate::mirror::{LayoutCache, Record, Snapshot};
use crate::{EntityState, Home};

/// Home Assistant does not expose these by default, so a policy rule for the domain counts instead.
const DOMAINS_KNOWN_BY_RULE: [&str; 4] = ["lock", "valve", "lawn_mower", "assist_satellite"];

/// What a person said, with all that its meaning may depend on.
pub struct Utterance<'a> {
    pub text: &'a str,
    /// Such as `de` or `en-GB`.
    pub language: Option<&'a str>,
    pub speaker: &'a Speaker,
    /// The latest first.
    pub earlier: &'a [Exchange],
}

pub(crate) struct Reflex {
    /// From the owner's language file.
    own: Option<Grammar>,
    /// Parsed when it is first needed.
    english: OnceLock<Grammar>,
}

/// A language, and the house's names as that language reads them.
struct Grammar {
    language: Arc<Language>,
    index: LayoutCache<EntityIndex>,
    /// Timers and the time need no house.
    empty_index: Arc<EntityIndex>,
}

impl Reflex {
    pub(crate) fn new(settings: &settings::Reflex) -> Result<Self, FileError> {
        let read = |path| {
            Language::parse(&caesar_config::read_text(path)?)
                .map_err(|error| FileError::new(path, None, error))
        };
        let own = settings.language_path.as_deref().map(read).transpose()?;
        Ok(Self { own: own.map(Grammar::new), english: OnceLock::new() })
    }

    /// The calls that a plain sentence asks for. `None` if there is any doubt.
    pub(crate) async fn understand(
        &self,
        home: Option<&Home>,
        utterance: &Utterance<'_>,
        policy: &Arc<Policy>,
    ) -> Option<Plan> {
        let home = match home {
            Some(home) if home.wait_for_link().await => Some(home),
            _ => None,
        };
        let is_spoken =
            |grammar: &Grammar| utterance.language.is_none_or(|code| grammar.language.is_for(code));
        let english =
            || Grammar::new(Language::parse(Language::ENGLISH).expect("the built-in language is tested"));
        let grammar = self
            .own
            .as_ref()
            .filter(|own| is_spoken(own))
            .unwrap_or_else(|| self.english.get_or_init(english));
        match (home, is_spoken(grammar)) {
            (Some(home), true) => {
                let index = grammar.index(home, policy).await;
                home.in_situation(utterance, |situation| index.understand(utterance.text, situation))
            }
            (Some(home), false) => home.recognise(&grammar.index(home, policy).await, utterance).await,
            (None, true) => {
                let situation = Situation {
                    now: HouseZone::default().now(),
                    earlier: utterance.earlier,
                    ..Situation::default()
                };
                grammar.empty_index.understand(utterance.text, &situation)
            }
            (None, false) => None,
        }
    }
}

impl Grammar {
    fn new(language: Language) -> Self {
        let language = Arc::new(language);
        Self {
            empty_index: Arc::new(EntityIndex::new(language.clone(), Vec::new())),
            language,
            index: LayoutCache::new(),
        }
    }

    async fn index(&self, home: &Home, policy: &Arc<Policy>) -> Arc<EntityIndex> {
        let language = self.language.clone();
        let build = move |snapshot: &Snapshot, policy: &Policy| {
            EntityIndex::new(language, reflex_entities(snapshot, policy))
        };
        self.index.get(&home.0.mirror, policy, build).await
    }
}

impl Home {
    fn in_situation<T>(&self, utterance: &Utterance<'_>, work: impl FnOnce(&Situation<'_>) -> T) -> T {
        let (now, mirror) = (self.zone().now(), self.0.mirror.read());
        let states = |id: &str| mirror.state(id).map(|entity| (entity.state.as_str(), &entity.attributes));
        work(&Situation {
            states: &states,
            area_id: utterance.speaker.area_id.as_deref(),
            now,
            earlier: utterance.earlier,
        })
    }
}

fn reflex_entities(snapshot: &Snapshot, policy: &Policy) -> Vec<Entity> {
    let registry = &snapshot.registry;
    let to_reflex_entity = |entity: &Arc<EntityState>| {
        let (id, is_visible) = (&entity.entity_id, registry.is_visible(entity, policy));
        let is_known_by_rule =
            DOMAINS_KNOWN_BY_RULE.contains(&entity.domain()) && policy.has_rule_in(entity.domain());
        if !(is_visible || (is_known_by_rule && registry.is_primary(id))) {
            return None;
        }
        let place = registry.place(id);
        let area = place.area.as_ref().and_then(|id| registry.areas.get(id));
        let floor = place.floor.as_ref().and_then(|id| registry.floors.get(id));
        Some(Entity {
            entity_id: id.to_string(),
            name: entity.text_attribute("friendly_name").unwrap_or(id.object_id()).to_owned(),
            aliases: registry.aliases_of(id).to_vec(),
            device_class: entity.device_class().map(Into::into),
            area: area.into_iter().flat_map(Record::names).cloned().collect(),
            floor: floor.into_iter().flat_map(Record::names).cloned().collect(),
            area_id: place.area,
            is_group: entity.domain() != "scene" && entity.members().next().is_some(),
            is_entrance: judge::is_entrance(id, entity.device_class()),
            is_unreadable: !is_visible,
        })
    };
    snapshot.states.iter().filter_map(to_reflex_entity).collect()
}
