//! The text of `/metrics`: the subsystems' counters, and the current state of the supervision tree.

use caesar_legion::Legion;
use caesar_store::Store;
use caesar_supervisors::{ActorSnapshot, State, Supervisor};
use prometheus::{IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder};

pub(crate) fn render(root: &Supervisor, store: &Store, legion: &Legion) -> prometheus::Result<String> {
    // Made afresh for each scrape, so that an actor which has been removed leaves no series behind.
    let registry = Registry::new();
    let tree = root.snapshot();
    register_actor_metrics(&registry, &tree)?;
    let count_running = |name: &str| {
        tree.iter().filter(|actor| &*actor.name == name && actor.state == State::Running).count()
    };
    for (name, help, value) in [
        ("caesar_workers_registered", "Workers that Legion knows.", legion.worker_count()),
        ("caesar_database_up", "Whether the database can be written.", store.fault().is_none().into()),
        ("caesar_retention_sweeper_running", "Whether the sweeper runs.", count_running("memory.sweeper")),
        ("caesar_semantic_indexer_running", "Whether the indexer runs.", count_running("memory.indexer")),
        ("caesar_audit_bus_subscribers", "Readers of the live audit feed.", store.row_subscriber_count()),
    ] {
        let gauge = IntGauge::new(name, help)?;
        gauge.set(value as i64);
        registry.register(Box::new(gauge))?;
    }
    let dropped = IntCounter::new("caesar_log_lines_dropped_total", "Log lines that nobody read in time.")?;
    dropped.inc_by(crate::logging::dropped_lines() as u64);
    registry.register(Box::new(dropped))?;
    TextEncoder.encode_to_string(&[registry.gather(), prometheus::gather()].concat())
}

fn register_actor_metrics(registry: &Registry, tree: &[ActorSnapshot]) -> prometheus::Result<()> {
    let counter = |name: &str, help: &str, labels: &[&str]| {
        let counter = IntCounterVec::new(Opts::new(name, help), labels)?;
        registry.register(Box::new(counter.clone())).map(|()| counter)
    };
    let gauge = |name: &str, help: &str| {
        let gauge = IntGaugeVec::new(Opts::new(name, help), &["actor"])?;
        registry.register(Box::new(gauge.clone())).map(|()| gauge)
    };
    let restarts = counter("caesar_actor_restarts_total", "Starts that followed a crash.", &["actor"])?;
    let failures = counter("caesar_actor_failures_total", "Crashes.", &["actor", "cause"])?;
    let up = gauge("caesar_actor_up", "Whether the actor is running.")?;
    let quarantined = gauge("caesar_actor_quarantined", "Whether the actor is quarantined.")?;
    let depth = gauge("caesar_actor_mailbox_depth", "Messages waiting; for a pool, its live actors.")?;
    for actor in tree {
        let name = &*actor.name;
        restarts.with_label_values(&[name]).inc_by(actor.restarts);
        for (cause, &count) in &actor.failures {
            failures.with_label_values(&[name, cause.as_str()]).inc_by(count);
        }
        up.with_label_values(&[name]).set((actor.state == State::Running).into());
        quarantined.with_label_values(&[name]).set((actor.state == State::Quarantined).into());
        depth.with_label_values(&[name]).set(actor.mailbox_depth as i64);
    }
    Ok(())
}
