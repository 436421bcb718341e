//! How watches are kept in the database.

use std::collections::HashMap;

use caesar_store::{Memo, Reader, StoreError};
use caesar_types::{EntityId, TriggerId};

use super::watch::Watch;

const WATCH_TOPIC: &str = "watch";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct WatchKey {
    pub(super) trigger_id: TriggerId,
    pub(super) entity_id: EntityId,
}

impl WatchKey {
    fn to_text(&self) -> String {
        format!("{} {}", self.trigger_id, self.entity_id)
    }
}

pub(super) async fn load(reader: &Reader) -> Result<HashMap<WatchKey, Watch>, StoreError> {
    let stored = reader.memos(WATCH_TOPIC).await?.into_iter().filter_map(|(key, watch)| {
        let (trigger_id, entity_id) = key.split_once(' ')?;
        Some((WatchKey { trigger_id: trigger_id.into(), entity_id: entity_id.into() }, watch))
    });
    Ok(stored.collect())
}

/// The changes to watches that are not on disk yet.
#[derive(Default)]
pub(super) struct UnsavedWatches {
    memos: HashMap<WatchKey, Memo>,
    /// How many of each watch's runs are on their way to the queue. If such a watch were saved first, a
    /// crash would leave the change marked as seen and its run lost.
    pending_run_counts: HashMap<WatchKey, usize>,
}

impl UnsavedWatches {
    pub(super) fn set(&mut self, key: WatchKey, watch: &Watch) {
        let memo = Memo::set(WATCH_TOPIC, key.to_text(), watch);
        self.memos.insert(key, memo);
    }

    pub(super) fn remove(&mut self, key: WatchKey) {
        let memo = Memo::remove(WATCH_TOPIC, key.to_text());
        self.memos.insert(key, memo);
    }

    /// Like [`set`](Self::set), but [`take`](Self::take) skips the watch until [`release`](Self::release).
    /// Gives the memo to write with the run.
    pub(super) fn hold_for_run(&mut self, key: WatchKey, watch: &Watch) -> Memo {
        let memo = Memo::set(WATCH_TOPIC, key.to_text(), watch);
        *self.pending_run_counts.entry(key.clone()).or_default() += 1;
        self.memos.insert(key, memo.clone());
        memo
    }

    pub(super) fn release(&mut self, key: &WatchKey) {
        match self.pending_run_counts.get_mut(key) {
            Some(runs) if *runs > 1 => *runs -= 1,
            _ => _ = self.pending_run_counts.remove(key),
        }
    }

    pub(super) fn has_any_to_save(&self) -> bool {
        self.memos.keys().any(|key| !self.pending_run_counts.contains_key(key))
    }

    pub(super) fn take(&mut self) -> Vec<Memo> {
        self.memos
            .extract_if(|key, _| !self.pending_run_counts.contains_key(key))
            .map(|(_, memo)| memo)
            .collect()
    }
}
