//! Rows of the audit log.

use caesar_types::{AuditId, Event, redacted};
use chrono::{DateTime, NaiveDateTime, Utc};
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::{Change, Tx};

/// UTC in the form that SQLite's `datetime()` compares with.
pub fn timestamp(time: DateTime<Utc>) -> String {
    time.format("%Y-%m-%d %H:%M:%S%.6f").to_string()
}

/// An audit row that is yet to be written, with the time at which its event happened.
#[derive(Debug, Clone)]
pub struct NewAuditRow {
    pub(crate) at: DateTime<Utc>,
    pub(crate) event_type: String,
    pub(crate) payload: Value,
}

impl NewAuditRow {
    /// Every row is made here, so this is where secrets are blanked.
    pub fn new(event: Event) -> Self {
        let (event_type, payload) = event.into_columns();
        Self { at: Utc::now(), event_type, payload: redacted(payload) }
    }

    /// The payload as JSON text, with no string longer than `max_chars` (0 is no limit).
    pub(crate) fn truncated_payload(&self, max_chars: usize) -> String {
        let full_json = self.payload.to_string();
        if max_chars == 0 || full_json.len() <= max_chars {
            return full_json;
        }
        let mut payload = self.payload.clone();
        truncate_strings(&mut payload, max_chars);
        payload.to_string()
    }
}

fn truncate_strings(value: &mut Value, max_chars: usize) {
    match value {
        Value::String(text) => {
            if let Some((end, _)) = text.char_indices().nth(max_chars) {
                let marker = format!("… [truncated, {} chars total]", text.chars().count());
                text.replace_range(end.., &marker);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| truncate_strings(item, max_chars)),
        Value::Object(fields) => fields.values_mut().for_each(|field| truncate_strings(field, max_chars)),
        _ => {}
    }
}

/// Whether some string in it was cut when its row was written.
pub fn is_truncated(value: &Value) -> bool {
    match value {
        Value::String(text) => text.ends_with(" chars total]") && text.contains("… [truncated, "),
        Value::Array(items) => items.iter().any(is_truncated),
        Value::Object(fields) => fields.values().any(is_truncated),
        _ => false,
    }
}

impl Change for NewAuditRow {
    type Output = AuditId;

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<AuditId> {
        tx.insert(self).await
    }
}

/// An audit row as it is stored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct AuditRow {
    pub id: AuditId,
    /// When the event happened, in the form of [`timestamp`].
    pub ts: String,
    pub event_type: String,
    /// JSON text.
    #[serde(serialize_with = "as_json")]
    pub payload: String,
}

impl AuditRow {
    pub fn time(&self) -> Option<DateTime<Utc>> {
        NaiveDateTime::parse_from_str(&self.ts, "%Y-%m-%d %H:%M:%S%.f").ok().map(|time| time.and_utc())
    }

    pub fn event(&self) -> Event {
        Event::read(&self.event_type, self.json())
    }

    /// The payload as it was stored, for showing it whole.
    pub fn json(&self) -> Value {
        parse_or_quote(&self.payload)
    }
}

/// A payload that is not JSON becomes a JSON string, because a row may have been inserted by hand.
fn parse_or_quote(payload: &str) -> Value {
    serde_json::from_str(payload).unwrap_or_else(|_| payload.into())
}

fn as_json<S: Serializer>(payload: &str, serializer: S) -> Result<S::Ok, S::Error> {
    parse_or_quote(payload).serialize(serializer)
}
