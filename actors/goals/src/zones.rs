//! A zone is a part of an environment in which only one goal runs at a time. A goal can leave two things
//! there for later goals: values in named slots (the blackboard), and signals, whose strength decays.

use std::collections::HashMap;
use std::sync::Arc;

use caesar_gate::{ToolError, ToolErrorKind};
use caesar_store::{Memo, Store, StoreError};
use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;
use utoipa::ToSchema;

use crate::{EnvironmentInfo, Strategy};

const BLACKBOARD_TOPIC: &str = "blackboard";
const SIGNALS_TOPIC: &str = "signals";
const MAX_SLOT_BYTES: usize = 16 << 10;
const MAX_SIGNALS: usize = 256;
/// A signal that has decayed below this is ignored, and later deleted.
const MIN_STRENGTH: f64 = 0.01;

/// A lock for each zone. None is ever removed: zones come from manifests, so there are few.
#[derive(Clone, Default)]
pub(crate) struct ZoneLocks(Arc<Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>>);

impl ZoneLocks {
    /// First come, first served.
    pub(crate) async fn lock(&self, zone: &str) -> OwnedMutexGuard<()> {
        let zone_lock = self.0.lock().entry(zone.to_owned()).or_default().clone();
        zone_lock.lock_owned().await
    }
}

/// A signal that a goal leaves in its zone.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Deposit)]
pub struct NewSignal {
    name: String,
    strength: f64,
    half_life_seconds: f64,
}

#[derive(Serialize, Deserialize)]
struct StoredSignal {
    zone: String,
    #[serde(rename = "at")]
    deposited_at: DateTime<Utc>,
    /// The signal as it was at `deposited_at`, before any decay.
    #[serde(rename = "deposit")]
    initial_signal: NewSignal,
}

impl StoredSignal {
    fn strength_at(&self, now: DateTime<Utc>) -> f64 {
        self.initial_signal.strength
            * 0.5_f64.powf(
                (now - self.deposited_at).abs().as_seconds_f64() / self.initial_signal.half_life_seconds,
            )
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

// A signal as a goal reads it, with its strength decayed to the present.
#[derive(Serialize, ToSchema)]
pub(crate) struct SensedSignal {
    name: String,
    zone: String,
    strength: f64,
}

#[derive(Clone, Copy)]
pub(crate) struct RemainingBudget {
    pub(crate) attempts: u32,
    pub(crate) tokens: u64,
}

/// A running goal's zone and budget. Its plugin reaches this through `/plugin/goals/{goal_id}`.
pub struct RunningGoal {
    pub(crate) store: Store,
    pub(crate) environment_info: EnvironmentInfo,
    pub(crate) zone: String,
    pub(crate) deadline: Instant,
    pub(crate) remaining_budget: Mutex<RemainingBudget>,
}

impl RunningGoal {
    pub(crate) fn new(
        store: &Store,
        environment_info: EnvironmentInfo,
        zone: String,
        deadline: Instant,
        strategy: &Strategy,
        tokens: u64,
    ) -> Self {
        Self {
            store: store.clone(),
            environment_info,
            zone,
            deadline,
            remaining_budget: Mutex::new(RemainingBudget { attempts: strategy.max_attempts, tokens }),
        }
    }

    pub async fn snapshot(&self) -> Result<GoalSnapshot, StoreError> {
        let RemainingBudget { attempts, tokens } = *self.remaining_budget.lock();
        let seconds_left = self.deadline.duration_since(Instant::now()).as_secs();
        Ok(GoalSnapshot {
            zone: self.zone.clone(),
            budget: GoalBudget { attempts_left: attempts, tokens_left: tokens, seconds_left },
            blackboard: self.blackboard().await?,
            signals: self.signals().await?,
        })
    }

    /// The values stored in this zone, by slot name.
    pub(crate) async fn blackboard(&self) -> Result<Map<String, Value>, StoreError> {
        let mut slot_values = self.store.reader().memos(BLACKBOARD_TOPIC).await?;
        Ok(self
            .environment_info
            .blackboard
            .slots
            .iter()
            .filter_map(|slot| Some((slot.clone(), slot_values.remove(&self.memo_key(slot))?)))
            .collect())
    }

    /// The signals within `perception_radius` steps along the manifest's list of zones, strongest first.
    pub(crate) async fn signals(&self) -> Result<Vec<SensedSignal>, StoreError> {
        let (zones, now) = (&self.environment_info.zones, Utc::now());
        let index = |zone: &String| zones.names.iter().position(|known| known == zone);
        let distance = |zone: &String| {
            if *zone == self.zone { Some(0) } else { Some(index(zone)?.abs_diff(index(&self.zone)?)) }
        };
        let mut nearby: Vec<StoredSignal> =
            self.store.reader().memos(SIGNALS_TOPIC).await?.into_values().collect();
        nearby.retain(|signal| {
            let is_near = distance(&signal.zone)
                .is_some_and(|steps| steps <= zones.perception_radius.unwrap_or(1) as usize);
            is_near && signal.strength_at(now) >= MIN_STRENGTH
        });
        nearby.sort_by(|a, b| b.strength_at(now).total_cmp(&a.strength_at(now)));
        let describe = |signal: &StoredSignal| SensedSignal {
            name: signal.initial_signal.name.clone(),
            zone: signal.zone.clone(),
            strength: (signal.strength_at(now) * 1e3).round() / 1e3,
        };
        Ok(nearby.iter().map(describe).collect())
    }

    pub async fn write_slot(&self, slot: &str, value: Value) -> Result<(), ToolError> {
        if !self.environment_info.blackboard.slots.iter().any(|declared| declared == slot) {
            return Err(ToolErrorKind::NotFound.because("that slot is not under [blackboard] in plugin.toml"));
        }
        if value.to_string().len() > MAX_SLOT_BYTES {
            return Err(ToolErrorKind::Invalid.because(format!("a slot holds {MAX_SLOT_BYTES} bytes")));
        }
        self.store.write(Memo::set(BLACKBOARD_TOPIC, self.memo_key(slot), value)).await.map_err(offline_error)
    }

    /// If this zone has a signal of the same name, its remaining strength is added to the new one.
    pub async fn deposit_signal(&self, mut initial_signal: NewSignal) -> Result<(), ToolError> {
        let is_valid = (1..=64).contains(&initial_signal.name.len())
            && (MIN_STRENGTH..=1e6).contains(&initial_signal.strength);
        if !is_valid || !(0.001..=2_592_000.0).contains(&initial_signal.half_life_seconds) {
            let rules =
                "a name is up to 64 bytes, a strength from 0.01 to 1e6, and a half-life up to 30 days";
            return Err(ToolErrorKind::Invalid.because(rules));
        }
        let (key, now) = (self.memo_key(&initial_signal.name), Utc::now());
        let mut stored_signals: HashMap<_, StoredSignal> =
            self.store.reader().memos(SIGNALS_TOPIC).await.map_err(offline_error)?;
        let mut memos: Vec<_> = stored_signals
            .extract_if(|_, old| old.strength_at(now) < MIN_STRENGTH)
            .map(|(key, _)| Memo::remove(SIGNALS_TOPIC, key))
            .collect();
        initial_signal.strength += stored_signals.remove(&key).map_or(0.0, |old| old.strength_at(now));
        if stored_signals.len() >= MAX_SIGNALS {
            return Err(
                ToolErrorKind::TargetUnavailable.because(format!("{MAX_SIGNALS} signals have yet to fade"))
            );
        }
        memos.push(Memo::set(
            SIGNALS_TOPIC,
            key,
            StoredSignal { zone: self.zone.clone(), deposited_at: now, initial_signal },
        ));
        self.store.write(memos).await.map_err(offline_error)
    }

    fn memo_key(&self, name: &str) -> String {
        json!([self.zone, name]).to_string()
    }
}

fn offline_error(error: StoreError) -> ToolError {
    ToolErrorKind::Offline.because(error)
}
