//! Whole states from Home Assistant's recorder, for a backtest.

use std::collections::HashMap;
use std::ops::Range;

use caesar_gate::ToolError;
use caesar_types::{EntityId, EntityState};
use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::Home;
use crate::link::protocol::Command;
use crate::mirror::parse_fields_without_tokens;

#[derive(Deserialize)]
pub struct RecordedState {
    #[serde(skip)]
    pub entity_id: EntityId,
    /// Empty or `None` if the entity was removed.
    #[serde(rename = "s")]
    state: Option<String>,
    /// They stay text until they are needed, which takes far less memory.
    #[serde(rename = "a")]
    attributes: Option<Box<RawValue>>,
    /// Seconds since 1970.
    #[serde(rename = "lu")]
    last_updated: f64,
    /// `None` if it is the same as `last_updated`.
    #[serde(rename = "lc")]
    last_changed: Option<f64>,
}

impl RecordedState {
    /// When the state or its attributes were last updated.
    pub fn at(&self) -> DateTime<Utc> {
        time_from_unix_seconds(self.last_updated)
    }

    /// `None` if the entity was removed.
    pub fn to_state(&self) -> Option<EntityState> {
        Some(EntityState {
            entity_id: self.entity_id.clone(),
            state: self.state.clone().filter(|state| !state.is_empty())?,
            attributes: self
                .attributes
                .as_ref()
                .map(|json| parse_fields_without_tokens(json, &self.entity_id))
                .unwrap_or_default(),
            last_changed: time_from_unix_seconds(self.last_changed.unwrap_or(self.last_updated)).to_rfc3339(),
            last_updated: self.at().to_rfc3339(),
            ..EntityState::default()
        })
    }
}

fn time_from_unix_seconds(seconds: f64) -> DateTime<Utc> {
    DateTime::from_timestamp_micros((seconds * 1e6).round() as i64).unwrap_or_default()
}

impl Home {
    /// Every recorded change of these entities, in order of time. With `include_start_state`, their states at the
    /// range's start come first.
    pub async fn recorded_states(
        &self,
        entity_ids: &[EntityId],
        range: Range<DateTime<Utc>>,
        include_start_state: bool,
    ) -> Result<Vec<RecordedState>, ToolError> {
        let command = Command::History {
            start_time: range.start,
            end_time: range.end,
            entity_ids: entity_ids.to_vec(),
            minimal_response: false,
            no_attributes: false,
            significant_changes_only: false,
            include_start_time_state: include_start_state,
        };
        let mut all = Vec::new();
        for (entity_id, states) in self.send_command::<HashMap<EntityId, Vec<RecordedState>>>(command).await?
        {
            all.extend(
                states.into_iter().map(|state| RecordedState { entity_id: entity_id.clone(), ..state }),
            );
        }
        all.sort_by(|first, second| first.last_updated.total_cmp(&second.last_updated));
        Ok(all)
    }
}
