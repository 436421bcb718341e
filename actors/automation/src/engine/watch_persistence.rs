//! Decides when watches are written, so that a sensor which changes each second does not wear out the disk.
//!
//! A watch that keeps changing and starts no run is deleted from the database until it has calmed down. A
//! crash meanwhile then finds nothing to compare with, which is safer than finding an old value.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use caesar_types::{EntityId, TriggerId};
use chrono::{DateTime, TimeDelta, Utc};

use crate::Definition;
use crate::definition::Trigger;
use crate::trigger::{TriggerState, Watch};

/// Changes that start no run are written together after this long.
const WRITE_DELAY: TimeDelta = TimeDelta::milliseconds(250);
/// How many changes in a row are written before the watch is held back.
const MAX_BURST: u32 = 8;
/// A watch has calmed down when it has not changed for this long.
const DEBOUNCE_TIME: TimeDelta = TimeDelta::minutes(10);
/// The same for a watch that may hold a timer, or is of `triggers.yaml`. A crash would lose more of those.
const SHORT_DEBOUNCE_TIME: TimeDelta = TimeDelta::seconds(5);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct WatchKey {
    id: TriggerId,
    /// The trigger's. An entry of `triggers.yaml` has one trigger, and its keys have none.
    fingerprint: Option<Arc<str>>,
    entity_id: EntityId,
    debounce_time: TimeDelta,
}

impl WatchKey {
    pub(super) fn new(definition: &Definition, trigger: &Trigger, entity_id: &EntityId) -> Self {
        let is_job = definition.job.is_some();
        Self {
            id: definition.id.clone(),
            fingerprint: if is_job { None } else { Some(trigger.fingerprint.clone()) },
            entity_id: entity_id.clone(),
            debounce_time: if is_job || trigger.has_duration() { SHORT_DEBOUNCE_TIME } else { DEBOUNCE_TIME },
        }
    }

    /// `id#fingerprint`, which is the part of the stored key before the space and the entity.
    fn stored_key_prefix(&self) -> String {
        match &self.fingerprint {
            Some(fingerprint) => format!("{}#{fingerprint}", self.id),
            None => self.id.to_string(),
        }
    }

    fn stored_key(&self) -> String {
        format!("{} {}", self.stored_key_prefix(), self.entity_id)
    }
}

/// A watch's recent changes.
struct Burst {
    count: u32,
    last_at: DateTime<Utc>,
    /// Its latest value, which is kept off the disk until the watch has calmed down.
    held_back: Option<Watch>,
}

#[derive(Default)]
pub(super) struct WatchPersistence {
    /// What is on disk for triggers that are not armed yet, by [`WatchKey::stored_key_prefix`].
    restored_watches: HashMap<String, BTreeMap<EntityId, Watch>>,
    /// By stored key. `None` deletes.
    pending: BTreeMap<String, Option<Watch>>,
    bursts: HashMap<WatchKey, Burst>,
    pending_since: Option<DateTime<Utc>>,
    /// When the first watch that is held back may have calmed down.
    next_debounce_check: Option<DateTime<Utc>>,
}

impl WatchPersistence {
    pub(super) fn restore(&mut self, stored_key: &str, watch: Watch) {
        if let Some((stored_key_prefix, entity_id)) = stored_key.rsplit_once(' ') {
            self.restored_watches
                .entry(stored_key_prefix.into())
                .or_default()
                .insert(entity_id.into(), watch);
        }
    }

    /// A trigger's state as it was stored.
    pub(super) fn take_restored_state(&mut self, definition: &Definition, trigger: &Trigger) -> TriggerState {
        let key_prefix = WatchKey::new(definition, trigger, &EntityId::default()).stored_key_prefix();
        TriggerState::restored(trigger, self.restored_watches.remove(&key_prefix).unwrap_or_default())
    }

    pub(super) fn delete_unused_restored_watches(&mut self, is_kept: impl Fn(&str) -> bool) {
        for (key_prefix, watches) in self.restored_watches.extract_if(|key_prefix, _| {
            !is_kept(key_prefix.rsplit_once('#').map_or(key_prefix, |(id, _)| id))
        }) {
            self.pending.extend(watches.keys().map(|entity_id| (format!("{key_prefix} {entity_id}"), None)));
        }
    }

    /// `None` for a watch that is gone.
    pub(super) fn record(&mut self, key: WatchKey, watch: Option<&Watch>, now: DateTime<Utc>) {
        let Some(watch) = watch else {
            self.bursts.remove(&key);
            return self.write(&key, None, now);
        };
        let burst =
            self.bursts.entry(key.clone()).or_insert(Burst { count: 0, last_at: now, held_back: None });
        if now - burst.last_at > key.debounce_time {
            (burst.count, burst.held_back) = (0, None);
        }
        (burst.count, burst.last_at) = (burst.count.saturating_add(1), now);
        if burst.count <= MAX_BURST {
            return self.write(&key, Some(watch.clone()), now);
        }
        if burst.held_back.replace(watch.clone()).is_none() {
            self.write(&key, None, now);
            self.next_debounce_check = Some(
                self.next_debounce_check
                    .map_or(now + key.debounce_time, |time| time.min(now + key.debounce_time)),
            );
        }
    }

    /// Ends a watch's burst, and writes it if it was held back.
    pub(super) fn write_now(&mut self, key: WatchKey) {
        if let Some(Burst { held_back: Some(watch), last_at, .. }) = self.bursts.remove(&key) {
            self.write(&key, Some(watch), last_at);
        }
    }

    fn write(&mut self, key: &WatchKey, watch: Option<Watch>, now: DateTime<Utc>) {
        self.pending.insert(key.stored_key(), watch);
        self.pending_since.get_or_insert(now);
    }

    /// When [`take`](Self::take) should next be called.
    pub(super) fn due_at(&self) -> Option<DateTime<Utc>> {
        let pending = if self.pending.is_empty() {
            None
        } else {
            Some(self.pending_since.unwrap_or_default() + WRITE_DELAY)
        };
        pending.into_iter().chain(self.next_debounce_check).min()
    }

    /// What is to be written, with the watches that have calmed down by `quiet_by`.
    pub(super) fn take(&mut self, quiet_by: DateTime<Utc>) -> BTreeMap<String, Option<Watch>> {
        if self.next_debounce_check.is_some_and(|time| time <= quiet_by) {
            for (key, burst) in
                self.bursts.extract_if(|key, burst| burst.last_at + key.debounce_time <= quiet_by)
            {
                self.pending.extend(burst.held_back.map(|watch| (key.stored_key(), Some(watch))));
            }
            let held_back = self.bursts.iter().filter(|(_, burst)| burst.held_back.is_some());
            // Checks are at least a second apart, because each looks at every watch.
            self.next_debounce_check = held_back
                .map(|(key, burst)| (burst.last_at + key.debounce_time).max(quiet_by + TimeDelta::seconds(1)))
                .min();
        }
        self.pending_since = None;
        std::mem::take(&mut self.pending)
    }
}
