//! The record of one goal: `var/episodes/<goal_id>.json`. Fields may be added, and none is taken away.

use std::path::PathBuf;

use caesar_brain::Observation;
use caesar_types::event::GoalOutcome;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Fitness, Verdict, files};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Episode {
    pub goal_id: String,
    pub plugin: String,
    pub outcome: GoalOutcome,
    pub attempts: Vec<AttemptRecord>,
    #[schema(value_type = HashMap<String, f64>)]
    pub fitness: Fitness,
    #[serde(flatten)]
    pub about: About,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct About {
    pub goal: String,
    pub expect: Vec<String>,
    /// Why it ended as it did.
    pub reason: String,
    /// It is still running, or was cut short.
    pub unfinished: bool,
    /// Nothing needed doing.
    pub held_already: bool,
    /// A model from the fallback chain stood in.
    pub had_fallback: bool,
    pub delegated: bool,
    pub timed_out: bool,
    pub fingerprint: String,
    pub zone: Option<String>,
    pub rlm: bool,
    pub strategy: Strategy,
    pub cost: Cost,
    pub started_at: DateTime<Utc>,
}

/// All that `evolve` may change. The policy is no part of it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Strategy {
    pub agent: Option<String>,
    pub model: Option<String>,
    pub guidance: Option<String>,
    pub max_attempts: u32,
}

impl Default for Strategy {
    fn default() -> Self {
        Self { agent: None, model: None, guidance: None, max_attempts: 3 }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Cost {
    pub tokens: u64,
    /// Not counting the wait for its zone.
    pub ms: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct AttemptRecord {
    pub decision_id: String,
    pub agent: Option<String>,
    pub model: String,
    pub observation: Observation,
    /// `None` if the verifier gave none.
    pub verdict: Option<Verdict>,
    pub cost: Cost,
}

/// The folder. Its methods block.
#[derive(Debug, Clone)]
pub struct Episodes(pub PathBuf);

impl Default for Episodes {
    fn default() -> Self {
        Self("var/episodes".into())
    }
}

impl Episodes {
    pub(crate) fn save(&self, episode: &Episode) -> std::io::Result<()> {
        files::write(&self.0.join(format!("{}.json", episode.goal_id)), episode)
    }

    /// Newest first, since an id begins with its time. An error names a damaged file.
    pub fn read(&self) -> impl Iterator<Item = Result<Episode, String>> + use<> {
        let entries = self.0.read_dir().into_iter().flatten().flatten();
        let mut names: Vec<_> = entries.map(|entry| entry.file_name()).collect();
        names.retain(|name| {
            name.as_encoded_bytes().ends_with(b".json") && !name.as_encoded_bytes().starts_with(b".")
        });
        names.sort_unstable();
        let folder = self.0.clone();
        names.into_iter().rev().map(move |name| files::read(&folder.join(name)))
    }
}
