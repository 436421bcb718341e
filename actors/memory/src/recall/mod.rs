//! The two recall tools.

mod indexer;
mod search;
mod vectors;
mod words;

use caesar_gate::{Audience, Effect, Failure, ToolError, ToolSpec};
use caesar_store::{AuditId, Row, StoreError};
use serde_json::{Value, json};
use sqlx::AssertSqlSafe;

pub(crate) use indexer::{Chunk, Indexer};
pub(crate) use vectors::Vectors;

use crate::{Memory, audience};

const MAX_STRING_CHARS: usize = 300;
const MAX_LIST_ITEMS: usize = 4;
const MAX_PAYLOAD_BYTES: usize = 2000;
/// How many rows are looked through for those of a caller's own.
const MAX_ROWS_SEEN: u32 = 20_000;
const FOR_REPLAY: [&str; 3] = ["judged", "setup", "steps"];

#[derive(Debug, Clone, Copy)]
pub enum Recall {
    Recent,
    Search,
}

impl Recall {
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
                let schema =
                    json!({"type": "object", "properties": {"limit": limit, "event_type": event_type}});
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

impl Memory {
    pub async fn recall(&self, how: Recall, input: &Value, audience: &Audience) -> Result<Value, ToolError> {
        let limit = |(default, most): (u32, u32)| {
            input["limit"].as_f64().map_or(default, |limit| limit as u32).min(most)
        };
        let text = |key: &str| input[key].as_str().unwrap_or_default().trim();
        match how {
            Recall::Recent => {
                self.recent(text("event_type"), limit(self.settings.recent_limits), audience).await
            }
            Recall::Search => self.similar(text("query"), limit(self.settings.search_limits), audience).await,
        }
        .map_err(|error| Failure::Failed.because(error))
    }

    async fn recent(&self, event_type: &str, limit: u32, audience: &Audience) -> Result<Value, StoreError> {
        let (of_type, its_audience) =
            (if event_type.is_empty() { "?1 = ''" } else { "event_type = ?1" }, audience::of_row());
        let rows = sqlx::query_as(AssertSqlSafe(format!(
"SELECT id, ts, event_type, payload FROM audit_log WHERE {of_type} AND {its_audience} IN (?2, ?3)
             AND id > iif(?3 = '', 0, (SELECT max(id) FROM audit_log) - {MAX_ROWS_SEEN}) ORDER BY id DESC LIMIT ?4")));
        let rows = rows.bind(event_type).bind(&audience.0).bind(audience.caller()).bind(limit);
        let rows = rows.fetch_all(self.store.reader().pool()).await?;
        let rows = rows.into_iter().map(|(id, ts, event_type, payload)| Row {
            id: AuditId(id),
            ts,
            event_type,
            payload,
        });
        let events: Vec<_> = rows
            .map(|row| {
                json!({
                    "id": row.id,
                    "ts": row.ts,
                    "event_type": row.event_type,
                    "payload": brief(&row),
                })
            })
            .collect();
        Ok(json!({"count": events.len(), "events": events}))
    }

    async fn similar(&self, query: &str, limit: u32, audience: &Audience) -> Result<Value, StoreError> {
        let found = self.search(query, false, limit as usize, audience).await?;
        let results = found.hits.iter().map(|hit| {
            let (row, distance) = (&hit.row, (hit.distance * 1000.0).round() / 1000.0);
            json!({
                "audit_log_id": row.id,
                "ts": row.ts,
                "event_type": row.event_type,
                "text": hit.text,
                "distance": distance,
                "payload": brief(row),
            })
        });
        let mut result = json!({"count": found.hits.len(), "results": results.collect::<Value>()});
        if let Some(error) = found.by_words_only {
            result["note"] = format!("Matched by words only, because {error}").into();
        }
        Ok(result)
    }
}

/// Bounded, or a recall of earlier recalls would grow each time.
fn brief(row: &Row) -> Value {
    fn shrink(value: &mut Value) {
        match value {
            Value::String(text) => text
                .char_indices()
                .nth(MAX_STRING_CHARS)
                .map(|(end, _)| end)
                .into_iter()
                .for_each(|end| text.replace_range(end.., "…")),
            Value::Array(items) => {
                items.drain(..items.len().saturating_sub(MAX_LIST_ITEMS));
                items.iter_mut().for_each(shrink);
            }
            Value::Object(fields) => {
                fields.retain(|_, field| !field.is_null() && *field != json!([]));
                fields.values_mut().for_each(shrink);
            }
            _ => {}
        }
    }
    let mut payload = row.json();
    payload
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|key, _| !FOR_REPLAY.contains(&&**key)));
    shrink(&mut payload);
    let text = payload.to_string();
    if text.len() <= MAX_PAYLOAD_BYTES {
        payload
    } else {
        json!({"excerpt": text[..text.floor_char_boundary(MAX_PAYLOAD_BYTES)]})
    }
}
