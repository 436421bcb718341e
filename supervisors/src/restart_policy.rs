//! When a failed child is tried again. The caller passes in the current time.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

/// A child that ran this long before losing a dependency starts its backoff afresh.
const STABLE_AFTER: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RestartPolicy {
    /// Restarts allowed within `restart_window`. One more crash means quarantine.
    pub max_restarts: u32,
    pub restart_window: Duration,
    pub backoff: Backoff,
    /// How long a quarantined child is left alone.
    pub quarantine_duration: Duration,
    /// A child with no heartbeat for this long has hung, which counts as a crash.
    pub heartbeat_timeout: Duration,
}

impl Default for RestartPolicy {
    fn default() -> Self {
        Self {
            max_restarts: 5,
            restart_window: Duration::from_secs(60),
            backoff: Backoff { initial: Duration::from_millis(100), max: Duration::from_secs(30) },
            quarantine_duration: Duration::from_secs(600),
            heartbeat_timeout: Duration::from_secs(90),
        }
    }
}

/// Delays that double up to a cap, jittered so that peers do not retry in step.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Backoff {
    pub initial: Duration,
    pub max: Duration,
}

impl Backoff {
    /// The pause before retry number `attempt`, counted from 0.
    pub fn delay(&self, attempt: u32) -> Duration {
        let ceiling = self.initial.saturating_mul(2u32.saturating_pow(attempt)).min(self.max);
        ceiling.mul_f64(0.75 + fastrand::f64() / 4.0)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum AfterCrash {
    RestartIn(Duration),
    Quarantine,
}

/// One child's recent failures.
#[derive(Debug, Default)]
pub(crate) struct FailureHistory {
    crashes: VecDeque<Instant>,
    dependency_retries: u32,
    ready_since: Option<Instant>,
}

impl FailureHistory {
    pub(crate) fn record_ready(&mut self, now: Instant) {
        self.ready_since = Some(now);
    }

    pub(crate) fn record_crash(&mut self, policy: &RestartPolicy, now: Instant) -> AfterCrash {
        // Old crashes expire only for a child that became ready. One whose every start times out
        // would otherwise crash too slowly to fill the window.
        if self.ready_since.take().is_some() {
            self.crashes.retain(|&at| now - at < policy.restart_window);
        }
        let earlier_crashes = u32::try_from(self.crashes.len()).unwrap_or(u32::MAX);
        if earlier_crashes >= policy.max_restarts {
            self.crashes.clear();
            return AfterCrash::Quarantine;
        }
        self.crashes.push_back(now);
        match earlier_crashes {
            0 => AfterCrash::RestartIn(Duration::ZERO),
            _ => AfterCrash::RestartIn(policy.backoff.delay(earlier_crashes - 1)),
        }
    }

    /// The pause before trying a missing dependency again.
    pub(crate) fn next_retry_delay(&mut self, policy: &RestartPolicy, now: Instant) -> Duration {
        if self.ready_since.take().is_some_and(|since| now - since >= STABLE_AFTER) {
            self.dependency_retries = 0;
        }
        let delay = policy.backoff.delay(self.dependency_retries);
        self.dependency_retries = self.dependency_retries.saturating_add(1);
        delay
    }
}
