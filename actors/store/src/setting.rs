//! Values that the operator stores, such as `llm.system_prompt`.

use caesar_types::Event;
use caesar_types::event::SettingUpdated;
use chrono::Utc;

use crate::{Change, Reader, StoreError, Tx, timestamp};

/// Sets a value or, with `None`, clears it.
pub struct SetSetting {
    pub key: &'static str,
    pub value: Option<String>,
}

impl Change for SetSetting {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        let query = match &self.value {
            Some(value) => sqlx::query("REPLACE INTO app_settings (value, updated_at, key) VALUES (?, ?, ?)")
                .bind(value)
                .bind(timestamp(Utc::now())),
            None => sqlx::query("DELETE FROM app_settings WHERE key = ?"),
        };
        query.bind(self.key).execute(&mut *tx.db).await?;
        let row = SettingUpdated { key: self.key.to_owned(), value: self.value.clone() };
        tx.audit(Event::SettingUpdated(row)).await.map(drop)
    }
}

impl Reader {
    pub async fn setting(&self, key: &str) -> Result<Option<String>, StoreError> {
        let value = sqlx::query_scalar("SELECT value FROM app_settings WHERE key = ?");
        value
            .bind(key)
            .fetch_optional(self.pool())
            .await
            .map_err(|error| self.to_store_error_noting_damage(error))
    }
}
