//! What a prompt or a plain command needs of the house. It also works with no Home Assistant set up.

use std::sync::{Arc, OnceLock};

use caesar_config::settings::Reflex;
use caesar_config::{FileError, Policy};
use caesar_gate::{ToolError, ToolErrorKind, parse_time};
use caesar_reflex::{Language, Plan};
use chrono::{DateTime, FixedOffset, Local, Utc};
use serde_json::Value;

use crate::Home;

#[derive(Clone)]
pub struct HomeView {
    home: Option<Home>,
    /// `None` if the reflex is off. The built-in English is parsed when it is first needed.
    language: Option<Arc<OnceLock<Arc<Language>>>>,
}

impl HomeView {
    /// Fails if the settings name a language file that cannot be used.
    pub fn new(home: Option<Home>, reflex: &Reflex) -> Result<Self, FileError> {
        let mut language = OnceLock::new();
        if let Some(path) = &reflex.language_path {
            let parsed = Language::parse(&caesar_config::read_text(path)?)
                .map_err(|error| FileError::new(path, None, error))?;
            language = Arc::new(parsed).into();
        }
        Ok(Self { home, language: if reflex.enabled { Some(Arc::new(language)) } else { None } })
    }

    /// It changes only when the house or the policy does, so that prompt caches stay warm.
    pub async fn outline(&self, policy: &Arc<Policy>) -> Arc<String> {
        match &self.home {
            Some(home) => home.outline(policy).await,
            None => Arc::default(),
        }
    }

    /// The calls that a plain sentence asks for, if there is no doubt of them.
    pub async fn understand(&self, text: &str, policy: &Arc<Policy>) -> Option<Plan> {
        let english =
            || Arc::new(Language::parse(Language::ENGLISH).expect("the built-in language is tested"));
        self.home.as_ref()?.understand(text, self.language.as_ref()?.get_or_init(english), policy).await
    }

    /// An entity's state, or one of its attributes.
    pub async fn read(&self, entity_id: &str, attribute: Option<&str>) -> Result<Value, ToolError> {
        let entity = self.home.as_ref().ok_or_else(ToolError::no_home_assistant)?.state(entity_id).await?;
        if !entity.is_available() {
            return Err(ToolErrorKind::Unavailable.because(format!("{entity_id} is unavailable")));
        }
        let Some(attribute) = attribute else { return Ok(entity.state.as_str().into()) };
        let value = entity.attributes.get(attribute).cloned();
        value.ok_or_else(|| ToolErrorKind::Unavailable.because(format!("{entity_id} has no such attribute")))
    }

    /// In Home Assistant's time zone, since the host is often left on UTC.
    pub fn now(&self) -> DateTime<FixedOffset> {
        match self.home.as_ref().and_then(Home::time_zone) {
            Some(zone) => Utc::now().with_timezone(&zone).fixed_offset(),
            None => Local::now().fixed_offset(),
        }
    }

    /// A time with no offset is local to the house.
    pub fn parse_time(&self, text: &str) -> Result<DateTime<Utc>, ToolError> {
        match self.home.as_ref().and_then(Home::time_zone) {
            Some(zone) => parse_time(text, zone),
            None => parse_time(text, Local),
        }
    }

    /// A line for the prompt when the house cannot be reached.
    pub fn outage_note(&self) -> Option<&'static str> {
        match &self.home {
            Some(home) if home.is_connected() => None,
            Some(_) => Some(
                "Home Assistant cannot be reached right now, so you can neither see nor control the house.",
            ),
            None => Some("No Home Assistant is set up, so you can neither see nor control the house."),
        }
    }
}
