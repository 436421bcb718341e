//! Shows the house to the brain, which does not know what Home Assistant is.

use std::sync::Arc;

use async_trait::async_trait;
use caesar_brain::Surroundings;
use caesar_config::Policy;
use caesar_gate::{ToolError, parse_time};
use caesar_home::Home;
use chrono::{DateTime, FixedOffset, Local, Utc};

pub(crate) struct House(pub(crate) Option<Home>);

#[async_trait]
impl Surroundings for House {
    async fn outline(&self, policy: &Arc<Policy>) -> Arc<str> {
        match &self.0 {
            Some(home) => home.outline(policy).await,
            None => Arc::default(),
        }
    }

    /// In the house's own zone, since the box is often left on UTC.
    fn now(&self) -> DateTime<FixedOffset> {
        match self.0.as_ref().and_then(Home::time_zone) {
            Some(zone) => Utc::now().with_timezone(&zone).fixed_offset(),
            None => Local::now().fixed_offset(),
        }
    }

    fn parse_time(&self, text: &str) -> Result<DateTime<Utc>, ToolError> {
        match self.0.as_ref().and_then(Home::time_zone) {
            Some(zone) => parse_time(text, zone),
            None => parse_time(text, Local),
        }
    }

    fn trouble(&self) -> Option<&'static str> {
        match &self.0 {
            Some(home) if home.is_connected() => None,
            Some(_) => Some(
                "Home Assistant cannot be reached right now, so you can neither see nor control the house.",
            ),
            None => Some("No Home Assistant is set up, so you can neither see nor control the house."),
        }
    }
}
