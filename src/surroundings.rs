//! Shows the house to the brain, which does not know what Home Assistant is.

use std::sync::{Arc, OnceLock};

use anyhow::Context;
use async_trait::async_trait;
use caesar_brain::Surroundings;
use caesar_config::Policy;
use caesar_config::settings::Reflex;
use caesar_gate::{Failure, ToolError, parse_time};
use caesar_home::Home;
use caesar_reflex::{Language, Plan};
use chrono::{DateTime, FixedOffset, Local, Utc};
use serde_json::Value;

pub(crate) struct House {
    home: Option<Home>,
    /// `None` if the reflex is off. English is read when it is first needed.
    language: Option<OnceLock<Arc<Language>>>,
}

impl House {
    pub(crate) fn new(home: Option<Home>, reflex: &Reflex) -> anyhow::Result<Self> {
        let own = reflex.language_path.as_deref().map(|path| {
            Language::parse(&caesar_config::read_text(path)?).with_context(|| path.display().to_string())
        });
        let language = own.transpose()?.map_or_else(OnceLock::new, |language| Arc::new(language).into());
        Ok(Self { home, language: reflex.enabled.then_some(language) })
    }
}

#[async_trait]
impl Surroundings for House {
    async fn outline(&self, policy: &Arc<Policy>) -> Arc<str> {
        match &self.home {
            Some(home) => home.outline(policy).await,
            None => Arc::default(),
        }
    }

    async fn understand(&self, text: &str, policy: &Arc<Policy>) -> Option<Plan> {
        let english =
            || Arc::new(Language::parse(Language::ENGLISH).expect("the built-in language is tested"));
        self.home.as_ref()?.understand(text, self.language.as_ref()?.get_or_init(english), policy).await
    }

    async fn read(&self, entity_id: &str, attribute: Option<&str>) -> Result<Value, ToolError> {
        let entity = self.home.as_ref().ok_or_else(ToolError::no_house)?.state(entity_id).await?;
        let value =
            attribute.map_or(Some(entity.state.as_str().into()), |key| entity.attributes.get(key).cloned());
        let lack = if entity.is_available() { "has no such attribute" } else { "is unavailable" };
        value
            .filter(|_| entity.is_available())
            .ok_or_else(|| Failure::Unavailable.because(format!("{entity_id} {lack}")))
    }

    /// In the house's own zone, since the box is often left on UTC.
    fn now(&self) -> DateTime<FixedOffset> {
        match self.home.as_ref().and_then(Home::time_zone) {
            Some(zone) => Utc::now().with_timezone(&zone).fixed_offset(),
            None => Local::now().fixed_offset(),
        }
    }

    fn parse_time(&self, text: &str) -> Result<DateTime<Utc>, ToolError> {
        match self.home.as_ref().and_then(Home::time_zone) {
            Some(zone) => parse_time(text, zone),
            None => parse_time(text, Local),
        }
    }

    fn trouble(&self) -> Option<&'static str> {
        match &self.home {
            Some(home) if home.is_connected() => None,
            Some(_) => Some(
                "Home Assistant cannot be reached right now, so you can neither see nor control the house.",
            ),
            None => Some("No Home Assistant is set up, so you can neither see nor control the house."),
        }
    }
}
