//! The two recall tools.

mod full_text;
mod indexer;
mod search;
mod vectors;

use async_trait::async_trait;
use caesar_gate::{Effect, HouseTimeZone, Permit, Tool, ToolError, ToolErrorKind, ToolSpec};
use caesar_store::{AuditRow, StoreError};
use caesar_types::{Audience, AuditId, to_json};

pub(crate) use indexer::{Chunk, Indexer};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use vectors::VectorCache;

use crate::{Memory, RowFilter};

const MAX_STRING_CHARS: usize = 300;
const MAX_LIST_ITEMS: usize = 4;
const MAX_PAYLOAD_BYTES: usize = 2000;

/// Fields of an audit row's payload that are kept only to replay a decision. A recall leaves them out.
const REPLAY_ONLY_FIELDS: [&str; 3] = ["judged", "setup", "steps"];

/// Which recall tool: the latest audit rows, or a search by subject.
#[derive(Debug, Clone, Copy)]
pub enum RecallKind {
    Recent,
    Search,
}

impl RecallKind {
    pub const ALL: [Self; 2] = [Self::Recent, Self::Search];

    pub fn worker_id(self) -> &'static str {
        match self {
            Self::Recent => "memory_recall",
            Self::Search => "semantic_recall",
        }
    }

    pub fn spec(self) -> ToolSpec {
        let limit = json!({"type": "integer", "minimum": 1});
        match self {
            Self::Recent => {
                let event_type =
                    json!({"type": "string", "description": "Such as chat.completed or service.called"});
                let time = json!({"type": "string", "description": "Local ISO 8601 date or time"});
                let schema = json!({
                    "type": "object",
                    "properties": {"limit": limit, "event_type": event_type, "from": time, "to": time},
                    "additionalProperties": false,
                });
                ToolSpec::new(
                    "recall_memory",
                    Effect::Reads,
                    "The latest things that you did or were asked, newest first.",
                    schema,
                )
            }
            Self::Search => {
                let query = json!({"type": "string", "minLength": 1, "maxLength": 2000});
                let schema = json!({
                    "type": "object",
                    "properties": {"query": query, "limit": limit},
                    "required": ["query"],
                    "additionalProperties": false,
                });
                ToolSpec::new(
                    "semantic_recall",
                    Effect::Reads,
                    "Searches earlier chats for a subject.",
                    schema,
                )
            }
        }
    }
}

pub struct RecallTool {
    memory: Memory,
    kind: RecallKind,
    /// The house's time zone, which is not known until its link is up.
    house_tz: Box<dyn Fn() -> HouseTimeZone + Send + Sync>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    limit: Option<f64>,
    query: String,
    event_type: String,
    from: Option<String>,
    to: Option<String>,
}

#[derive(Serialize)]
struct RecentEvents {
    count: usize,
    events: Vec<RecentEvent>,
}

#[derive(Serialize)]
struct RecentEvent {
    id: AuditId,
    ts: String,
    event_type: String,
    payload: Value,
}

#[derive(Serialize)]
struct SearchResults {
    count: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    results: Vec<SearchResult>,
}

#[derive(Serialize)]
struct SearchResult {
    audit_log_id: AuditId,
    ts: String,
    event_type: String,
    text: String,
    distance: f64,
    payload: Value,
}

#[async_trait]
impl Tool for RecallTool {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        let (input, audience) = (permit.parse::<Input>()?, permit.origin().audience());
        let limit = |(default, max): (u32, u32)| input.limit.map_or(default, |limit| limit as u32).min(max);
        let (memory, settings, house_tz) = (&self.memory, &self.memory.settings, (self.house_tz)());
        let found = match self.kind {
            RecallKind::Recent => {
                let time =
                    |text: &Option<String>| text.as_deref().map(|text| house_tz.parse(text)).transpose();
                let filter = RowFilter {
                    event_types: input.event_type.split_whitespace().collect(),
                    from: time(&input.from)?,
                    to: time(&input.to)?,
                    limit: limit(settings.recall_memory_default_and_max),
                    ..RowFilter::default()
                };
                memory.recent_events(&filter, &audience, house_tz).await.map(to_json)
            }
            RecallKind::Search => memory
                .search_results(
                    input.query.trim(),
                    limit(settings.semantic_recall_default_and_max),
                    &audience,
                    house_tz,
                )
                .await
                .map(to_json),
        };
        found.map_err(|error| ToolErrorKind::Failed.because(error))
    }
}

impl Memory {
    pub fn recall_tool(
        &self,
        kind: RecallKind,
        house_tz: impl Fn() -> HouseTimeZone + Send + Sync + 'static,
    ) -> RecallTool {
        RecallTool { memory: self.clone(), kind, house_tz: Box::new(house_tz) }
    }

    async fn recent_events(
        &self,
        filter: &RowFilter<'_>,
        audience: &Audience,
        house_tz: HouseTimeZone,
    ) -> Result<RecentEvents, StoreError> {
        let rows = self.recallable_rows(filter, audience).await?;
        let event = |row: AuditRow| RecentEvent {
            payload: short_payload(&row),
            id: row.id,
            ts: local_time(&row, house_tz),
            event_type: row.event_type,
        };
        Ok(RecentEvents { count: rows.len(), events: rows.into_iter().map(event).collect() })
    }

    async fn search_results(
        &self,
        query: &str,
        limit: u32,
        audience: &Audience,
        house_tz: HouseTimeZone,
    ) -> Result<SearchResults, StoreError> {
        let searches_episodes = false;
        let found = self.search(query, searches_episodes, limit as usize, audience).await?;
        let result = |search::Hit { row, text, distance }| SearchResult {
            payload: short_payload(&row),
            audit_log_id: row.id,
            ts: local_time(&row, house_tz),
            event_type: row.event_type,
            text,
            distance: (distance * 1000.0).round() / 1000.0,
        };
        Ok(SearchResults {
            count: found.hits.len(),
            note: found.embed_error.map(|error| format!("Matched by words only, because {error}")),
            results: found.hits.into_iter().map(result).collect(),
        })
    }
}

fn local_time(row: &AuditRow, house_tz: HouseTimeZone) -> String {
    row.time().map_or_else(|| row.ts.clone(), |time| house_tz.format(time))
}

/// A row's payload, shortened. Otherwise a recall of earlier recalls would grow each time.
fn short_payload(row: &AuditRow) -> Value {
    fn shrink(value: &mut Value) {
        match value {
            Value::String(text) => {
                if let Some((end, _)) = text.char_indices().nth(MAX_STRING_CHARS) {
                    text.replace_range(end.., "…");
                }
            }
            Value::Array(items) => {
                let left_out = items.drain(..items.len().saturating_sub(MAX_LIST_ITEMS)).count();
                items.iter_mut().for_each(shrink);
                if left_out > 0 {
                    items.insert(0, format!("[{left_out} earlier items are left out]").into());
                }
            }
            Value::Object(fields) => {
                fields.retain(|_, field| !field.is_null() && *field != json!([]));
                fields.values_mut().for_each(shrink);
            }
            _ => {}
        }
    }
    let mut payload = row.json();
    if let Some(fields) = payload.as_object_mut() {
        fields.retain(|key, _| !REPLAY_ONLY_FIELDS.contains(&&**key));
    }
    shrink(&mut payload);
    let text = payload.to_string();
    if text.len() <= MAX_PAYLOAD_BYTES {
        payload
    } else {
        json!({"excerpt": text[..text.floor_char_boundary(MAX_PAYLOAD_BYTES)]})
    }
}
