//! Learns from episodes which strategy to begin with.

mod mutation;
mod stats;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::mutation::{MutationOptions, mutations};
pub use self::stats::StrategyStats;
use crate::{Episode, EpisodeStore, Strategy, files};

/// The best strategy found for each environment, stored in `var/archive.json`.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Archive {
    /// By the environment's fingerprint, `name@version`.
    #[serde(rename = "best")]
    pub best_strategies: BTreeMap<String, Strategy>,
}

impl Archive {
    fn path(episodes: &EpisodeStore) -> PathBuf {
        episodes.folder.with_file_name("archive.json")
    }

    pub fn load(episodes: &EpisodeStore) -> Result<Self, String> {
        let path = Self::path(episodes);
        if !path.exists() {
            return Ok(Self::default());
        }
        files::read_json(&path)
            .map_err(|error| format!("{error}; delete it, and `caesar evolve` makes it again"))
    }

    pub fn save(&self, episodes: &EpisodeStore) -> std::io::Result<()> {
        files::write_json(&Self::path(episodes), self)
    }
}

/// One environment's strategies, ranked.
#[derive(Debug, Default, Serialize)]
pub struct Ranking {
    /// The environment's `name@version`.
    pub fingerprint: String,
    /// The environment's name.
    pub plugin: String,
    /// The most successful first, and of those the cheapest.
    #[serde(rename = "standings")]
    pub strategies: Vec<StrategyStats>,
    /// The strategy in the archive, after `Evaluation::promote`.
    pub best: Option<Strategy>,
    /// `Evaluation::promote` has just put a new strategy in the archive.
    pub promoted: bool,
    /// Every episode has the same fitness, so fitness cannot rank the strategies.
    #[serde(rename = "is_flat")]
    pub is_fitness_constant: bool,
    /// The goal of its latest episode.
    pub last_goal: String,
}

/// The rankings of all environments.
#[derive(Debug, Default, Serialize)]
pub struct Rankings {
    /// How many episodes were ranked.
    pub episodes: usize,
    /// How many episodes were ignored because their outcome does not measure their strategy.
    pub left_out: usize,
    pub environments: Vec<Ranking>,
    /// Each damaged file, and what is wrong with it.
    #[serde(rename = "skipped")]
    pub damaged_files: Vec<String>,
}

impl Rankings {
    /// `episodes` come newest first.
    pub fn from_episodes(episodes: impl Iterator<Item = Result<Episode, String>>) -> Self {
        let (mut evaluation, mut rankings) = (Self::default(), BTreeMap::new());
        for episode in episodes {
            match episode {
                Ok(episode) if is_uninformative(&episode) => evaluation.left_out += 1,
                Ok(episode) => {
                    let Episode { plugin, details, fitness, .. } = &episode;
                    let fingerprint =
                        if details.fingerprint.is_empty() { plugin } else { &details.fingerprint };
                    let (ranking, first_fitness, strategies) =
                        rankings.entry(fingerprint.clone()).or_insert_with(|| {
                            let (fingerprint, plugin, last_goal) =
                                (fingerprint.clone(), plugin.clone(), details.goal.clone());
                            (
                                Ranking {
                                    fingerprint,
                                    plugin,
                                    last_goal,
                                    is_fitness_constant: true,
                                    ..Ranking::default()
                                },
                                fitness.clone(),
                                BTreeMap::new(),
                            )
                        });
                    ranking.is_fitness_constant &= fitness == first_fitness;
                    strategies
                        .entry(details.strategy.clone())
                        .or_insert_with(|| StrategyStats::new(details.strategy.clone()))
                        .add(&episode);
                    evaluation.episodes += 1;
                }
                Err(error) => evaluation.damaged_files.push(error),
            }
        }
        for (mut ranking, _, strategies) in rankings.into_values() {
            ranking.strategies = strategies.into_values().collect();
            ranking
                .strategies
                .sort_by(|a, b| b.success.total_cmp(&a.success).then(a.tokens.total_cmp(&b.tokens)));
            ranking.is_fitness_constant &=
                ranking.strategies.iter().map(|stats| stats.episodes).sum::<u32>() > 1;
            evaluation.environments.push(ranking);
        }
        evaluation
    }

    /// Puts into the archive each strategy that has proved better than the one there.
    pub fn promote(&mut self, archive: &mut Archive, min_episodes: u32) {
        for ranking in &mut self.environments {
            let archived = archive.best_strategies.get(&ranking.fingerprint);
            let current_best = ranking.strategies.iter().find(|stats| Some(&stats.strategy) == archived);
            let eligible = ranking
                .strategies
                .iter()
                .filter(|stats| stats.episodes >= min_episodes && stats.success > 0.0);
            let mut better =
                eligible.filter(|stats| current_best.is_none_or(|current_best| stats.beats(current_best)));
            if let Some(winner) = better.next() {
                ranking.promoted = true;
                archive.best_strategies.insert(ranking.fingerprint.clone(), winner.strategy.clone());
            }
            ranking.best = archive.best_strategies.get(&ranking.fingerprint).cloned();
        }
    }
}

/// Whether the episode's outcome does not measure its strategy. An `--rlm` goal skips most of the loop.
fn is_uninformative(Episode { details, attempts, .. }: &Episode) -> bool {
    let was_never_answered =
        attempts.iter().all(|attempt| attempt.model.is_empty() && attempt.observation.error.is_some());
    details.unfinished
        || details.is_verify_only
        || details.was_already_met
        || details.had_fallback
        || (was_never_answered && !details.timed_out)
}
