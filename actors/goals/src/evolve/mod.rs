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
    /// By the environment's `name@version`.
    #[serde(rename = "best")]
    pub best_strategies: BTreeMap<String, Strategy>,
}

impl Archive {
    fn path(episode_store: &EpisodeStore) -> PathBuf {
        episode_store.folder.with_file_name("archive.json")
    }

    pub fn load(episode_store: &EpisodeStore) -> Result<Self, String> {
        let path = Self::path(episode_store);
        if !path.exists() {
            return Ok(Self::default());
        }
        files::read_json(&path)
            .map_err(|error| format!("{error}; delete it, and `caesar evolve` makes it again"))
    }

    pub fn save(&self, episode_store: &EpisodeStore) -> std::io::Result<()> {
        files::write_json(&Self::path(episode_store), self)
    }
}

/// One environment's strategies, ranked.
#[derive(Debug, Default, Serialize)]
pub struct Ranking {
    /// The environment's `name@version`.
    #[serde(rename = "fingerprint")]
    pub versioned_name: String,
    /// The environment's name.
    #[serde(rename = "plugin")]
    pub environment_name: String,
    /// The most successful first, and of those the cheapest.
    #[serde(rename = "standings")]
    pub strategies: Vec<StrategyStats>,
    /// The strategy in the archive, after `Rankings::promote`.
    pub best: Option<Strategy>,
    /// `Rankings::promote` has just put a new strategy in the archive.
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
    #[serde(rename = "episodes")]
    pub ranked_episode_count: usize,
    /// How many episodes were ignored because their outcome does not measure their strategy.
    #[serde(rename = "left_out")]
    pub ignored_episode_count: usize,
    pub environments: Vec<Ranking>,
    /// Each damaged file, and what is wrong with it.
    #[serde(rename = "skipped")]
    pub damaged_files: Vec<String>,
}

impl Rankings {
    /// `episodes` come newest first.
    pub fn from_episodes(episodes: impl Iterator<Item = Result<Episode, String>>) -> Self {
        let (mut all_rankings, mut by_environment) = (Self::default(), BTreeMap::new());
        for episode in episodes {
            match episode {
                Ok(episode) if is_uninformative(&episode) => all_rankings.ignored_episode_count += 1,
                Ok(episode) => {
                    let Episode { environment_name, details, fitness, .. } = &episode;
                    let versioned_name = if details.versioned_name.is_empty() {
                        environment_name
                    } else {
                        &details.versioned_name
                    };
                    let (ranking, newest_fitness, strategies) =
                        by_environment.entry(versioned_name.clone()).or_insert_with(|| {
                            let (versioned_name, environment_name, last_goal) =
                                (versioned_name.clone(), environment_name.clone(), details.goal.clone());
                            (
                                Ranking {
                                    versioned_name,
                                    environment_name,
                                    last_goal,
                                    is_fitness_constant: true,
                                    ..Ranking::default()
                                },
                                fitness.clone(),
                                BTreeMap::new(),
                            )
                        });
                    ranking.is_fitness_constant &= fitness == newest_fitness;
                    strategies
                        .entry(details.strategy.clone())
                        .or_insert_with(|| StrategyStats::new(details.strategy.clone()))
                        .add(&episode);
                    all_rankings.ranked_episode_count += 1;
                }
                Err(error) => all_rankings.damaged_files.push(error),
            }
        }
        for (mut ranking, _, strategies) in by_environment.into_values() {
            ranking.strategies = strategies.into_values().collect();
            ranking.strategies.sort_by(|a, b| {
                b.success_rate.total_cmp(&a.success_rate).then(a.mean_tokens.total_cmp(&b.mean_tokens))
            });
            ranking.is_fitness_constant &=
                ranking.strategies.iter().map(|stats| stats.episode_count).sum::<u32>() > 1;
            all_rankings.environments.push(ranking);
        }
        all_rankings
    }

    /// Puts into the archive each strategy that has proved better than the one there.
    pub fn promote(&mut self, archive: &mut Archive, min_episodes: u32) {
        for ranking in &mut self.environments {
            let archived = archive.best_strategies.get(&ranking.versioned_name);
            let current_best = ranking.strategies.iter().find(|stats| Some(&stats.strategy) == archived);
            let eligible = ranking
                .strategies
                .iter()
                .filter(|stats| stats.episode_count >= min_episodes && stats.success_rate > 0.0);
            let mut better =
                eligible.filter(|stats| current_best.is_none_or(|current_best| stats.beats(current_best)));
            if let Some(winner) = better.next() {
                ranking.promoted = true;
                archive.best_strategies.insert(ranking.versioned_name.clone(), winner.strategy.clone());
            }
            ranking.best = archive.best_strategies.get(&ranking.versioned_name).cloned();
        }
    }
}

/// Whether the episode's outcome does not measure its strategy. A `--verify-only` goal skips most of the loop.
fn is_uninformative(Episode { details, attempts, .. }: &Episode) -> bool {
    let was_never_answered =
        attempts.iter().all(|attempt| attempt.model.is_empty() && attempt.observation.error.is_some());
    details.unfinished
        || details.is_verify_only
        || details.was_already_met
        || details.had_fallback
        || (was_never_answered && !details.timed_out)
}
