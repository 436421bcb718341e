//! Finds the triggers that watch an entity in one lookup, however many triggers there are.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use caesar_config::triggers::{EventFilter, Trigger, TriggerFile, TriggerSource};
use caesar_home::EntityState;
use caesar_store::Memo;
use caesar_types::EntityId;
use chrono::{DateTime, Utc};

use super::saved::{UnsavedWatches, WatchKey};
use super::watch::{Watch, WatchOutcome};
use crate::triggers::is_removed_or_disabled;

/// `None` unless it is an enabled trigger on Home Assistant's events.
pub(super) fn event_filter_of(trigger: &Trigger) -> Option<&EventFilter> {
    match &trigger.source {
        TriggerSource::HaEvent(filter) if trigger.enabled => Some(filter),
        _ => None,
    }
}

/// A state change that fired a trigger, and whose run is not queued yet.
pub(super) struct Firing {
    pub(super) trigger: Arc<Trigger>,
    /// The entity's state before the change.
    pub(super) from: String,
    pub(super) state: Arc<EntityState>,
    pub(super) key: WatchKey,
    /// The watch after this change, to be written with the run.
    pub(super) memo: Memo,
}

#[derive(Default)]
pub(super) struct Index {
    file: Arc<TriggerFile>,
    /// Every entity that has been seen, even if nothing watches it.
    by_entity: HashMap<EntityId, WatchedEntity>,
    /// The watches whose entity has not been seen, or whose trigger was rejected.
    inactive_watches: HashMap<WatchKey, Watch>,
    /// When each running `for_seconds` will have elapsed.
    timers: BTreeSet<(DateTime<Utc>, WatchKey)>,
    firings: Vec<Firing>,
    pub(super) unsaved: UnsavedWatches,
}

struct WatchedEntity {
    latest_state: Arc<EntityState>,
    watches: Vec<(Arc<Trigger>, Watch)>,
}

impl Index {
    pub(super) fn new(stored: HashMap<WatchKey, Watch>) -> Self {
        Self { inactive_watches: stored, ..Self::default() }
    }

    pub(super) fn file(&self) -> &Arc<TriggerFile> {
        &self.file
    }

    /// Changes the triggers, and keeps the watches of those whose filter is the same. No entity is watched
    /// until it is seen again, so this gives the latest states for the caller to pass back in.
    pub(super) fn set_file(&mut self, file: Arc<TriggerFile>) -> Vec<Arc<EntityState>> {
        let states = self.by_entity.values().map(|entity| entity.latest_state.clone()).collect();
        self.deactivate(|_| true);
        let old_file = std::mem::replace(&mut self.file, file.clone());
        self.forget_inactive(|key| {
            let filter_in = |file: &TriggerFile| event_filter_of(file.get(&key.trigger_id)?).cloned();
            match filter_in(&file) {
                Some(new) => {
                    !new.covers(&key.entity_id) || filter_in(&old_file).is_some_and(|old| old != new)
                }
                None => is_removed_or_disabled(&file, &key.trigger_id),
            }
        });
        states
    }

    pub(super) fn observe(&mut self, state: &Arc<EntityState>, now: DateTime<Utc>) {
        self.update(state, None, now);
    }

    /// Takes the states of all entities, after a gap in which changes may have been missed.
    pub(super) fn observe_snapshot(&mut self, states: &[Arc<EntityState>], now: DateTime<Utc>) {
        let present: HashSet<_> = states.iter().map(|state| &state.entity_id).collect();
        self.deactivate(|entity_id| !present.contains(entity_id));
        for state in states {
            let last_changed = state.last_changed.parse().ok().map(|then| now.min(then));
            self.update(state, last_changed, now);
        }
    }

    /// Forgets an entity that Home Assistant removed.
    pub(super) fn remove(&mut self, entity_id: &EntityId) {
        self.deactivate(|other| other == entity_id);
        self.forget_inactive(|key| key.entity_id == *entity_id);
    }

    /// Forgets the entities that were missing from the last snapshot and have not appeared since.
    pub(super) fn forget_missing_entities(&mut self) {
        for (key, _) in
            self.inactive_watches.extract_if(|key, _| !self.by_entity.contains_key(&key.entity_id))
        {
            self.unsaved.remove(key);
        }
    }

    pub(super) fn next_timer(&self) -> Option<DateTime<Utc>> {
        self.timers.first().map(|(until, _)| *until)
    }

    /// Fires the triggers whose `for_seconds` has elapsed.
    pub(super) fn fire_elapsed(&mut self, now: DateTime<Utc>) {
        while self.next_timer().is_some_and(|until| until <= now)
            && let Some((_, key)) = self.timers.pop_first()
        {
            if let Some(entity) = self.by_entity.get(&key.entity_id) {
                self.observe(&entity.latest_state.clone(), now);
            }
        }
    }

    /// Each must be passed to [`UnsavedWatches::release`] once its run is queued or dropped.
    pub(super) fn take_firings(&mut self) -> Vec<Firing> {
        std::mem::take(&mut self.firings)
    }

    fn update(&mut self, state: &Arc<EntityState>, last_changed: Option<DateTime<Utc>>, now: DateTime<Utc>) {
        let key_for = |trigger: &Trigger| WatchKey {
            trigger_id: trigger.id.clone(),
            entity_id: state.entity_id.clone(),
        };
        let entity = self.by_entity.entry(state.entity_id.clone()).or_insert_with(|| {
            let watching = self.file.triggers.iter().filter(|trigger| {
                event_filter_of(trigger)
                    .is_some_and(|filter| filter.is_state_change() && filter.covers(&state.entity_id))
            });
            let watches = watching.map(|trigger| {
                (trigger.clone(), self.inactive_watches.remove(&key_for(trigger)).unwrap_or_default())
            });
            WatchedEntity { latest_state: state.clone(), watches: watches.collect() }
        });
        entity.latest_state = state.clone();
        for (trigger, watch) in &mut entity.watches {
            let Some(filter) = event_filter_of(trigger) else { continue };
            let key = key_for(trigger);
            if let Some(until) = watch.timer_ends_at() {
                self.timers.remove(&(until, key.clone()));
            }
            let mut outcome = watch.observe(filter, &state.state, now);
            if let Some(last_changed) = last_changed {
                watch.restart_timer_from(filter, last_changed);
            }
            if let Some(from) = watch.fire_elapsed(&state.state, now) {
                outcome = WatchOutcome::Fires { from };
            }
            if let Some(until) = watch.timer_ends_at()
                && until > now
            {
                self.timers.insert((until, key.clone()));
            }
            match outcome {
                WatchOutcome::NoAction => {}
                WatchOutcome::NeedsSaving => self.unsaved.set(key, watch),
                WatchOutcome::Fires { from } => {
                    let memo = self.unsaved.hold_for_run(key.clone(), watch);
                    self.firings.push(Firing {
                        trigger: trigger.clone(),
                        from,
                        state: state.clone(),
                        key,
                        memo,
                    });
                }
            }
        }
    }

    /// Stops watching the chosen entities, and moves their watches to `inactive_watches`.
    fn deactivate(&mut self, is_chosen: impl Fn(&EntityId) -> bool) {
        self.timers.retain(|(_, key)| !is_chosen(&key.entity_id));
        for (entity_id, entity) in self.by_entity.extract_if(|entity_id, _| is_chosen(entity_id)) {
            for (trigger, watch) in entity.watches {
                self.inactive_watches
                    .insert(WatchKey { trigger_id: trigger.id.clone(), entity_id: entity_id.clone() }, watch);
            }
        }
    }

    fn forget_inactive(&mut self, is_stale: impl Fn(&WatchKey) -> bool) {
        for (key, _) in self.inactive_watches.extract_if(|key, _| is_stale(key)) {
            self.unsaved.remove(key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(keys: &str) -> Arc<TriggerFile> {
        let text = format!("triggers: [{{id: a, prompt: p, entity_id: a.b, {keys}}}]");
        Arc::new(TriggerFile::parse("".as_ref(), &text).unwrap())
    }

    fn at(second: i64) -> DateTime<Utc> {
        DateTime::from_timestamp(second, 0).unwrap()
    }

    fn state(state: &str, since: i64) -> Arc<EntityState> {
        let (entity_id, last_changed) = ("a.b".into(), at(since).to_rfc3339());
        Arc::new(EntityState { entity_id, state: state.into(), last_changed, ..EntityState::default() })
    }

    /// An index that has seen `a.b` off, and has saved that.
    fn index(keys: &str) -> Index {
        let mut index = Index::default();
        index.set_file(file(keys));
        index.observe(&state("off", 0), at(0));
        assert_eq!(index.unsaved.take().len(), 1);
        index
    }

    #[test]
    fn a_state_that_went_and_came_back_in_a_gap_must_last_again() {
        // It came on at 1, and is next seen at 20. The last has a clock that is far ahead.
        for (since, next_timer) in [(1, None), (19, Some(at(29))), (999, Some(at(30)))] {
            let mut index = index("to: on, for_seconds: 10");
            index.observe(&state("on", 1), at(1));
            index.observe_snapshot(&[state("on", since)], at(20));
            assert_eq!(
                (index.next_timer(), index.firings.len()),
                (next_timer, usize::from(next_timer.is_none()))
            );
            index.fire_elapsed(at(30));
            assert_eq!(index.firings.len(), 1);
        }
    }

    #[test]
    fn a_watch_is_not_saved_until_its_run_is_queued() {
        let mut index = index("to: on");
        index.observe(&state("on", 1), at(1));
        index.observe(&state("off", 2), at(2));
        assert!(index.unsaved.take().is_empty());
        let firings = index.take_firings();
        index.unsaved.release(&firings[0].key);
        assert_eq!(index.unsaved.take().len(), 1);
    }

    #[test]
    fn a_reload_neither_repeats_a_change_nor_misses_the_next() {
        let mut index = index("to: on");
        for (now, firings) in [("on", 1), ("off", 1), ("on", 2)] {
            index.observe(&state(now, 1), at(1));
            let states = index.set_file(file("to: on"));
            index.observe_snapshot(&states, at(1));
            assert_eq!(index.firings.len(), firings);
        }
    }

    #[test]
    fn a_removed_entity_leaves_nothing_and_a_late_one_keeps_its_watch() {
        let mut late = index("to: on");
        late.observe_snapshot(&[], at(1));
        late.observe(&state("on", 2), at(2));
        assert_eq!(late.firings.len(), 1);

        let (mut removed, mut missing) = (index("to: on"), index("to: on"));
        removed.remove(&"a.b".into());
        missing.observe_snapshot(&[], at(1));
        missing.forget_missing_entities();
        for mut index in [removed, missing] {
            assert!(index.by_entity.is_empty() && index.inactive_watches.is_empty());
            assert_eq!(index.unsaved.take().len(), 1);
        }
    }
}
