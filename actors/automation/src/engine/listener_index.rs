//! Finds who is listening for a happening in one lookup, however many triggers and runs there are.

use std::collections::{BTreeSet, HashMap};

use caesar_types::EntityId;
use chrono::{DateTime, Utc};

use super::{AutomationIndex, RunKey};
use crate::Subscription;
use crate::trigger::{Topic, WakeConditions};

/// In the order in which they hear of a happening: triggers as they were written, then runs as they began.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Listener {
    /// An automation's trigger, by its position.
    Trigger(AutomationIndex, usize),
    /// Keeps up the subscriptions to the events that an automation's runs may wait for, so that none is
    /// missed at the start of a wait.
    SubscriptionsForWaitSteps(AutomationIndex),
    Run(RunKey),
    /// Follows Home Assistant's own runs, to compare shadow runs with them.
    Comparison,
}

#[derive(Default)]
pub(super) struct ListenerIndex {
    listeners: HashMap<Topic, BTreeSet<Listener>>,
    timers: BTreeSet<(DateTime<Utc>, Listener)>,
    wake_conditions_by_listener: HashMap<Listener, WakeConditions>,
    /// Whether [`subscriptions`](Self::subscriptions) has changed since this was last cleared.
    pub(super) have_subscriptions_changed: bool,
}

impl ListenerIndex {
    /// Replaces a listener's wake conditions. Empty ones remove the listener.
    pub(super) fn set(&mut self, listener: Listener, wake_conditions: WakeConditions) {
        let old = self.wake_conditions_by_listener.remove(&listener).unwrap_or_default();
        if old.wake_at != wake_conditions.wake_at {
            if let Some(time) = old.wake_at {
                self.timers.remove(&(time, listener));
            }
            self.timers.extend(wake_conditions.wake_at.map(|time| (time, listener)));
        }
        if old.topics != wake_conditions.topics {
            for topic in old.topics {
                let was_last_listener = self
                    .listeners
                    .get_mut(&topic)
                    .is_some_and(|listeners| listeners.remove(&listener) && listeners.is_empty());
                if was_last_listener {
                    self.have_subscriptions_changed |= matches!(topic, Topic::Subscription(_));
                    self.listeners.remove(&topic);
                }
            }
            for topic in &wake_conditions.topics {
                let listeners = self.listeners.entry(topic.clone()).or_default();
                self.have_subscriptions_changed |=
                    listeners.is_empty() && matches!(topic, Topic::Subscription(_));
                listeners.insert(listener);
            }
        }
        if wake_conditions != WakeConditions::default() {
            self.wake_conditions_by_listener.insert(listener, wake_conditions);
        }
    }

    pub(super) fn remove(&mut self, listener: Listener) {
        self.set(listener, WakeConditions::default());
    }

    pub(super) fn listeners_of(&self, topic: &Topic) -> Vec<Listener> {
        self.listeners.get(topic).into_iter().flatten().copied().collect()
    }

    pub(super) fn listeners_of_entity(&self, entity_id: &EntityId) -> Vec<Listener> {
        let topics =
            [Topic::Entity(entity_id.clone()), Topic::Domain(entity_id.domain().into()), Topic::AllEntities];
        let mut listeners: Vec<_> =
            topics.iter().filter_map(|topic| self.listeners.get(topic)).flatten().copied().collect();
        listeners.sort_unstable();
        listeners.dedup();
        listeners
    }

    pub(super) fn next_timer(&self) -> Option<DateTime<Utc>> {
        self.timers.first().map(|(time, _)| *time)
    }

    pub(super) fn timer_of(&self, listener: Listener) -> Option<DateTime<Utc>> {
        self.wake_conditions_by_listener.get(&listener)?.wake_at
    }

    /// Those whose time has come, the earliest first. Each keeps its timer until its wake conditions are set again.
    pub(super) fn due_listeners(&self, now: DateTime<Utc>) -> Vec<Listener> {
        self.timers.iter().take_while(|(time, _)| *time <= now).map(|(_, listener)| *listener).collect()
    }

    pub(super) fn subscriptions(&self) -> impl Iterator<Item = &Subscription> {
        subscriptions_among(self.listeners.keys())
    }

    pub(super) fn subscriptions_of(&self, listener: Listener) -> impl Iterator<Item = &Subscription> {
        subscriptions_among(
            self.wake_conditions_by_listener
                .get(&listener)
                .into_iter()
                .flat_map(|wake_conditions| &wake_conditions.topics),
        )
    }
}

fn subscriptions_among<'a>(
    topics: impl Iterator<Item = &'a Topic>,
) -> impl Iterator<Item = &'a Subscription> {
    topics.filter_map(|topic| match topic {
        Topic::Subscription(subscription) => Some(subscription),
        _ => None,
    })
}
