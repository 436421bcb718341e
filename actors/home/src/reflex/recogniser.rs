//! Asks Home Assistant what a sentence means. It uses the debug command, which carries nothing out.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use caesar_reflex::{EntityIndex, Exchange, Plan, RecognisedIntent, StateTranslations};
use serde::Deserialize;
use serde_json::Value;

use super::Utterance;
use crate::Home;
use crate::link::protocol::Command;

/// A longer text is no plain command, and the recogniser is slow on it.
const MAX_SENTENCE_BYTES: usize = 256;

#[derive(Deserialize)]
struct Recognitions {
    results: Vec<Option<Recognition>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Recognition {
    #[serde(rename = "match")]
    is_match: bool,
    /// `builtin`, or else `custom` or `trigger` for the owner's own sentences.
    source: String,
    intent: IntentName,
    details: BTreeMap<String, SlotDetail>,
}

#[derive(Default, Deserialize)]
struct IntentName {
    name: String,
}

#[derive(Deserialize)]
struct SlotDetail {
    value: Value,
}

#[derive(Deserialize)]
struct Translations {
    resources: HashMap<String, String>,
}

impl Home {
    pub(super) async fn recognise(
        &self,
        index: &Arc<EntityIndex>,
        utterance: &Utterance<'_>,
    ) -> Option<Plan> {
        let (text, language) = (utterance.text, utterance.language?);
        if text.len() > MAX_SENTENCE_BYTES
            || utterance.earlier_exchanges.first().is_some_and(Exchange::ends_in_a_question)
        {
            return None;
        }
        // The recogniser takes the room only from a device. Any device in it will do.
        let area_id = utterance.speaker.area_id.as_deref();
        let device_id =
            area_id.and_then(|id| self.inner.mirror.read().registry().device_in_area(id).map(Into::into));
        let command = Command::Recognise {
            sentences: [text.to_owned()],
            language: recogniser_language(language).to_owned(),
            device_id,
        };
        let answer = self
            .send_command::<Recognitions>(command)
            .await
            .inspect_err(|error| tracing::debug!(%error, "cannot use the recogniser"));
        let recognition = answer
            .ok()?
            .results
            .pop()?
            .filter(|recognition| recognition.is_match && recognition.source == "builtin")?;
        let recognised = RecognisedIntent {
            intent: recognition.intent.name,
            slots: recognition.details.into_iter().map(|(slot, detail)| (slot, detail.value)).collect(),
            has_question_mark: text.contains(caesar_reflex::QUESTION_MARKS),
        };
        let mut plan =
            self.with_utterance_context(utterance, |context| index.plan_recognised(&recognised, context))?;
        let command = Command::Translations {
            language: translation_language(language).to_owned(),
            category: "entity_component",
            integration: plan.domains_to_translate(),
        };
        if !plan.calls.is_empty()
            && let Ok(Translations { resources }) = self.send_command(command).await
        {
            plan.set_state_translations(StateTranslations(resources));
        }
        Some(plan)
    }
}

/// For a region that it has no sentences for, Home Assistant picks any variant: `de-AT` may get Swiss German.
fn recogniser_language(tag: &str) -> &str {
    match tag {
        "de-CH" | "pt-BR" | "sr-Latn" => tag,
        _ if tag.starts_with("zh") => tag,
        _ => without_region(tag),
    }
}

fn without_region(tag: &str) -> &str {
    tag.split(['-', '_']).next().unwrap_or(tag)
}

/// Home Assistant translates states for `de` and not for `de-AT`. It knows only a few regional variants.
fn translation_language(tag: &str) -> &str {
    match tag {
        "es-419" | "pt-BR" | "sr-Latn" | "zh-Hant" => tag,
        "zh-TW" | "zh-HK" => "zh-Hant",
        _ if tag.starts_with("zh") => "zh-Hans",
        _ => without_region(tag),
    }
}
