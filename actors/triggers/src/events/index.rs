//! Finds the triggers that watch an entity in one lookup, however many triggers there are.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use caesar_config::triggers::{EventFilter, Source, Trigger, TriggerFile};
use caesar_home::EntityState;
use caesar_store::Memo;
use chrono::{DateTime, Utc};

use super::watch::{Seen, Watch};

pub(super) const WATCHES: &str = "watch";

pub(super) fn filter_of(trigger: &Trigger) -> Option<&EventFilter> {
    match &trigger.source {
        Source::HaEvent(filter) if trigger.enabled => Some(filter),
        _ => None,
    }
}

/// The trigger and the entity in a stored watch's key.
pub(super) fn split_key(key: &str) -> (&str, &str) {
    key.split_once(' ').unwrap_or_default()
}

pub(super) struct Firing {
    pub(super) trigger: Arc<Trigger>,
    pub(super) from: String,
    pub(super) state: Arc<EntityState>,
    pub(super) memo: Memo,
}

#[derive(Default)]
pub(super) struct Index {
    triggers: Vec<Arc<Trigger>>,
    /// Filled in as entities are first seen.
    by_entity: HashMap<String, Watched>,
    /// From the store, for entities that have not been seen yet.
    stored: HashMap<String, Watch>,
    /// When each running `for_seconds` is over, with its watch's key.
    holds: BTreeSet<(DateTime<Utc>, String)>,
    unsaved: HashMap<String, Watch>,
}

struct Watched {
    latest: Option<Arc<EntityState>>,
    watches: Vec<(Arc<Trigger>, Watch)>,
}

impl Index {
    pub(super) fn new(file: &TriggerFile, stored: HashMap<String, Watch>) -> Self {
        let triggers = file
            .triggers
            .iter()
            .filter(|trigger| filter_of(trigger).is_some_and(EventFilter::is_about_states));
        Self { triggers: triggers.cloned().collect(), stored, ..Self::default() }
    }

    pub(super) fn see(&mut self, state: &Arc<EntityState>, now: DateTime<Utc>, firings: &mut Vec<Firing>) {
        self.look(state, None, now, firings);
    }

    /// For a state out of a snapshot, where changes may have been missed.
    pub(super) fn see_after_gap(
        &mut self,
        state: &Arc<EntityState>,
        now: DateTime<Utc>,
        firings: &mut Vec<Firing>,
    ) {
        let last_changed = state.last_changed.parse().ok().map(|then| now.min(then));
        self.look(state, last_changed, now, firings);
    }

    fn look(
        &mut self,
        state: &Arc<EntityState>,
        last_changed: Option<DateTime<Utc>>,
        now: DateTime<Utc>,
        firings: &mut Vec<Firing>,
    ) {
        let entity_id = &state.entity_id;
        let key = |trigger: &Trigger| format!("{} {entity_id}", trigger.id);
        if !self.by_entity.contains_key(entity_id) {
            let watching = self
                .triggers
                .iter()
                .filter(|trigger| filter_of(trigger).is_some_and(|filter| filter.covers(entity_id)));
            let watches = watching
                .map(|trigger| (trigger.clone(), self.stored.remove(&key(trigger)).unwrap_or_default()));
            self.by_entity.insert(entity_id.clone(), Watched { latest: None, watches: watches.collect() });
        }
        let Some(watched) = self.by_entity.get_mut(entity_id).filter(|watched| !watched.watches.is_empty())
        else {
            return;
        };
        watched.latest = Some(state.clone());
        for (trigger, watch) in &mut watched.watches {
            let Some(filter) = filter_of(trigger) else { continue };
            let was_held_until = watch.held_until();
            let seen = watch.see(filter, &state.state, now);
            last_changed.into_iter().for_each(|then| watch.count_from(filter, then));
            let seen = watch.ripen(&state.state, now).map_or(seen, |from| Seen::Fires { from });
            if let Some(until) = was_held_until.filter(|&until| Some(until) != watch.held_until()) {
                self.holds.remove(&(until, key(trigger)));
            }
            self.holds
                .extend(watch.held_until().filter(|&until| until > now).map(|until| (until, key(trigger))));
            if seen != Seen::Nothing {
                self.unsaved.insert(key(trigger), watch.clone());
            }
            if let Seen::Fires { from } = seen {
                let memo = Memo::set(WATCHES, key(trigger), &*watch);
                firings.push(Firing { trigger: trigger.clone(), from, state: state.clone(), memo });
            }
        }
    }

    pub(super) fn next_hold(&self) -> Option<DateTime<Utc>> {
        self.holds.first().map(|(until, _)| *until)
    }

    /// Looks again at each entity whose hold is over.
    pub(super) fn ripen(&mut self, now: DateTime<Utc>, firings: &mut Vec<Firing>) {
        while self.next_hold().is_some_and(|until| until <= now) {
            let latest = self
                .holds
                .pop_first()
                .and_then(|(_, key)| self.by_entity.get(split_key(&key).1)?.latest.clone());
            latest.iter().for_each(|state| self.see(state, now, firings));
        }
    }

    pub(super) fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty()
    }

    pub(super) fn take_unsaved(&mut self) -> Vec<Memo> {
        self.unsaved.drain().map(|(key, watch)| Memo::set(WATCHES, key, watch)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_that_went_and_came_back_in_a_gap_must_last_again() {
        let file = "triggers: [{id: a, prompt: p, entity_id: a.b, to: on, for_seconds: 10}]";
        let file = TriggerFile::parse("".as_ref(), file).unwrap();
        let at = |second| DateTime::from_timestamp(second, 0).unwrap();
        let state = |state: &str, since| {
            let (entity_id, last_changed) = ("a.b".into(), at(since).to_rfc3339());
            Arc::new(EntityState { entity_id, state: state.into(), last_changed, ..EntityState::default() })
        };
        // It came on at 1, and is next seen at 20. The last has a clock that is far ahead.
        for (since, next_hold) in [(1, None), (19, Some(at(29))), (999, Some(at(30)))] {
            let (mut index, mut firings) = (Index::new(&file, HashMap::new()), Vec::new());
            index.see(&state("off", 0), at(0), &mut firings);
            index.see(&state("on", 1), at(1), &mut firings);
            index.see_after_gap(&state("on", since), at(20), &mut firings);
            assert_eq!((index.next_hold(), firings.len()), (next_hold, usize::from(next_hold.is_none())));
            index.ripen(at(30), &mut firings);
            assert_eq!(firings.len(), 1);
        }
    }
}
