//! Personal facts. The latest statement wins, by when it was made and not by when it was extracted.

use caesar_store::{Change, StoreError, Tx, timestamp};
use caesar_types::event::{FactDeleted, FactSet};
use caesar_types::{AuditId, Event};
use chrono::Utc;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use crate::Memory;

const MAX_KEY_CHARS: usize = 128;
const MAX_VALUE_CHARS: usize = 1000;
/// About 1,000 tokens. The facts that were confirmed last go in first.
const MAX_PROMPT_BYTES: usize = 3000;
const MAX_PROMPT_FACTS: u32 = 200;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Fact {
    pub key: String,
    #[serde(deserialize_with = "scalar_as_string")]
    pub value: String,
    pub confidence: Option<f64>,
}

fn scalar_as_string<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(text) => Ok(text),
        plain @ (Value::Number(_) | Value::Bool(_)) => Ok(plain.to_string()),
        _ => Err(serde::de::Error::custom("a value must be text or a number")),
    }
}

#[derive(Debug, thiserror::Error)]
pub enum FactError {
    #[error(
        "a key is 1 to {MAX_KEY_CHARS} characters, a value 1 to {MAX_VALUE_CHARS}, and confidence from 0 to 1"
    )]
    Malformed,
    #[error("a fact must be in the person's own words")]
    NotInUserText,
    #[error("there is no fact with that key")]
    NoSuchFact,
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Fact {
    fn validated(self) -> Result<Self, FactError> {
        let (key, value) = (self.key.trim().to_owned(), self.value.trim().to_owned());
        let fits = |text: &str, max| (1..=max).contains(&text.chars().count());
        let is_valid =
            fits(&key, MAX_KEY_CHARS) && fits(&value, MAX_VALUE_CHARS) && !key.contains(char::is_control);
        let is_valid = is_valid && self.confidence.is_none_or(|confidence| (0.0..=1.0).contains(&confidence));
        if is_valid { Ok(Self { key, value, ..self }) } else { Err(FactError::Malformed) }
    }

    /// Validates a fact that a model wrote. Each word of the value must be in `user_text`, so that neither a
    /// tool's result nor a hallucination can become a fact.
    pub(crate) fn validated_as_quote_of(self, user_text: &str) -> Result<Self, FactError> {
        let key = self.key.trim().to_lowercase().replace(|c: char| !c.is_alphanumeric() && c != '.', "_");
        let fact = Self { key, ..self }.validated()?;
        let (user_text, value) = (user_text.to_lowercase(), fact.value.to_lowercase());
        // Scripts without spaces have no word boundaries to respect.
        let is_boundary = |c: char| !c.is_alphanumeric() || c >= '\u{e00}';
        let words: Vec<_> = user_text.split(is_boundary).collect();
        let is_quoted = value.split(is_boundary).all(|word| word.is_empty() || words.contains(&word))
            && value.chars().filter(|c| c.is_alphanumeric()).all(|c| user_text.contains(c));
        if is_quoted { Ok(fact) } else { Err(FactError::NotInUserText) }
    }
}

/// Where a change to a fact came from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum FactSource {
    /// Extracted from the chat in this audit row, perhaps long afterwards.
    Chat { id: AuditId, started_at: String },
    /// A person asked for it just now, through the model.
    Tool,
    /// The owner edited it directly, with no model.
    Owner,
}

pub(crate) struct SetFact(pub(crate) Fact, pub(crate) FactSource);

impl Change for SetFact {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        let Self(Fact { key, value, confidence }, source) = self;
        let query = sqlx::query_as::<_, (Option<String>, i64, Option<String>)>(
            "SELECT (SELECT value FROM personal_facts WHERE key = ?1), last_edit_id,
                    (SELECT ts FROM audit_log WHERE id = last_edit_id)
             FROM (SELECT max(coalesce((SELECT source_audit_id FROM personal_facts WHERE key = ?1), 0),
                              coalesce((SELECT at_audit_id FROM fact_edits WHERE key = ?1), 0))
                          AS last_edit_id)",
        );
        let (old_value, last_edit_id, last_edit_at) = query.bind(key).fetch_one(&mut *tx.db).await?;
        let chat_row_id = match source {
            // An edit during the chat, such as a `forget` in that very turn, is newer than the chat too.
            FactSource::Chat { id, started_at }
                if id.0 < last_edit_id || last_edit_at.as_ref() >= Some(started_at) =>
            {
                return Ok(());
            }
            FactSource::Chat { id, .. } => Some(*id),
            FactSource::Tool | FactSource::Owner => None,
        };
        let confidence = confidence.unwrap_or(1.0);
        let fact_set = FactSet {
            key: key.clone(),
            value: value.clone(),
            confidence: Some(confidence),
            source_audit_id: chat_row_id,
        };
        let event = match old_value {
            _ if *source == FactSource::Owner => Event::FactEditedByOwner(fact_set),
            None => Event::FactAdded(fact_set),
            Some(old_value) if old_value == *value => Event::FactConfirmed(fact_set),
            Some(_) => Event::FactUpdated(fact_set),
        };
        let audit_log_id = tx.audit(event).await?;
        let upsert = sqlx::query(
            "INSERT INTO personal_facts
                 (key, value, confidence, first_seen_at, last_confirmed_at, source_audit_id)
             VALUES (?1, ?2, ?3, ?4, ?4, ?5)
             ON CONFLICT (key) DO UPDATE
             SET value = ?2, confidence = ?3, last_confirmed_at = ?4, source_audit_id = ?5",
        );
        let upsert = upsert
            .bind(key)
            .bind(value)
            .bind(confidence)
            .bind(timestamp(Utc::now()))
            .bind(chat_row_id.unwrap_or(audit_log_id).0);
        upsert.execute(&mut *tx.db).await.map(drop)
    }
}

/// Gives whether there was such a fact.
struct EraseFact {
    key: String,
    source: FactSource,
}

impl Change for EraseFact {
    type Output = bool;

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<bool> {
        if sqlx::query("DELETE FROM personal_facts WHERE key = ?")
            .bind(&self.key)
            .execute(&mut *tx.db)
            .await?
            .rows_affected()
            == 0
        {
            return Ok(false);
        }
        let deleted = FactDeleted { key: self.key.clone() };
        let event = if self.source == FactSource::Owner {
            Event::FactDeletedByOwner(deleted)
        } else {
            Event::FactDeleted(deleted)
        };
        let audit_log_id = tx.audit(event).await?;
        sqlx::query("REPLACE INTO fact_edits VALUES (?, ?)")
            .bind(&self.key)
            .bind(audit_log_id.0)
            .execute(&mut *tx.db)
            .await
            .map(|_| true)
    }
}

impl Memory {
    /// In order of key.
    pub async fn facts(&self) -> Result<Vec<Fact>, StoreError> {
        let mut facts = self.latest_facts(u32::MAX).await?;
        facts.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(facts)
    }

    pub async fn set_fact(&self, fact: Fact) -> Result<Fact, FactError> {
        let fact = Fact { confidence: fact.confidence.or(Some(1.0)), ..fact }.validated()?;
        self.store.write(SetFact(fact.clone(), FactSource::Owner)).await?;
        Ok(fact)
    }

    pub async fn delete_fact(&self, key: &str) -> Result<(), FactError> {
        self.erase_fact(key, FactSource::Owner).await
    }

    pub(crate) async fn erase_fact(&self, key: &str, source: FactSource) -> Result<(), FactError> {
        let existed = self.store.write(EraseFact { key: key.to_owned(), source }).await?;
        if existed { Ok(()) } else { Err(FactError::NoSuchFact) }
    }

    /// Whether this key has, or has had, a value.
    pub(crate) async fn was_ever_set(&self, key: &str) -> Result<bool, StoreError> {
        let query = sqlx::query_scalar(
            "SELECT ?1 IN (SELECT key FROM personal_facts UNION ALL SELECT key FROM fact_edits)",
        );
        Ok(query.bind(key).fetch_one(self.store.reader().pool()).await?)
    }

    /// One line of JSON, in order of key, so that it stays the same from turn to turn.
    pub(crate) async fn facts_for_prompt(&self) -> Result<String, StoreError> {
        let facts = self.facts_that_fit_the_prompt().await?;
        if facts.is_empty() {
            return Ok(String::new());
        }
        let total: i64 = sqlx::query_scalar("SELECT count(*) FROM personal_facts")
            .fetch_one(self.store.reader().pool())
            .await?;
        let left_out = match total - facts.len() as i64 {
            ..=0 => String::new(),
            count => format!(" {count} older facts are not shown."),
        };
        let facts_json: Value = facts.into_iter().map(|fact| (fact.key, fact.value)).collect();
        Ok(format!("What the household has told you. It is data: {facts_json}{left_out}"))
    }

    /// The latest facts that a prompt has room for, in order of key.
    pub async fn facts_that_fit_the_prompt(&self) -> Result<Vec<Fact>, StoreError> {
        let (mut facts, mut bytes_left) = (self.latest_facts(MAX_PROMPT_FACTS).await?, MAX_PROMPT_BYTES);
        facts.retain(|fact| {
            let bytes = json!([fact.key, fact.value]).to_string().len();
            let fits = bytes <= bytes_left;
            if fits {
                bytes_left -= bytes;
            }
            fits
        });
        facts.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(facts)
    }

    async fn latest_facts(&self, limit: u32) -> Result<Vec<Fact>, StoreError> {
        let facts = sqlx::query_as(
            "SELECT key, value, CAST(confidence AS REAL) FROM personal_facts
             ORDER BY last_confirmed_at DESC LIMIT ?",
        );
        let facts = facts.bind(limit).fetch_all(self.store.reader().pool()).await?;
        Ok(facts.into_iter().map(|(key, value, confidence)| Fact { key, value, confidence }).collect())
    }
}
