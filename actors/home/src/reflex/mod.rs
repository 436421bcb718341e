//! Gives the reflex the names and states of the entities, and chooses the language.

mod recogniser;
mod speaker;

use std::sync::{Arc, OnceLock};

use caesar_config::settings;
use caesar_config::{FileError, Policy};
use caesar_gate::{HouseTimeZone, judge};
use caesar_reflex::{Entity, EntityIndex, Exchange, Language, Plan, UtteranceContext};
pub use speaker::SpeakerLocation;

use crate::mirror::{MetadataCache, RegistryEntry, Snapshot};
use crate::{EntityState, Home};

/// Home Assistant does not expose these by default, so a policy rule for the domain counts instead.
const DOMAINS_INCLUDED_BY_POLICY_RULE: [&str; 4] = ["lock", "valve", "lawn_mower", "assist_satellite"];

/// What a person said, with all that its meaning may depend on.
pub struct Utterance<'a> {
    pub text: &'a str,
    /// Such as `de` or `en-GB`.
    pub language: Option<&'a str>,
    pub speaker: &'a SpeakerLocation,
    /// The latest first.
    pub earlier_exchanges: &'a [Exchange],
}

pub(crate) struct Reflex {
    /// From the owner's language file.
    custom_language: Option<IndexedLanguage>,
    /// Parsed when it is first needed.
    english: OnceLock<IndexedLanguage>,
}

/// A language, and the house's names as that language reads them.
struct IndexedLanguage {
    language: Arc<Language>,
    index: MetadataCache<EntityIndex>,
    /// Timers and the time need no house.
    empty_index: Arc<EntityIndex>,
}

impl Reflex {
    pub(crate) fn new(settings: &settings::Reflex) -> Result<Self, FileError> {
        let read = |path| {
            Language::parse(&caesar_config::read_text(path)?)
                .map_err(|error| FileError::new(path, None, error))
        };
        let custom_language = settings.language_path.as_deref().map(read).transpose()?;
        Ok(Self { custom_language: custom_language.map(IndexedLanguage::new), english: OnceLock::new() })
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
        let fits_utterance_language = |indexed_language: &IndexedLanguage| {
            utterance.language.is_none_or(|code| indexed_language.language.matches_language_code(code))
        };
        let english = || {
            IndexedLanguage::new(Language::parse(Language::ENGLISH).expect("the built-in language is tested"))
        };
        let indexed_language = self
            .custom_language
            .as_ref()
            .filter(|custom_language| fits_utterance_language(custom_language))
            .unwrap_or_else(|| self.english.get_or_init(english));
        match (home, fits_utterance_language(indexed_language)) {
            (Some(home), true) => {
                let index = indexed_language.index(home, policy).await;
                home.with_utterance_context(utterance, |context| index.understand(utterance.text, context))
            }
            (Some(home), false) => {
                home.recognise(&indexed_language.index(home, policy).await, utterance).await
            }
            (None, true) => {
                let context = UtteranceContext {
                    now: HouseTimeZone::default().now(),
                    earlier_exchanges: utterance.earlier_exchanges,
                    ..UtteranceContext::default()
                };
                indexed_language.empty_index.understand(utterance.text, &context)
            }
            (None, false) => None,
        }
    }
}

impl IndexedLanguage {
    fn new(language: Language) -> Self {
        let language = Arc::new(language);
        Self {
            empty_index: Arc::new(EntityIndex::new(language.clone(), Vec::new())),
            language,
            index: MetadataCache::new(),
        }
    }

    async fn index(&self, home: &Home, policy: &Arc<Policy>) -> Arc<EntityIndex> {
        let language = self.language.clone();
        let build = move |snapshot: &Snapshot, policy: &Policy| {
            EntityIndex::new(language, reflex_entities(snapshot, policy))
        };
        self.index.get(&home.inner.mirror, policy, build).await
    }
}

impl Home {
    fn with_utterance_context<T>(
        &self,
        utterance: &Utterance<'_>,
        work: impl FnOnce(&UtteranceContext<'_>) -> T,
    ) -> T {
        let (now, mirror) = (self.house_tz().now(), self.inner.mirror.read());
        let states = |id: &str| mirror.state(id).map(|entity| (entity.state.as_str(), &entity.attributes));
        work(&UtteranceContext {
            states: &states,
            area_id: utterance.speaker.area_id.as_deref(),
            now,
            earlier_exchanges: utterance.earlier_exchanges,
        })
    }
}

fn reflex_entities(snapshot: &Snapshot, policy: &Policy) -> Vec<Entity> {
    let registry = &snapshot.registry;
    let to_reflex_entity = |entity: &Arc<EntityState>| {
        let (id, is_visible) = (&entity.entity_id, registry.is_visible(entity, policy));
        let is_included_by_policy_rule = DOMAINS_INCLUDED_BY_POLICY_RULE.contains(&entity.domain())
            && policy.has_rule_for_domain(entity.domain());
        if !(is_visible || (is_included_by_policy_rule && registry.is_unhidden_and_uncategorised(id))) {
            return None;
        }
        let place = registry.entity_location(id);
        let area = place.area.as_ref().and_then(|id| registry.areas.get(id));
        let floor = place.floor.as_ref().and_then(|id| registry.floors.get(id));
        Some(Entity {
            entity_id: id.to_string(),
            name: entity.text_attribute("friendly_name").unwrap_or(id.object_id()).to_owned(),
            aliases: registry.aliases_of(id).to_vec(),
            device_class: entity.device_class().map(Into::into),
            area_names: area.into_iter().flat_map(RegistryEntry::names).cloned().collect(),
            floor_names: floor.into_iter().flat_map(RegistryEntry::names).cloned().collect(),
            area_id: place.area,
            is_group: entity.domain() != "scene" && entity.members().next().is_some(),
            is_entrance: judge::is_entrance(id, entity.device_class()),
            is_hidden_from_model: !is_visible,
        })
    };
    snapshot.states.iter().filter_map(to_reflex_entity).collect()
}
