//! The metrics and log lines of runs.

use std::sync::LazyLock;

use caesar_automation::{AutomationState, AutomationSummary, Engine, FinishedRun};
use caesar_types::event::SuppressionReason;
use caesar_types::{Event, TriggerId};
use prometheus::{IntCounterVec, IntGaugeVec, register_int_counter_vec, register_int_gauge_vec};

static RUNS_ENDED: LazyLock<IntCounterVec> =
    LazyLock::new(|| counter("caesar_trigger_runs_total", "Runs that ended.", &["outcome"]));
static RUNS_BY_AUTOMATION: LazyLock<IntCounterVec> =
    LazyLock::new(|| counter("caesar_automation_runs_total", "Runs that ended.", &["automation", "outcome"]));
static DROPPED: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter("caesar_automation_dropped_total", "Firings that were dropped.", &["automation", "reason"])
});
static RUNS_IN_PROGRESS: LazyLock<IntGaugeVec> =
    LazyLock::new(|| gauge("caesar_automation_runs_waiting", "Runs in progress."));
static QUARANTINED: LazyLock<IntGaugeVec> =
    LazyLock::new(|| gauge("caesar_automation_quarantined", "Whether it was stopped for being in a loop."));

fn counter(name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    register_int_counter_vec!(name, help, labels).expect("a unique name")
}

fn gauge(name: &str, help: &str) -> IntGaugeVec {
    register_int_gauge_vec!(name, help, &["automation"]).expect("a unique name")
}

/// One-time runs share a label, because each has an id of its own.
fn label(id: &TriggerId) -> &str {
    if id.is_one_time() { TriggerId::ONE_TIME_PREFIX } else { id }
}

/// After a load, so that an automation which has been removed leaves no gauge behind.
pub(super) fn reset_runs_in_progress(automations: &[AutomationSummary]) {
    RUNS_IN_PROGRESS.reset();
    for automation in automations {
        RUNS_IN_PROGRESS.with_label_values(&[label(&automation.id)]).set(automation.active_run_count as i64);
    }
}

pub(super) fn set_quarantined(automations: &[AutomationSummary]) {
    QUARANTINED.reset();
    for automation in automations.iter().filter(|automation| automation.state == AutomationState::Quarantined)
    {
        QUARANTINED.with_label_values(&[label(&automation.id)]).set(1);
    }
}

pub(super) fn set_runs_in_progress(id: &TriggerId, engine: &Engine) {
    if !id.is_one_time() {
        RUNS_IN_PROGRESS.with_label_values(&[label(id)]).set(engine.run_count(id) as i64);
    }
}

pub(super) fn observe_audit_event(event: &Event, engine: &Engine) {
    match event {
        Event::RunStarted(row) => set_runs_in_progress(&row.trigger_id, engine),
        Event::RunWarning(row) => tracing::warn!(trigger_id = &*row.trigger_id, "{}", row.warning),
        Event::TriggerQuarantined(row) => tracing::error!(
            trigger_id = &*row.trigger_id,
            chain = row.cycle.join(" → "),
            "quarantined, because it is in a loop"
        ),
        _ => {}
    }
}

pub(super) fn count_finished(run: &FinishedRun, engine: &Engine) {
    let outcome = run.ending.label();
    tracing::info!(decision_id = &*run.id, outcome, error = run.report.error, "a run ended");
    RUNS_ENDED.with_label_values(&[outcome]).inc();
    RUNS_BY_AUTOMATION.with_label_values(&[label(&run.trigger_id), outcome]).inc();
    set_runs_in_progress(&run.trigger_id, engine);
}

pub(crate) fn increment_dropped_metric(id: &TriggerId, reason: SuppressionReason) {
    DROPPED.with_label_values(&[label(id), reason.label()]).inc();
}
