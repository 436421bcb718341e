//! One strategy's success rate and cost.

use std::collections::BTreeMap;

use caesar_types::event::GoalOutcome;
use serde::Serialize;

use crate::{Episode, Fitness, Strategy};

/// To win on cost alone, a strategy must use less than this fraction of the other's tokens.
const MAX_COST_RATIO: f64 = 0.9;
/// The z-score for one-sided 90% confidence.
const Z_SCORE: f64 = 1.2816;

/// How one strategy has done over its episodes.
#[derive(Debug, Clone, Serialize)]
pub struct StrategyStats {
    pub strategy: Strategy,
    #[serde(rename = "episodes")]
    pub episode_count: u32,
    /// The success rate, from 0 to 1.
    #[serde(rename = "success")]
    pub success_rate: f64,
    /// The mean number of tokens that an episode used.
    #[serde(rename = "tokens")]
    pub mean_tokens: f64,
    /// The mean duration of an episode.
    #[serde(rename = "seconds")]
    pub mean_seconds: f64,
    /// The mean of each score.
    #[serde(rename = "fitness")]
    pub mean_fitness: Fitness,
    #[serde(skip)]
    successes: u32,
    /// How many episodes gave each fitness score. One whose `fitness` hook failed gives only `success`.
    #[serde(skip)]
    fitness_counts: BTreeMap<String, u32>,
}

impl StrategyStats {
    pub(super) fn new(strategy: Strategy) -> Self {
        Self {
            strategy,
            episode_count: 0,
            success_rate: 0.0,
            mean_tokens: 0.0,
            mean_seconds: 0.0,
            mean_fitness: Fitness::new(),
            successes: 0,
            fitness_counts: BTreeMap::new(),
        }
    }

    pub(super) fn add(&mut self, episode: &Episode) {
        self.episode_count += 1;
        // A success after delegation does not count for this strategy.
        self.successes += u32::from(episode.outcome == GoalOutcome::Complete && !episode.details.delegated);
        let count = f64::from(self.episode_count);
        let update_mean = |mean: &mut f64, value: f64| *mean += (value - *mean) / count;
        self.success_rate = f64::from(self.successes) / count;
        update_mean(&mut self.mean_tokens, episode.details.cost.tokens as f64);
        update_mean(&mut self.mean_seconds, episode.details.cost.duration_ms as f64 / 1e3);
        for (name, &value) in &episode.fitness {
            let samples = self.fitness_counts.entry(name.clone()).or_default();
            *samples += 1;
            let mean = self.mean_fitness.entry(name.clone()).or_default();
            *mean += (value - *mean) / f64::from(*samples);
        }
    }

    /// Also compares lower confidence bounds, so that a few lucky episodes cannot beat many good ones.
    pub(super) fn beats(&self, other: &Self) -> bool {
        let is_more_reliable = self.success_rate > other.success_rate
            && self.success_lower_bound() > other.success_lower_bound();
        is_more_reliable
            || (self.success_rate >= other.success_rate
                && self.mean_tokens < MAX_COST_RATIO * other.mean_tokens)
    }

    /// The lower end of Wilson's interval.
    fn success_lower_bound(&self) -> f64 {
        let (p, n) = (self.success_rate, f64::from(self.episode_count));
        (p + Z_SCORE * Z_SCORE / (2.0 * n)
            - Z_SCORE * (p * (1.0 - p) / n + Z_SCORE * Z_SCORE / (4.0 * n * n)).sqrt())
            / (1.0 + Z_SCORE * Z_SCORE / n)
    }
}
