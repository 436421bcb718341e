//! The record of one goal: `var/episodes/<goal_id>.json`. Fields may be added, but never removed.

use std::path::PathBuf;

use caesar_brain::AttemptReport;
use caesar_types::event::GoalOutcome;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Assessment, Fitness, files};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Episode {
    pub goal_id: String,
    // The environment's name, even if it is built in.
    #[serde(rename = "plugin")]
    pub environment_name: String,
    pub outcome: GoalOutcome,
    pub attempts: Vec<AttemptRecord>,
    #[schema(value_type = HashMap<String, f64>)]
    pub fitness: Fitness,
    #[serde(flatten)]
    pub details: EpisodeDetails,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[schema(as = About)]
pub struct EpisodeDetails {
    pub goal: String,
    // The entity states that had to hold, such as `light.hall=on`.
    #[serde(rename = "expect")]
    pub expectations: Vec<String>,
    /// Why it ended as it did.
    pub reason: String,
    /// It is still running, or was cut short.
    pub unfinished: bool,
    /// Nothing needed doing.
    // The goal was already met before the first attempt.
    #[serde(rename = "held_already")]
    pub was_already_met: bool,
    /// A model from the fallback chain stood in.
    pub had_fallback: bool,
    // The verifier asked for another agent or model.
    pub delegated: bool,
    pub timed_out: bool,
    // The environment's `name@version`.
    #[serde(rename = "fingerprint")]
    pub versioned_name: String,
    // The part of the environment that the goal locked. `None` with `--verify-only`.
    pub zone: Option<String>,
    // Run with `--verify-only`: only attempt and verify, with no task encoding, zone, delegation or fitness.
    #[serde(rename = "rlm")]
    pub is_verify_only: bool,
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
    // Advice that is added to the task.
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
    #[serde(rename = "ms")]
    pub duration_ms: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct AttemptRecord {
    pub decision_id: String,
    pub agent: Option<String>,
    // The model that answered last. Empty if none did.
    pub model: String,
    // The model's reply, its tool calls and any error.
    pub observation: AttemptReport,
    /// `None` if the verifier gave none.
    #[serde(rename = "verdict")]
    pub assessment: Option<Assessment>,
    pub cost: Cost,
}

/// The folder of episode files. Its methods do blocking I/O.
#[derive(Debug, Clone)]
pub struct EpisodeStore {
    pub folder: PathBuf,
}

impl Default for EpisodeStore {
    fn default() -> Self {
        Self { folder: "var/episodes".into() }
    }
}

impl EpisodeStore {
    pub(crate) fn save(&self, episode: &Episode) -> std::io::Result<()> {
        files::write_json(&self.folder.join(format!("{}.json", episode.goal_id)), episode)
    }

    /// Newest first, since an id begins with its time. An error names a damaged file.
    pub fn read_all(&self) -> impl Iterator<Item = Result<Episode, String>> + use<> {
        let entries = self.folder.read_dir().into_iter().flatten().flatten();
        let mut names: Vec<_> = entries.map(|entry| entry.file_name()).collect();
        names.retain(|name| {
            name.as_encoded_bytes().ends_with(b".json") && !name.as_encoded_bytes().starts_with(b".")
        });
        names.sort_unstable();
        let folder = self.folder.clone();
        names.into_iter().rev().map(move |name| files::read_json(&folder.join(name)))
    }
}
