//! Keeps the day's spending in the store, which the gateway knows nothing about.

use caesar_config::settings::Llm;
use caesar_llm::Budget;
use caesar_store::{Entry, Memo, Store, StoreError};
use serde_json::json;

const TOPIC: &str = "budget";
const KEY: &str = "tokens";

pub(crate) async fn load(settings: &Llm, store: &Store) -> Result<Option<Budget>, StoreError> {
    let Some(limit) = settings.daily_token_budget else { return Ok(None) };
    let so_far = store.reader().memos(TOPIC).await?.remove(KEY).unwrap_or_default();
    let store = store.clone();
    Ok(Some(Budget::new(limit, so_far, move |spent, is_used_up| {
        let row = is_used_up
            .then(|| Entry::new("llm.budget_spent", json!({"limit": limit, "tokens": spent.tokens})));
        store.note((Memo::set(TOPIC, KEY, spent), row));
    })))
}
