//! Zones. One goal at a time holds each, and what a goal leaves there is found by the next.

use std::collections::HashMap;
use std::sync::Arc;

use caesar_gate::{Failure, ToolError};
use caesar_store::{Memo, Store, StoreError};
use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;
use utoipa::ToSchema;

use crate::{Profile, Strategy};

const SLOTS: &str = "blackboard";
const SIGNALS: &str = "signals";
const MAX_SLOT_BYTES: usize = 16 << 10;
const MAX_SIGNALS: usize = 256;
/// Below this, a signal is gone.
const MIN_STRENGTH: f64 = 0.01;

/// Zones come from manifests, so there are few.
#[derive(Clone, Default)]
pub(crate) struct ZoneLocks(Arc<Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>>);

impl ZoneLocks {
    /// First come, first served.
    pub(crate) async fn lock(&self, zone: &str) -> OwnedMutexGuard<()> {
        let queue = self.0.lock().entry(zone.to_owned()).or_default().clone();
        queue.lock_owned().await
    }
}

/// A signal that a goal leaves in its zone.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Deposit {
    name: String,
    strength: f64,
    half_life_seconds: f64,
}

#[derive(Serialize, Deserialize)]
struct Signal {
    zone: String,
    at: DateTime<Utc>,
    deposit: Deposit,
}

impl Signal {
    fn strength(&self, now: DateTime<Utc>) -> f64 {
        self.deposit.strength
            * 0.5_f64.powf((now - self.at).abs().as_seconds_f64() / self.deposit.half_life_seconds)
    }
}

/// What a plugin may know of its running goal.
#[derive(Serialize, ToSchema)]
pub struct GoalSnapshot {
    zone: String,
    budget: GoalBudget,
    #[schema(value_type = Object)]
    blackboard: Map<String, Value>,
    signals: Vec<SensedSignal>,
}

#[derive(Serialize, ToSchema)]
struct GoalBudget {
    attempts_left: u32,
    tokens_left: u64,
    seconds_left: u64,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct SensedSignal {
    name: String,
    zone: String,
    strength: f64,
}

#[derive(Clone, Copy)]
pub(crate) struct Remaining {
    pub(crate) attempts: u32,
    pub(crate) tokens: u64,
}

/// A running goal's place in its zone, and its budget. Its plugin reaches this through the context.
pub struct RunningGoal {
    pub(crate) store: Store,
    pub(crate) profile: Profile,
    pub(crate) zone: String,
    pub(crate) deadline: Instant,
    pub(crate) remaining: Mutex<Remaining>,
}

impl RunningGoal {
    pub(crate) fn new(
        store: &Store,
        profile: Profile,
        zone: String,
        deadline: Instant,
        strategy: &Strategy,
        tokens: u64,
    ) -> Self {
        Self {
            store: store.clone(),
            profile,
            zone,
            deadline,
            remaining: Mutex::new(Remaining { attempts: strategy.max_attempts, tokens }),
        }
    }

    pub async fn snapshot(&self) -> Result<GoalSnapshot, StoreError> {
        let Remaining { attempts, tokens } = *self.remaining.lock();
        let seconds_left = self.deadline.duration_since(Instant::now()).as_secs();
        Ok(GoalSnapshot {
            zone: self.zone.clone(),
            budget: GoalBudget { attempts_left: attempts, tokens_left: tokens, seconds_left },
            blackboard: self.blackboard().await?,
            signals: self.signals().await?,
        })
    }

    pub(crate) async fn blackboard(&self) -> Result<Map<String, Value>, StoreError> {
        let mut all = self.store.reader().memos(SLOTS).await?;
        Ok(self
            .profile
            .blackboard
            .slots
            .iter()
            .filter_map(|slot| Some((slot.clone(), all.remove(&self.key(slot))?)))
            .collect())
    }

    /// Those within the perception radius, strongest first.
    pub(crate) async fn signals(&self) -> Result<Vec<SensedSignal>, StoreError> {
        let (zones, now) = (&self.profile.zones, Utc::now());
        let index = |zone: &String| zones.default.iter().position(|known| known == zone);
        let distance = |zone: &String| {
            if *zone == self.zone { Some(0) } else { Some(index(zone)?.abs_diff(index(&self.zone)?)) }
        };
        let mut sensed: Vec<Signal> = self.store.reader().memos(SIGNALS).await?.into_values().collect();
        sensed.retain(|signal| {
            let is_near = distance(&signal.zone)
                .is_some_and(|steps| steps <= zones.perception_radius.unwrap_or(1) as usize);
            is_near && signal.strength(now) >= MIN_STRENGTH
        });
        sensed.sort_by(|a, b| b.strength(now).total_cmp(&a.strength(now)));
        let describe = |signal: &Signal| SensedSignal {
            name: signal.deposit.name.clone(),
            zone: signal.zone.clone(),
            strength: (signal.strength(now) * 1e3).round() / 1e3,
        };
        Ok(sensed.iter().map(describe).collect())
    }

    pub async fn write(&self, slot: &str, value: Value) -> Result<(), ToolError> {
        if !self.profile.blackboard.slots.iter().any(|declared| declared == slot) {
            return Err(Failure::NotFound.because("that slot is not under [blackboard] in plugin.toml"));
        }
        if value.to_string().len() > MAX_SLOT_BYTES {
            return Err(Failure::Invalid.because(format!("a slot holds {MAX_SLOT_BYTES} bytes")));
        }
        self.store.write(Memo::set(SLOTS, self.key(slot), value)).await.map_err(offline)
    }

    /// It adds to what is left of a signal of the same name here.
    pub async fn deposit(&self, mut deposit: Deposit) -> Result<(), ToolError> {
        let is_sound =
            (1..=64).contains(&deposit.name.len()) && (MIN_STRENGTH..=1e6).contains(&deposit.strength);
        if !is_sound || !(0.001..=2_592_000.0).contains(&deposit.half_life_seconds) {
            let rules =
                "a name is up to 64 bytes, a strength from 0.01 to 1e6, and a half-life up to 30 days";
            return Err(Failure::Invalid.because(rules));
        }
        let (key, at) = (self.key(&deposit.name), Utc::now());
        let mut all: HashMap<_, Signal> = self.store.reader().memos(SIGNALS).await.map_err(offline)?;
        let mut memos: Vec<_> = all
            .extract_if(|_, old| old.strength(at) < MIN_STRENGTH)
            .map(|(key, _)| Memo::remove(SIGNALS, key))
            .collect();
        deposit.strength += all.remove(&key).map_or(0.0, |old| old.strength(at));
        if all.len() >= MAX_SIGNALS {
            return Err(Failure::Unavailable.because(format!("{MAX_SIGNALS} signals have yet to fade")));
        }
        memos.push(Memo::set(SIGNALS, key, Signal { zone: self.zone.clone(), at, deposit }));
        self.store.write(memos).await.map_err(offline)
    }

    fn key(&self, name: &str) -> String {
        json!([self.zone, name]).to_string()
    }
}

fn offline(error: StoreError) -> ToolError {
    Failure::Offline.because(error)
}
