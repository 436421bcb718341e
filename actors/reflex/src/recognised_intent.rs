//! Plans a sentence that Home Assistant's recogniser has read, for a language that has no file here.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde_json::Value;

use crate::entity_index::EntityPositions;
use crate::intent::{DefaultTarget, Intent};
use crate::interpret_sentence::Meaning;
use crate::language::parse_yaml;
use crate::plan::ReplySource;
use crate::resolved_intent::{ResolvedIntent, SlotValues};
use crate::target::{TargetResolver, passes_member_filter};
use crate::{Entity, EntityIndex, Plan, UtteranceContext};

/// The slots that say what the target is.
const TARGET_SLOTS: [&str; 5] = ["name", "area", "floor", "domain", "device_class"];

static MAPPINGS: LazyLock<Vec<IntentMapping>> = LazyLock::new(|| {
    parse_yaml(include_str!("../languages/recognised.yaml")).expect("the built-in file is tested")
});

/// One of Home Assistant's intents, with its slots.
pub struct RecognisedIntent {
    pub intent: String,
    pub slots: BTreeMap<String, Value>,
    pub has_question_mark: bool,
}

/// Home Assistant's translations of states, by their keys.
#[derive(Default)]
pub struct StateTranslations(pub HashMap<String, String>);

/// An entry of `languages/recognised.yaml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct IntentMapping {
    #[serde(rename = "intent")]
    intent_name: String,
    /// The slot that holds the value.
    #[serde(rename = "slot")]
    value_slot: Option<String>,
    /// The value that the slot must have.
    #[serde(rename = "equals")]
    required_value: Option<Value>,
    #[serde(rename = "does", deserialize_with = "shared")]
    action: Arc<Intent>,
}

fn shared<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Arc<Intent>, D::Error> {
    Intent::deserialize(deserializer).map(Arc::new)
}

impl StateTranslations {
    pub(crate) fn get(&self, entity: &Entity, state: &str) -> Option<&str> {
        let translation_for_class = |class| {
            self.0.get(&format!("component.{}.entity_component.{class}.state.{state}", entity.domain()))
        };
        entity
            .device_class
            .as_deref()
            .and_then(translation_for_class)
            .or_else(|| translation_for_class("_"))
            .map(String::as_str)
    }
}

impl IntentMapping {
    /// A slot that nothing reads may change the meaning, so there must be none.
    fn fits(&self, recognised: &RecognisedIntent) -> bool {
        let mut value_slots =
            recognised.slots.iter().filter(|(slot, _)| !TARGET_SLOTS.contains(&slot.as_str()));
        let (slot, value) = value_slots.next().unzip();
        self.intent_name == recognised.intent
            && self.value_slot.as_ref() == slot
            && (self.required_value.is_none() || self.required_value.as_ref() == value)
            && value_slots.next().is_none()
    }
}

impl EntityIndex {
    /// `None` unless it is one clear request for entities that are in this index.
    pub fn plan_recognised(
        self: &Arc<Self>,
        recognised: &RecognisedIntent,
        context: &UtteranceContext<'_>,
    ) -> Option<Plan> {
        let resolved_intent =
            MAPPINGS.iter().filter(|mapping| mapping.fits(recognised)).find_map(|mapping| {
                let value =
                    mapping.value_slot.as_ref().and_then(|slot| recognised.slots.get(slot)).map(|value| {
                        match value {
                            Value::String(text) => text.trim().into(),
                            other => other.clone(),
                        }
                    });
                let targets = self.recognised_targets(recognised, &mapping.action, context)?;
                Some(ResolvedIntent {
                    index: self.clone(),
                    intent: mapping.action.clone(),
                    targets,
                    values: SlotValues { value, ..SlotValues::default() },
                })
            })?;
        if recognised.has_question_mark && resolved_intent.intent.has_side_effects() {
            return None;
        }
        match Meaning::confirm_if_needed(vec![resolved_intent.clone()]) {
            Meaning::ResolvedIntents(_) => Some(Plan {
                calls: resolved_intent.calls(context.states)?,
                reply_source: ReplySource::Translated(resolved_intent, StateTranslations::default()),
            }),
            question => self.plan(question, context),
        }
    }

    fn recognised_targets(
        &self,
        recognised: &RecognisedIntent,
        intent: &Intent,
        context: &UtteranceContext<'_>,
    ) -> Option<EntityPositions> {
        let slots = &recognised.slots;
        let slot_text =
            |slot: &str| Some(self.language.normalise(slots.get(slot)?.as_str().unwrap_or_default()));
        let place = match (slot_text("area"), slot_text("floor")) {
            (Some(area), _) => Some(&self.places.get(&area)?.area_entities),
            (None, Some(floor)) => Some(&self.places.get(&floor)?.floor_entities),
            (None, None) => None,
        };
        // A slot holds one value or a list of them.
        let slot_allows = |slot: &str, entity_value: Option<&str>| match slots.get(slot) {
            Some(Value::Array(values)) => values.iter().any(|value| value.as_str() == entity_value),
            Some(value) => value.as_str() == entity_value,
            None => true,
        };
        let speaker_area_entities = context.area_id.and_then(|area_id| self.entities_by_area_id.get(area_id));
        let resolver = TargetResolver {
            index: self,
            intent,
            states: context.states,
            speaker_area_entities,
            pronoun_targets: &|| None,
        };
        let fits = |&position: &usize| {
            let entity = &self.entities[position];
            passes_member_filter(place, position)
                && slot_allows("domain", Some(entity.domain()))
                && slot_allows("device_class", entity.device_class.as_deref())
        };
        let candidates = |positions: &mut dyn Iterator<Item = usize>| -> EntityPositions {
            positions.filter(|position| fits(position) && resolver.intent_applies_to(*position)).collect()
        };
        let mut found = match slot_text("name") {
            Some(name) => candidates(&mut self.names.get(&name)?.exact_matches.iter().copied()),
            None => {
                let all = resolver.prefer_non_groups(candidates(&mut (0..self.entities.len())));
                if slots.contains_key("domain") && !all.is_empty() {
                    return Some(all);
                } else if intent.default_target == DefaultTarget::Nothing {
                    return None;
                }
                resolver.narrow_to_preferred_state(all)
            }
        };
        if found.len() > 1 {
            found.retain(|&position| {
                speaker_area_entities.is_some() && passes_member_filter(speaker_area_entities, position)
            });
        }
        if found.len() == 1 { Some(found) } else { None }
    }
}

impl Plan {
    /// The domains whose states its reply needs translations of.
    pub fn domains_to_translate(&self) -> Vec<String> {
        let ReplySource::Translated(resolved_intent, _) = &self.reply_source else { return Vec::new() };
        let mut domains: Vec<_> =
            resolved_intent.entities().map(|entity| entity.domain().to_owned()).collect();
        domains.dedup();
        domains
    }

    pub fn set_state_translations(&mut self, translations: StateTranslations) {
        if let ReplySource::Translated(_, stored_translations) = &mut self.reply_source {
            *stored_translations = translations;
        }
    }
}
