//! Replays a past decision through the session loop. It has no gate and no writer, so it has no side effects.

mod backend;
mod rejudge;

use caesar_config::Policy;
use caesar_config::settings::ModelTask;
use caesar_gate::RecordedCall;
use caesar_llm::{Gateway, SystemPrompt};
use caesar_store::{AuditRow, Reader, StoreError, is_truncated};
use caesar_types::event::StoredSetup;
use caesar_types::{Audience, DecisionId, Event, PolicyContext};
use serde::Serialize;

use self::backend::ReplayBackend;
pub use self::rejudge::{PolicyImpact, ReplayedCall, policy_impact};
use crate::BrainError;
use crate::session::Session;
use crate::setup::{ModelSetup, stored_prompt_parts, stored_tools};

#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    #[error("the log has no decision {0}; `caesar audit` shows their ids")]
    UnknownDecision(DecisionId),
    #[error("no prompt is on record for this decision, so it cannot be put to a model; leave out --model")]
    NoPrompt,
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Brain(#[from] BrainError),
}

#[derive(Debug, Serialize)]
pub struct Replay {
    pub decision_id: DecisionId,
    /// A verdict or the calls differ. Another model's wording does not count.
    pub diverged: bool,
    pub calls: Vec<ReplayedCall>,
    pub recorded_reply: Option<String>,
    /// `None` if the replay diverged from the recorded answers, or ran out of them.
    pub reply: Option<String>,
    /// Why this replay may not be true to what would happen. Empty if it is exact.
    #[serde(rename = "inexact")]
    pub inexact_reasons: Vec<&'static str>,
}

/// Another model to ask, in place of the recorded answers.
pub struct SubstituteModel<'a> {
    pub llm: &'a Gateway,
    pub model: &'a str,
}

pub async fn replay(
    reader: &Reader,
    decision_id: &DecisionId,
    policy: &Policy,
    substitute: Option<SubstituteModel<'_>>,
) -> Result<Replay, ReplayError> {
    let rows = reader.decision_rows(decision_id).await?;
    // A goal's attempts are decisions of their own. Under the goal's id, only their calls are judged again.
    let rows_with_this_id = || rows.iter().filter(|row| row.event().decision_id() == Some(decision_id));
    let final_row = rows_with_this_id()
        .rfind(|row| row.event().transcript().is_some())
        .or(rows_with_this_id().next_back());
    let final_row = final_row.ok_or_else(|| ReplayError::UnknownDecision(decision_id.clone()))?;
    let (event, calls) =
        (final_row.event(), rows.iter().filter_map(RecordedCall::from_row).collect::<Vec<_>>());
    let has_truncated_text = is_truncated(&final_row.json()) || calls.iter().any(|call| call.is_truncated);
    let recorded_reply = event.reply().map(str::to_owned);

    let transcript = event.transcript().cloned().unwrap_or_default();
    let lacks_model_calls = transcript.iterations > 0 && transcript.model_calls.is_none();
    let setup = load_setup(reader, &event, transcript.setup.as_ref(), substitute.as_ref()).await?;
    let (policy_context, audience) = match transcript.setup {
        Some(stored) => {
            (PolicyContext { initiator: stored.initiator, limits: stored.limits }, stored.audience)
        }
        None => (PolicyContext::UNLIMITED, Audience::OWNER_VIA_UNPROTECTED_AGENT),
    };
    let mut model_calls = transcript.model_calls.unwrap_or_default();
    model_calls.retain(|model_call| model_call.task != ModelTask::ChooseAgent.name());
    let replay_backend = ReplayBackend::new(
        policy,
        policy_context,
        calls,
        model_calls,
        substitute.as_ref().map(|substitute| substitute.llm),
    );
    let reply = match setup {
        Some(setup) => {
            replay_backend.rejudge_next_calls(
                event.run_ended().and_then(|run| run.report.step_call_count).unwrap_or(0),
            );
            if substitute.is_some() && matches!(event, Event::RunAskedModel(_)) {
                replay_backend.rejudge_step_calls();
            }
            let mut session = Session::new(
                load_history(reader, final_row, &event, &audience).await?,
                &transcript.messages,
                None,
            );
            match session.run(&replay_backend, &setup).await {
                Err(error) if substitute.is_some() => return Err(error.into()),
                reply => reply.ok().map(|reply| reply.text),
            }
        }
        None => {
            replay_backend.rejudge_next_calls(usize::MAX);
            recorded_reply.clone()
        }
    };

    let calls = replay_backend.finish();
    let diverged = calls.iter().any(ReplayedCall::has_changed);
    let mut inexact = Vec::new();
    if has_truncated_text {
        inexact.push("some of its text was cut when it was recorded (CAESAR_MEMORY__AUDIT_MAX_STRING_CHARS)");
    }
    if calls.iter().any(|call| call.is_reach_unknown) {
        inexact.push("a target that was never resolved was judged by its name");
    }
    if lacks_model_calls {
        inexact.push("the model's answers are not on record");
    }
    Ok(Replay {
        decision_id: decision_id.to_owned(),
        diverged,
        calls,
        recorded_reply,
        reply: if diverged && substitute.is_none() { None } else { reply },
        inexact_reasons: inexact,
    })
}

/// `None` if no model took part.
async fn load_setup(
    reader: &Reader,
    final_event: &Event,
    stored: Option<&StoredSetup>,
    substitute: Option<&SubstituteModel<'_>>,
) -> Result<Option<ModelSetup>, ReplayError> {
    let Some(stored) = stored else {
        return if substitute.is_some() { Err(ReplayError::NoPrompt) } else { Ok(None) };
    };
    let (system, tools) = match (
        stored_prompt_parts(reader, stored).await?.zip(stored_tools(reader, stored).await?),
        substitute,
    ) {
        (Some(found), _) => found,
        (None, None) => (SystemPrompt::default(), Vec::new()),
        (None, Some(_)) => return Err(ReplayError::NoPrompt),
    };
    let task = if matches!(final_event, Event::ChatCompleted(_) | Event::ChatFailed(_)) {
        ModelTask::Chat
    } else {
        ModelTask::Unattended
    };
    Ok(Some(ModelSetup {
        task,
        model: substitute.map(|substitute| substitute.model.to_owned()),
        system,
        tools,
        max_iterations: stored.max_iterations,
        context_tokens: substitute.map_or(0, |substitute| substitute.llm.settings().context_tokens(task)),
        answer_schema: None,
    }))
}

/// The earlier turns of a chat's conversation.
async fn load_history(
    reader: &Reader,
    final_row: &AuditRow,
    event: &Event,
    audience: &Audience,
) -> Result<Vec<caesar_llm::Message>, StoreError> {
    match event {
        Event::ChatCompleted(chat) | Event::ChatFailed(chat) if let Some(session_id) = &chat.session_id => {
            caesar_memory::history_before(reader, final_row.id, session_id, audience).await
        }
        _ => Ok(Vec::new()),
    }
}
