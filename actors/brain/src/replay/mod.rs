//! Runs a past decision through the same loop again. It has no gate and no writer, so it can do nothing.

mod recording;
mod retrial;

use caesar_config::Policy;
use caesar_config::settings::Task;
use caesar_gate::{Audience, Origin, Recorded};
use caesar_llm::{Gateway, Message, SystemPrompt};
use caesar_store::{Reader, Row, StoreError, is_clamped};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::recording::Recording;
pub use self::retrial::{Call, Survey, survey};
use crate::session::Session;
use crate::setup::{Kept, Setup};
use crate::{BrainError, Step};

#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    #[error("the log has no decision {0}; `caesar audit` shows their ids")]
    Unknown(String),
    #[error("no prompt is on record for this decision, so it cannot be put to a model; leave out --model")]
    NoPrompt,
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Brain(#[from] BrainError),
}

#[derive(Debug, Serialize)]
pub struct Replay {
    pub decision_id: String,
    /// A verdict or the calls differ. Another model's wording does not count.
    pub diverged: bool,
    pub calls: Vec<Call>,
    pub recorded_reply: Option<String>,
    /// `None` where the recording has no answer to what happens now.
    pub reply: Option<String>,
    /// Why this replay may not be true to what would happen. Empty if it is exact.
    pub inexact: Vec<&'static str>,
}

/// Another model to ask, in place of the recorded answers.
pub struct Understudy<'a> {
    pub llm: &'a Gateway,
    pub model: &'a str,
}

pub async fn replay(
    reader: &Reader,
    decision_id: &str,
    policy: &Policy,
    understudy: Option<Understudy<'_>>,
) -> Result<Replay, ReplayError> {
    let rows = reader.decision(decision_id).await?;
    // A goal's attempts are decisions of their own. Under the goal's id, only their calls are judged again.
    let own = || rows.iter().filter(|row| row.json()["decision_id"] == decision_id);
    let last = own().rfind(|row| row.json().get("iterations").is_some()).or(own().next_back());
    let last = last.ok_or_else(|| ReplayError::Unknown(decision_id.to_owned()))?;
    let (payload, calls) = (last.json(), rows.iter().filter_map(Recorded::read).collect::<Vec<_>>());
    let is_cut = is_clamped(&payload) || calls.iter().any(|call| call.is_clamped);
    let recorded_reply = payload["reply"].as_str().map(str::to_owned);

    let kept = Kept::deserialize(&payload["setup"]).ok();
    let setup = setup(reader, last, kept.as_ref(), understudy.as_ref()).await?;
    let (trigger, limits, audience) =
        kept.map(|kept| (kept.trigger, kept.limits, Audience(kept.audience))).unwrap_or_default();
    let mut steps = Vec::<Step>::deserialize(&payload["steps"]).unwrap_or_default();
    steps.retain(|step| step.task != Task::Route.name());
    let recording = Recording::new(
        policy,
        Origin { trigger, limits, ..Origin::person() },
        calls,
        steps,
        understudy.as_ref().map(|other| other.llm),
    );
    let reply = match setup {
        Some(setup) => {
            recording.play_fixed(payload["actions"].as_u64().unwrap_or(0) as usize);
            match session(reader, last, &payload, &audience).await?.run(&recording, &setup).await {
                Err(error) if understudy.is_some() => return Err(error.into()),
                reply => reply.ok(),
            }
        }
        None => {
            recording.play_fixed(usize::MAX);
            recorded_reply.clone()
        }
    };

    let calls = recording.finish();
    let diverged = calls.iter().any(Call::has_changed);
    let doubts = [
        (is_cut, "some of its text was cut when it was recorded (CAESAR_MEMORY__AUDIT_MAX_STRING_CHARS)"),
        (calls.iter().any(|call| call.is_guess), "a target that was never resolved was judged by its name"),
        (
            payload["iterations"].as_u64() > Some(0) && payload["steps"].is_null(),
            "the model's answers are not on record",
        ),
    ];
    Ok(Replay {
        decision_id: decision_id.to_owned(),
        diverged,
        calls,
        recorded_reply,
        reply: reply.filter(|_| !diverged || understudy.is_some()),
        inexact: doubts.into_iter().filter_map(|(holds, doubt)| holds.then_some(doubt)).collect(),
    })
}

/// `None` if no model took part.
async fn setup(
    reader: &Reader,
    last: &Row,
    kept: Option<&Kept>,
    understudy: Option<&Understudy<'_>>,
) -> Result<Option<Setup>, ReplayError> {
    let Some(kept) = kept else {
        return understudy.map_or(Ok(None), |_| Err(ReplayError::NoPrompt));
    };
    let (system, tools) = match (kept.system(reader).await?.zip(kept.tools(reader).await?), understudy) {
        (Some(found), _) => found,
        (None, None) => (SystemPrompt::default(), Vec::new()),
        (None, Some(_)) => return Err(ReplayError::NoPrompt),
    };
    let task = if last.event_type.starts_with("chat.") { Task::Chat } else { Task::Proactive };
    Ok(Some(Setup {
        task,
        model: understudy.map(|other| other.model.to_owned()),
        system,
        tools,
        max_iterations: kept.max_iterations,
        window: understudy.map_or(0, |other| other.llm.settings().window(task)),
    }))
}

async fn session(
    reader: &Reader,
    last: &Row,
    payload: &Value,
    audience: &Audience,
) -> Result<Session, StoreError> {
    let history = caesar_memory::history_before(
        reader,
        last.id,
        payload["session_id"].as_str().unwrap_or_default(),
        audience,
    )
    .await?;
    Ok(Session::new(history, &Vec::<Message>::deserialize(&payload["messages"]).unwrap_or_default(), None))
}
