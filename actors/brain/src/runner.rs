//! `brain.runner`: claims queued runs, gives each a session, and records how it ended.

use std::convert::Infallible;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use caesar_store::StoreError;
use caesar_store::runs::{Claim, RecoverRuns, Run};
use caesar_supervisors::{Actor, Context, Fault};
use chrono::{DateTime, Utc};
use prometheus::{IntCounterVec, register_int_counter_vec};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use crate::Brain;
use crate::run::add_error;

const MAX_RUNS_WITH_MODEL: usize = 16;
const MAX_RUNS_WITHOUT_MODEL: usize = 48;
pub(crate) const MAX_RUNS: u32 = (MAX_RUNS_WITH_MODEL + MAX_RUNS_WITHOUT_MODEL) as u32;
/// Timers do not follow the wall clock, so it is read this often while a run is waiting for its time.
const GLANCE: Duration = Duration::from_secs(1);
const DISK_RETRY: Duration = Duration::from_secs(5);
/// How long a run that was cut off has to hand over its record.
const LAST_WORDS: Duration = Duration::from_secs(5);

static RUNS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!("caesar_trigger_runs_total", "Runs that ended.", &["outcome"])
        .expect("a unique name")
});

#[derive(Clone, Default)]
pub(crate) struct Runner {
    running: TaskTracker,
    closing: CancellationToken,
}

impl Actor for Runner {
    type Args = Brain;
    type Message = Infallible;

    async fn start(brain: Brain, context: &mut Context<Self>) -> Result<Self, Fault> {
        let runner = Self::default();
        context.spawn(runner.clone().claim_runs(brain));
        Ok(runner)
    }

    async fn handle(&mut self, never: Infallible, _: &mut Context<Self>) -> Result<(), Fault> {
        match never {}
    }

    /// A run that outlasts the stop is recovered at the next start.
    async fn stop(self) {
        self.closing.cancel();
        self.running.close();
        self.running.wait().await;
    }
}

impl Runner {
    async fn claim_runs(self, brain: Brain) -> Result<(), Fault> {
        brain.store.write(RecoverRuns).await.map_err(Fault::waiting)?;
        let (mut runs, mut with_model) = (JoinSet::new(), 0);
        while !self.closing.is_cancelled() {
            while let Some(ended) = runs.try_join_next() {
                with_model -= ended.map_err(Fault::error)?;
            }
            let room_without_model = MAX_RUNS_WITHOUT_MODEL - (runs.len() - with_model);
            let claim = Claim {
                now: Utc::now(),
                room_with_model: MAX_RUNS_WITH_MODEL - with_model,
                room_without_model,
            };
            let claimed = match brain.store.write(claim).await {
                Ok(claimed) => claimed,
                Err(StoreError::Sql(_)) => {
                    sleep(DISK_RETRY).await;
                    continue;
                }
                // The claim may have landed. Only recovery can find out.
                Err(error) => return Err(Fault::waiting(error)),
            };
            for run in claimed.runs {
                let models = usize::from(run.job.begins_with_model());
                with_model += models;
                let span = tracing::info_span!("run", decision_id = run.decision_id);
                let work =
                    self.running.track_future(see_through(brain.clone(), Arc::new(run)).instrument(span));
                runs.spawn(async move {
                    work.await;
                    models
                });
            }
            tokio::select! {
                () = brain.store.run_queued() => {}
                () = until(claimed.next_due) => {}
                Some(ended) = runs.join_next() => with_model -= ended.map_err(Fault::error)?,
            }
        }
        while runs.join_next().await.is_some() {}
        Ok(())
    }
}

async fn until(time: Option<DateTime<Utc>>) {
    let Some(time) = time else { return std::future::pending().await };
    while let Ok(left) = (time - Utc::now()).to_std() {
        sleep(left.min(GLANCE)).await;
    }
}

async fn see_through(brain: Brain, run: Arc<Run>) {
    let limit = Duration::try_from_secs_f64(run.job.max_runtime_seconds).unwrap_or_default();
    let (sender, report) = oneshot::channel();
    let work = brain.clone().perform(run.clone(), sender).in_current_span();
    let ended = timeout(limit, brain.sessions.run(work)).await;
    let mut fields = timeout(LAST_WORDS, report).await.ok().and_then(Result::ok).unwrap_or_default();
    let event_type = match ended {
        Ok(Ok(())) if fields["error"].is_null() => "trigger.completed",
        Ok(Ok(())) => "trigger.error",
        Ok(Err(crash)) => {
            add_error(&mut fields, crash);
            "trigger.error"
        }
        Err(_) => {
            add_error(&mut fields, format!("it took longer than its max_runtime_seconds, {limit:?}"));
            "trigger.timeout"
        }
    };
    let outcome = event_type.trim_start_matches("trigger.");
    tracing::info!(outcome, error = fields["error"].as_str(), "a run ended");
    RUNS.with_label_values(&[outcome]).inc();
    let finish = run.finish(event_type, fields);
    // Until this lands the trigger can run nothing else.
    while brain.store.record(finish.clone()).await.is_err() {
        sleep(DISK_RETRY).await;
    }
}
