//! `brain.runner`: claims queued runs, gives each a session, and records how it ended.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use caesar_store::StoreError;
use caesar_store::runs::{Claim, FinishRun, RecoverRuns, Run};
use caesar_supervisors::{Child, Fault, Heartbeat};
use caesar_types::event::RunEnding;
use chrono::{DateTime, Utc};
use prometheus::{IntCounterVec, register_int_counter_vec};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use crate::Brain;

const MAX_RUNS_WITH_MODEL: usize = 16;
const MAX_RUNS_WITHOUT_MODEL: usize = 48;
pub(crate) const MAX_RUNS: u32 = (MAX_RUNS_WITH_MODEL + MAX_RUNS_WITHOUT_MODEL) as u32;
/// Timers do not follow the wall clock, so the clock is read this often while a run is not yet due.
const CLOCK_CHECK_INTERVAL: Duration = Duration::from_secs(1);
const WRITE_RETRY_INTERVAL: Duration = Duration::from_secs(5);
/// How long a run that was cut off has to send its report.
const REPORT_TIMEOUT: Duration = Duration::from_secs(5);

static RUNS_ENDED: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!("caesar_trigger_runs_total", "Runs that ended.", &["outcome"])
        .expect("a unique name")
});

/// A run that outlasts the stop deadline is recovered at the next start.
pub(crate) fn child(brain: &Brain) -> Child {
    Child::task("brain.runner", brain.clone(), claim_runs).stop_deadline(Duration::from_secs(1))
}

async fn claim_runs(brain: Brain, heartbeat: Heartbeat) -> Result<(), Fault> {
    heartbeat.ready_unless_retrying();
    brain.store.write(RecoverRuns).await.map_err(Fault::waiting)?;
    // Each task gives whether its run was counted in `runs_with_model`.
    let (mut runs, mut runs_with_model) = (JoinSet::<bool>::new(), 0);
    loop {
        while let Some(ended) = runs.try_join_next() {
            runs_with_model -= usize::from(ended.map_err(Fault::error)?);
        }
        let claim = Claim {
            now: Utc::now(),
            slots_with_model: MAX_RUNS_WITH_MODEL - runs_with_model,
            slots_without_model: MAX_RUNS_WITHOUT_MODEL - (runs.len() - runs_with_model),
        };
        let claimed = match heartbeat.wait(brain.store.write(claim)).await {
            Ok(claimed) => claimed,
            // The claim may have been written. Only recovery can find out.
            Err(error @ StoreError::Unconfirmed) => return Err(Fault::waiting(error)),
            Err(_) => {
                heartbeat.wait(sleep(WRITE_RETRY_INTERVAL)).await;
                continue;
            }
        };
        heartbeat.ready();
        for run in claimed.runs {
            let uses_model = run.job.begins_with_model();
            runs_with_model += usize::from(uses_model);
            let span = tracing::info_span!("run", decision_id = %run.id);
            let work = run_and_record(brain.clone(), Arc::new(run)).instrument(span);
            runs.spawn(async move {
                work.await;
                uses_model
            });
        }
        tokio::select! {
            biased;
            () = heartbeat.stop_requested() => break,
            () = heartbeat.wait(brain.store.run_queued()) => {}
            () = sleep_until(claimed.next_due) => {}
            Some(ended) = runs.join_next() => runs_with_model -= usize::from(ended.map_err(Fault::error)?),
        }
    }
    while runs.join_next().await.is_some() {}
    Ok(())
}

async fn sleep_until(time: Option<DateTime<Utc>>) {
    let Some(time) = time else { return std::future::pending().await };
    while let Ok(left) = (time - Utc::now()).to_std() {
        sleep(left.min(CLOCK_CHECK_INTERVAL)).await;
    }
}

async fn run_and_record(brain: Brain, run: Arc<Run>) {
    let limit = Duration::try_from_secs_f64(run.job.max_runtime_seconds).unwrap_or_default();
    let (sender, report) = oneshot::channel();
    let work = brain.clone().execute_run(run.clone(), sender).in_current_span();
    let ended = timeout(limit, brain.sessions.run(work)).await;
    let mut report = timeout(REPORT_TIMEOUT, report).await.ok().and_then(Result::ok).unwrap_or_default();
    let ending = match ended {
        Ok(Ok(())) if report.error.is_none() => RunEnding::Completed,
        Ok(Ok(())) => RunEnding::Failed,
        Ok(Err(crash)) => {
            report.add_error(crash);
            RunEnding::Failed
        }
        Err(_) => {
            report.add_error(format!("it took longer than its max_runtime_seconds, {limit:?}"));
            RunEnding::TimedOut
        }
    };
    tracing::info!(outcome = ending.label(), error = report.error, "a run ended");
    RUNS_ENDED.with_label_values(&[ending.label()]).inc();
    let finish = FinishRun::new(&run.id, ending, report);
    // Until this is written the trigger can run nothing else.
    while brain.store.record(finish.clone()).await.is_err() {
        sleep(WRITE_RETRY_INTERVAL).await;
    }
}
