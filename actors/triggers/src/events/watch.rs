//! Decides when one trigger fires for one entity. It does no I/O: the caller passes the state and the time.

use caesar_config::triggers::EventFilter;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

/// Stored, so that a restart neither repeats a change nor misses one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Watch {
    /// The last state, not counting gaps such as `unavailable`. `None` until the entity is first seen.
    #[serde(rename = "last")]
    last_state: Option<String>,
    /// A running `for_seconds`.
    #[serde(rename = "hold")]
    timer: Option<Timer>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Timer {
    /// The state before the change that started the timer.
    from: String,
    until: DateTime<Utc>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum WatchOutcome {
    NoAction,
    /// The watch changed in a way that affects whether a later state fires.
    NeedsSaving,
    Fires {
        from: String,
    },
}

impl Watch {
    pub(super) fn observe(&mut self, filter: &EventFilter, state: &str, now: DateTime<Utc>) -> WatchOutcome {
        if self.last_state.as_deref() == Some(state)
            || (self.last_state.is_some() && !is_known_state(filter, state))
        {
            return WatchOutcome::NoAction;
        }
        let Some(from) = self.last_state.replace(state.to_owned()) else { return WatchOutcome::NeedsSaving };
        let has_crossed = !has_threshold(filter) || !is_in_range(filter, &from);
        if is_firing_state(filter, state) && is_listed(&filter.from, &from) && has_crossed {
            if filter.for_duration.is_zero() {
                return WatchOutcome::Fires { from };
            }
            self.timer = Some(Timer { from, until: now + filter.for_duration });
            return WatchOutcome::NeedsSaving;
        }
        let has_returned = filter.to.is_empty() && !filter.from.is_empty() && is_listed(&filter.from, state);
        let is_cancelled = self.timer.is_some() && (has_returned || !is_firing_state(filter, state));
        if is_cancelled {
            self.timer = None;
        }
        // A value that changes but stays on the same side of its threshold need not be saved.
        let filter_matches = |state: &str| {
            (is_firing_state(filter, state), is_listed(&filter.from, state), is_in_range(filter, state))
        };
        if is_cancelled || filter_matches(state) != filter_matches(&from) {
            WatchOutcome::NeedsSaving
        } else {
            WatchOutcome::NoAction
        }
    }

    /// While CAESAR was not listening, the state may have changed and changed back. If the trigger waits for
    /// exactly one state, `for_seconds` is counted from Home Assistant's `last_changed`.
    pub(super) fn restart_timer_from(&mut self, filter: &EventFilter, last_changed: DateTime<Utc>) {
        if let Some(timer) = &mut self.timer
            && filter.to.len() == 1
            && !has_threshold(filter)
        {
            timer.until = timer.until.max(last_changed + filter.for_duration);
        }
    }

    pub(super) fn timer_ends_at(&self) -> Option<DateTime<Utc>> {
        self.timer.as_ref().map(|timer| timer.until)
    }

    /// If `for_seconds` has elapsed, ends the timer and gives the state from before it began. While the
    /// entity is unavailable nobody knows whether the state has lasted, so the timer waits.
    pub(super) fn fire_elapsed(&mut self, state: &str, now: DateTime<Utc>) -> Option<String> {
        let is_current = self.last_state.as_deref() == Some(state);
        self.timer.take_if(|timer| is_current && timer.until <= now).map(|timer| timer.from)
    }
}

/// `unavailable` and `unknown` are gaps in the record, unless the trigger asks about them.
fn is_known_state(filter: &EventFilter, state: &str) -> bool {
    !matches!(state, "unavailable" | "unknown")
        || filter.to.iter().chain(&filter.from).any(|named| named == state)
}

fn is_firing_state(filter: &EventFilter, state: &str) -> bool {
    is_listed(&filter.to, state) && (!has_threshold(filter) || is_in_range(filter, state))
}

/// An empty list stands for every state. `21` is `21.0`, and `true` is `on`.
fn is_listed(states: &[String], state: &str) -> bool {
    let is_same = |listed: &String| {
        listed.eq_ignore_ascii_case(state)
            || matches!((listed.as_str(), state), ("true", "on") | ("false", "off"))
            || listed.parse::<f64>().is_ok_and(|listed| state.parse() == Ok(listed))
    };
    states.is_empty() || states.iter().any(is_same)
}

fn has_threshold(filter: &EventFilter) -> bool {
    filter.above.or(filter.below).is_some()
}

fn is_in_range(filter: &EventFilter, state: &str) -> bool {
    state.parse::<f64>().is_ok_and(|n| {
        filter.above.is_none_or(|above| n > above) && filter.below.is_none_or(|below| n < below)
    })
}

#[cfg(test)]
mod tests {
    use caesar_config::triggers::{TriggerFile, TriggerSource};

    use super::*;

    /// One state a second, through a restart each time. `!` marks those at which the trigger fires.
    fn replay(keys: &str, states: &str) -> String {
        let file = TriggerFile::parse(
            "".as_ref(),
            &format!("triggers: [{{id: a, prompt: p, entity_id: a.b, {keys}}}]"),
        )
        .unwrap();
        let TriggerSource::HaEvent(filter) = &file.triggers[0].source else { panic!() };
        let mut stored = Watch::default();
        let states = states.replace('!', "");
        let marked = (0..).zip(states.split(' ')).map(|(second, state)| {
            let (mut watch, now) = (stored.clone(), DateTime::from_timestamp(second, 0).unwrap());
            let outcome = watch.observe(filter, state, now);
            let fires =
                matches!(outcome, WatchOutcome::Fires { .. }) || watch.fire_elapsed(state, now).is_some();
            if fires || outcome != WatchOutcome::NoAction {
                stored = watch;
            }
            format!("{state}{}", if fires { "!" } else { "" })
        });
        marked.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn only_a_real_change_fires() {
        for (keys, states) in [
            ("to: on", "on off on! on unavailable on unknown off unavailable on!"),
            ("to: on", "unavailable on!"),
            ("", "a b! b unavailable b a!"),
            ("to: unavailable", "on unavailable! on"),
            ("from: on, to: [off, idle]", "on off! idle on idle!"),
            ("to: 21", "20 21.0! 22"),
            ("above: 25", "26 27 25 25.5! 26 unknown 27 20 30!"),
            ("above: 0, below: 5", "9 3! 4 -1 2!"),
            ("to: on, for_seconds: 2", "off on on off on on on! on"),
            ("to: on, for_seconds: 2", "off on unavailable unavailable on! on"),
            ("to: on, for_seconds: 2", "off on unavailable unavailable off on on"),
            ("above: 25, for_seconds: 2", "20 26 27 28! 29"),
            ("from: home, for_seconds: 2", "home away work work! home away home home"),
        ] {
            assert_eq!(replay(keys, states), states, "{keys}");
        }
    }
}
