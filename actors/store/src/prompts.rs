//! Long texts that many rows share. Each is stored once, and a row holds its hash.

use std::collections::HashSet;

use chrono::{NaiveDate, Utc};
use data_encoding::HEXLOWER;
use ring::digest::{SHA256, digest};

use crate::{Change, Reader, Store, StoreError, Tx};

const MAX_CACHED_HASHES: usize = 256;

/// What has been written today, so that a repeat costs no write.
pub(crate) type PromptHashesStoredToday = HashSet<(NaiveDate, String)>;

impl Store {
    /// Stores a text, and returns the hash by which [`Reader::prompt`] finds the text.
    pub fn store_prompt(&self, text: &str) -> String {
        let hash = HEXLOWER.encode(&digest(&SHA256, text.as_bytes()).as_ref()[..16]);
        let (mut cache, today) = (self.prompts_stored_today.lock(), Utc::now().date_naive());
        if cache.len() >= MAX_CACHED_HASHES || self.fault().is_some() {
            cache.clear();
        }
        if cache.insert((today, hash.clone())) {
            self.record_later(StorePrompt { hash: hash.clone(), text: text.to_owned(), today });
        }
        hash
    }
}

struct StorePrompt {
    hash: String,
    text: String,
    today: NaiveDate,
}

impl Change for StorePrompt {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        let upsert = sqlx::query(
            "INSERT INTO prompts VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET last_used_on = ?3",
        );
        upsert
            .bind(&self.hash)
            .bind(&self.text)
            .bind(self.today.to_string())
            .execute(&mut *tx.db)
            .await
            .map(drop)
    }
}

impl Reader {
    pub async fn prompt(&self, hash: &str) -> Result<Option<String>, StoreError> {
        let text = sqlx::query_scalar("SELECT text FROM prompts WHERE hash = ?");
        Ok(text.bind(hash).fetch_optional(self.pool()).await?)
    }
}
