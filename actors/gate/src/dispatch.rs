//! The last three steps: the intent row, the call, and the result row.

use std::sync::{Arc, LazyLock};
use std::time::Instant;

use caesar_store::{Entry, Intent, Store};
use caesar_supervisors::Pool;
use prometheus::{IntCounterVec, register_int_counter_vec};
use serde_json::{Value, json};
use tokio::sync::oneshot::{self, error::TryRecvError};
use tracing::Instrument;

use crate::recorded::Grounds;
use crate::{Done, Effect, Failure, Origin, ToolError, ToolSpec};

static CALLS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!("caesar_tool_calls_total", "Calls that policy allowed.", &["tool", "outcome"])
        .expect("a unique name")
});

/// Input as it may stand in a row: without the code of a lock or an alarm, or an approval's secret.
pub fn without_codes(mut input: Value) -> Value {
    let is_code = |key: &str| matches!(key, "code" | "pin" | "password" | "usercode" | "authorization");
    input.as_array_mut().into_iter().flatten().for_each(|item| *item = without_codes(item.take()));
    for (key, field) in input.as_object_mut().into_iter().flatten() {
        *field = if is_code(key) { "[REDACTED]".into() } else { without_codes(field.take()) };
    }
    input
}

/// One allowed call. However it ends, even by being dropped, it leaves one result row, and before
/// that a `tool.outcome_unknown` if it may have taken effect unseen.
pub(crate) struct Dispatch {
    store: Store,
    spec: Arc<ToolSpec>,
    /// The result row's type, and what it says whatever the outcome.
    event_type: &'static str,
    payload: Value,
    intent: Option<Intent>,
    stage: Stage,
    began: Instant,
}

#[derive(PartialEq, Eq)]
enum Stage {
    NotStarted,
    Started,
    Recorded,
}

impl Dispatch {
    pub(crate) fn new(
        store: &Store,
        origin: &Origin,
        spec: Arc<ToolSpec>,
        input: Value,
        grounds: &Option<Grounds>,
    ) -> Self {
        let payload = json!({
            "decision_id": origin.decision_id,
            "tool": spec.name,
            "input": without_codes(input),
            "judged": grounds,
        });
        Self {
            store: store.clone(),
            spec,
            event_type: "tool.called",
            payload,
            intent: None,
            stage: Stage::NotStarted,
            began: Instant::now(),
        }
    }

    /// Records the result under another type, with more fields.
    pub(crate) fn recorded_as(mut self, event_type: &'static str, fields: Value) -> Self {
        if let (Some(payload), Value::Object(fields)) = (self.payload.as_object_mut(), without_codes(fields))
        {
            payload.extend(fields);
        }
        self.event_type = event_type;
        self
    }

    pub(crate) async fn run(
        mut self,
        pool: &Pool,
        call: impl Future<Output = Result<Value, ToolError>> + Send + 'static,
    ) -> Result<Done, ToolError> {
        // The intent is written by the pool's actor too, so that it is never left without an owner.
        let (_waiting, caller) = oneshot::channel::<()>();
        let work = async move {
            if self.spec.effect == Effect::Acts {
                self.intend(caller).await?;
            }
            self.stage = Stage::Started;
            let outcome = call.await.map_err(|error| self.interpret(error));
            let rows = self.result_rows(outcome.as_ref());
            let audit_log_id = match self.intent.take() {
                // The action has happened, so a row that fails must not make it look as if it had not.
                Some(intent) => self.store.settle(intent, rows).await.ok(),
                None => {
                    self.store.note(rows);
                    None
                }
            };
            outcome.map(|result| Done { result, audit_log_id })
        };
        pool.run_to_end(work.in_current_span()).await?
    }

    /// A caller that has left by the time the intent is on disk has called the action off.
    async fn intend(&mut self, mut caller: oneshot::Receiver<()>) -> Result<(), ToolError> {
        let refuse = |why: String| Failure::Offline.because(format!("nothing was done, because {why}"));
        let decision_id = self.payload["decision_id"].as_str().unwrap_or_default();
        let intent = self.store.intend(decision_id, &self.spec.name, &self.payload["input"]).await;
        self.intent = Some(intent.map_err(|error| refuse(format!("it could not be recorded: {error}")))?);
        match caller.try_recv() {
            Err(TryRecvError::Empty) => Ok(()),
            _ => Err(refuse("its caller left".into())),
        }
    }

    fn interpret(&self, error: ToolError) -> ToolError {
        match (error.kind, self.spec.effect) {
            (Failure::Unknown, Effect::Reads) => Failure::Failed.because(error),
            (Failure::Unknown, Effect::Acts) => Failure::Unknown
                .because(format!("{error}; it may have taken effect, so check before trying again")),
            _ => error,
        }
    }

    fn result_rows(&mut self, outcome: Result<&Value, &ToolError>) -> Vec<Entry> {
        self.stage = Stage::Recorded;
        let mut payload = self.payload.take();
        payload["success"] = outcome.is_ok().into();
        payload["ms"] = json!(self.began.elapsed().as_millis());
        let label = match outcome {
            Ok(result) => {
                payload["result"] = result.clone();
                "ok"
            }
            Err(error) => {
                payload["error"] = error.message.as_str().into();
                if error.kind == Failure::Unknown { "unknown" } else { "error" }
            }
        };
        CALLS.with_label_values(&[self.spec.name.as_str(), label]).inc();
        tracing::debug!(tool = self.spec.name, outcome = label, "called a tool");
        let doubt = (label == "unknown").then(|| Entry::new("tool.outcome_unknown", payload.clone()));
        doubt.into_iter().chain([Entry::new(self.event_type, payload)]).collect()
    }
}

impl Drop for Dispatch {
    fn drop(&mut self) {
        let error = match self.stage {
            Stage::Recorded => return,
            Stage::Started => self.interpret(Failure::Unknown.because("the call was interrupted")),
            Stage::NotStarted => {
                self.event_type = "tool.called";
                Failure::Offline.because("the call was never made")
            }
        };
        let rows = self.result_rows(Err(&error));
        match self.intent.take() {
            Some(intent) => self.store.settle_later(intent, rows),
            None => self.store.note(rows),
        }
    }
}
