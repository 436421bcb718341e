//! Learns from episodes which strategy to begin with.

mod mutation;
mod standing;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::mutation::{Options, mutations};
pub use self::standing::Standing;
use crate::{Episode, Episodes, Strategy, files};

/// `var/archive.json`.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Archive {
    /// By the environment's fingerprint.
    pub best: BTreeMap<String, Strategy>,
}

impl Archive {
    fn path(episodes: &Episodes) -> PathBuf {
        episodes.0.with_file_name("archive.json")
    }

    pub fn load(episodes: &Episodes) -> Result<Self, String> {
        let path = Self::path(episodes);
        let read = || {
            files::read(&path)
                .map_err(|error| format!("{error}; delete it, and `caesar evolve` makes it again"))
        };
        if path.exists() { read() } else { Ok(Self::default()) }
    }

    pub fn save(&self, episodes: &Episodes) -> std::io::Result<()> {
        files::write(&Self::path(episodes), self)
    }
}

/// One environment's strategies.
#[derive(Debug, Default, Serialize)]
pub struct League {
    pub fingerprint: String,
    pub plugin: String,
    /// The most successful first, and of those the cheapest.
    pub standings: Vec<Standing>,
    pub best: Option<Strategy>,
    pub promoted: bool,
    /// Every episode has the same fitness, so it tells nothing.
    pub is_flat: bool,
    /// Of its latest episode.
    pub last_goal: String,
}

#[derive(Debug, Default, Serialize)]
pub struct Survey {
    pub episodes: usize,
    /// Those that say nothing of their strategy.
    pub left_out: usize,
    pub environments: Vec<League>,
    /// Each damaged file, and what is wrong with it.
    pub skipped: Vec<String>,
}

impl Survey {
    /// `episodes` come newest first.
    pub fn of(episodes: impl Iterator<Item = Result<Episode, String>>) -> Self {
        let (mut survey, mut leagues) = (Self::default(), BTreeMap::new());
        for episode in episodes {
            match episode {
                Ok(episode) if says_nothing_of_its_strategy(&episode) => survey.left_out += 1,
                Ok(episode) => {
                    let Episode { plugin, about, fitness, .. } = &episode;
                    let fingerprint = if about.fingerprint.is_empty() { plugin } else { &about.fingerprint };
                    let (league, first, standings) =
                        leagues.entry(fingerprint.clone()).or_insert_with(|| {
                            let (fingerprint, plugin, last_goal) =
                                (fingerprint.clone(), plugin.clone(), about.goal.clone());
                            (
                                League { fingerprint, plugin, last_goal, is_flat: true, ..League::default() },
                                fitness.clone(),
                                BTreeMap::new(),
                            )
                        });
                    league.is_flat &= fitness == first;
                    standings
                        .entry(about.strategy.clone())
                        .or_insert_with(|| Standing::new(about.strategy.clone()))
                        .add(&episode);
                    survey.episodes += 1;
                }
                Err(damage) => survey.skipped.push(damage),
            }
        }
        for (mut league, _, standings) in leagues.into_values() {
            league.standings = standings.into_values().collect();
            league
                .standings
                .sort_by(|a, b| b.success.total_cmp(&a.success).then(a.tokens.total_cmp(&b.tokens)));
            league.is_flat &= league.standings.iter().map(|standing| standing.episodes).sum::<u32>() > 1;
            survey.environments.push(league);
        }
        survey
    }

    /// Puts into the archive each strategy that has proved better than the one there.
    pub fn promote(&mut self, archive: &mut Archive, min_episodes: u32) {
        for league in &mut self.environments {
            let held = archive.best.get(&league.fingerprint);
            let holder = league.standings.iter().find(|standing| Some(&standing.strategy) == held);
            let proven = league
                .standings
                .iter()
                .filter(|standing| standing.episodes >= min_episodes && standing.success > 0.0);
            let mut challengers =
                proven.filter(|standing| holder.is_none_or(|holder| standing.beats(holder)));
            if let Some(winner) = challengers.next() {
                league.promoted = true;
                archive.best.insert(league.fingerprint.clone(), winner.strategy.clone());
            }
            league.best = archive.best.get(&league.fingerprint).cloned();
        }
    }
}

fn says_nothing_of_its_strategy(Episode { about, attempts, .. }: &Episode) -> bool {
    let was_never_answered =
        attempts.iter().all(|attempt| attempt.model.is_empty() && attempt.observation.error.is_some());
    about.unfinished
        || about.rlm
        || about.held_already
        || about.had_fallback
        || (was_never_answered && !about.timed_out)
}
