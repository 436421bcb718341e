//! Small values that actors keep across restarts.

use std::collections::HashMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Change, Reader, StoreError, Tx};

/// Sets or removes one value.
#[derive(Debug, Clone)]
pub struct Memo {
    topic: &'static str,
    key: String,
    json: Option<String>,
}

impl Memo {
    pub fn set(topic: &'static str, key: impl Into<String>, value: impl Serialize) -> Self {
        Self { topic, key: key.into(), json: serde_json::to_string(&value).ok() }
    }

    pub fn remove(topic: &'static str, key: impl Into<String>) -> Self {
        Self { topic, key: key.into(), json: None }
    }
}

impl Change for Memo {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        let query = match &self.json {
            Some(json) => sqlx::query("REPLACE INTO memos (value, topic, key) VALUES (?, ?, ?)").bind(json),
            None => sqlx::query("DELETE FROM memos WHERE topic = ? AND key = ?"),
        };
        query.bind(self.topic).bind(&self.key).execute(&mut *tx.db).await.map(drop)
    }
}

impl Reader {
    /// The memos of one topic, by key. A value that is not a `T` counts as absent.
    pub async fn memos<T: DeserializeOwned>(&self, topic: &str) -> Result<HashMap<String, T>, StoreError> {
        let rows = sqlx::query_as::<_, (String, String)>("SELECT key, value FROM memos WHERE topic = ?");
        let rows = rows
            .bind(topic)
            .fetch_all(self.pool())
            .await
            .map_err(|error| self.to_store_error_noting_damage(error))?;
        Ok(rows
            .into_iter()
            .filter_map(|(key, json)| Some((key, serde_json::from_str(&json).ok()?)))
            .collect())
    }
}
