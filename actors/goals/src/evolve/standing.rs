//! How one strategy has done.

use caesar_types::event::GoalOutcome;
use serde::Serialize;

use crate::{Episode, Fitness, Strategy};

/// A strategy that succeeds no more often must be this much cheaper to be better.
const THRIFT: f64 = 0.9;
/// For 90% confidence, on one side.
const Z: f64 = 1.2816;

/// Each figure is a mean over its episodes.
#[derive(Debug, Clone, Serialize)]
pub struct Standing {
    pub strategy: Strategy,
    pub episodes: u32,
    pub success: f64,
    pub tokens: f64,
    pub seconds: f64,
    pub fitness: Fitness,
    #[serde(skip)]
    successes: u32,
}

impl Standing {
    pub(super) fn new(strategy: Strategy) -> Self {
        Self {
            strategy,
            episodes: 0,
            success: 0.0,
            tokens: 0.0,
            seconds: 0.0,
            fitness: Fitness::new(),
            successes: 0,
        }
    }

    pub(super) fn add(&mut self, episode: &Episode) {
        self.episodes += 1;
        // What a delegate achieved is not this strategy's doing.
        self.successes += u32::from(episode.outcome == GoalOutcome::Complete && !episode.about.delegated);
        let count = f64::from(self.episodes);
        let include = |mean: &mut f64, value: f64| *mean += (value - *mean) / count;
        self.success = f64::from(self.successes) / count;
        include(&mut self.tokens, episode.about.cost.tokens as f64);
        include(&mut self.seconds, episode.about.cost.ms as f64 / 1e3);
        for (name, &value) in &episode.fitness {
            include(self.fitness.entry(name.clone()).or_insert(value), value);
        }
    }

    /// A short run of luck does not unseat a long record.
    pub(super) fn beats(&self, other: &Self) -> bool {
        let is_surer = self.success > other.success && self.least_success() > other.least_success();
        is_surer || (self.success >= other.success && self.tokens < THRIFT * other.tokens)
    }

    /// The lower end of Wilson's interval.
    fn least_success(&self) -> f64 {
        let (p, n) = (self.success, f64::from(self.episodes));
        (p + Z * Z / (2.0 * n) - Z * (p * (1.0 - p) / n + Z * Z / (4.0 * n * n)).sqrt()) / (1.0 + Z * Z / n)
    }
}
