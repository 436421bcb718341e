//! Home Assistant's logbook: what changed, and what caused it.

use std::ops::Range;

use caesar_gate::{Permit, ToolError};
use caesar_types::EntityId;
use chrono::{DateTime, Utc};
use serde::Serialize;

use crate::Home;
use crate::link::protocol::{Command, LogbookEntry};
use crate::mirror::Snapshot;

const MAX_LINES: usize = 15;
/// How many entities are asked about when none is named.
const MAX_ENTITIES: usize = 300;

#[derive(Debug, Serialize)]
pub struct LogbookLine {
    at: String,
    entity_id: EntityId,
    state: String,
    cause: String,
}

impl Home {
    /// The latest changes of one entity, newest first. With none named, the changes of any visible entity
    /// whose cause is known.
    pub(crate) async fn logbook(
        &self,
        entity_id: Option<&EntityId>,
        range: Range<DateTime<Utc>>,
        permit: &Permit,
    ) -> Result<Vec<LogbookLine>, ToolError> {
        let (snapshot, policy) = (self.live_mirror().await?.snapshot(), permit.policy());
        let entity_ids: Vec<_> = match entity_id {
            Some(entity_id) => {
                self.visible_states(std::slice::from_ref(entity_id), policy).await?;
                vec![entity_id.clone()]
            }
            None => {
                let non_sensors =
                    snapshot.visible(policy).filter(|entity| !entity.domain().ends_with("sensor"));
                // In a large house, the limit leaves out those that have been still the longest.
                let mut non_sensors: Vec<_> = non_sensors.collect();
                non_sensors.sort_by(|a, b| b.last_changed.cmp(&a.last_changed));
                non_sensors.into_iter().take(MAX_ENTITIES).map(|entity| entity.entity_id.clone()).collect()
            }
        };
        // To Home Assistant, an empty list means every entity.
        if entity_ids.is_empty() {
            return Ok(Vec::new());
        }
        let entries: Vec<LogbookEntry> = self
            .send_command(Command::Logbook { start_time: range.start, end_time: range.end, entity_ids })
            .await?;
        let is_owner = permit.origin().audience().named_caller.is_none();
        let may_name = |entity_id: &str| is_owner || self.is_visible(entity_id, policy);
        let lines = entries.into_iter().rev().filter_map(|entry| {
            let cause = match cause_of(&entry, &snapshot, may_name) {
                Some(cause) => cause,
                None if entity_id.is_some() => "the device itself, or not recorded".into(),
                None => return None,
            };
            let at = self.house_tz().format(DateTime::from_timestamp(entry.when as i64, 0)?);
            Some(LogbookLine {
                at,
                entity_id: entry.entity_id?,
                state: self.house_tz().localise(&entry.state?),
                cause,
            })
        });
        Ok(lines.take(MAX_LINES).collect())
    }
}

/// An automation, a script or a person is named only if `may_name` its entity.
fn cause_of(entry: &LogbookEntry, snapshot: &Snapshot, may_name: impl Fn(&str) -> bool) -> Option<String> {
    let cause_entity_id = entry.context_entity_id.as_ref().filter(|entity_id| may_name(entity_id));
    let name = cause_entity_id.and(entry.context_name.as_ref());
    let cause = match (entry.context_event_type.as_deref(), name) {
        (Some("automation_triggered"), Some(name)) => format!("Home Assistant's automation {name:?}"),
        (Some("automation_triggered"), None) => "one of Home Assistant's automations".into(),
        (Some("script_started"), Some(name)) => format!("the script {name:?}"),
        (Some("script_started"), None) => "a script".into(),
        (Some("call_service"), _) => {
            format!("a call of {}.{}", entry.context_domain.as_ref()?, entry.context_service.as_ref()?)
        }
        _ => format!("a change of {}", cause_entity_id?),
    };
    let person = entry.context_user_id.as_deref().and_then(|user_id| {
        let mut people = snapshot.states.iter().filter(|entity| entity.domain() == "person");
        people.find(|person| person.text_attribute("user_id") == Some(user_id) && may_name(&person.entity_id))
    });
    Some(match person {
        Some(person) => format!("{cause}, from the account of {}", person.name()),
        None => cause,
    })
}
