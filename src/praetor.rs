//! Builds the supervision tree. Children start from the top down and stop from the bottom up.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use caesar_brain::load_agents;
use caesar_config::Settings;
use caesar_notices::{CallDescriber, OutcomeReporter, approval_announcer, database_alarm, failure_reporter};
use caesar_reloader::{Reloader, Subsystems};
use caesar_store::Store;
use caesar_supervisors::{Backoff, RestartPolicy, Tree};

use crate::handles::Handles;
use crate::{http, supervisor_events, systemd};
use caesar_triggers::StepHandles;

/// `http` is quarantined only briefly, because the owner needs it to restart other quarantined actors.
const MAX_HTTP_QUARANTINE: Duration = Duration::from_secs(10);
/// The process must exit within 10 s of a stop signal. This leaves time to flush logs and traces.
const SHUTDOWN_DEADLINE: Duration = Duration::from_millis(8500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BootMode {
    Serve,
    /// Run one command's goals. No trigger or background job runs, and the port is only for plugins.
    GoalsOnly,
}

fn add_children(handles: &Arc<Handles>, listener: TcpListener, mode: BootMode) {
    let Handles { settings, root, store, gate, .. } = &**handles;
    root.add(store.writer().critical());
    if let Some(home) = &handles.home {
        root.add(home.link_actor(store));
    }
    if let Some(channels) = handles.channels.supervisor(mode == BootMode::Serve) {
        root.add(channels);
    }
    root.add(handles.legion.supervisor());
    root.add(gate.dispatcher());
    let describer = CallDescriber { home: handles.home.clone(), automations: handles.automations.clone() };
    root.add(approval_announcer(gate, describer.clone(), settings.approvals.public_url.clone()));
    root.add(handles.goals.supervisor());
    if mode == BootMode::Serve {
        if gate.notice_provider().is_some() || settings.legion.bus.is_some() {
            root.add(failure_reporter(store, gate));
            root.add(database_alarm(store, gate));
        }
        root.add(
            OutcomeReporter { store: store.clone(), channels: handles.channels.clone(), describer }.child(),
        );
        root.add(handles.memory.supervisor());
        root.add(handles.brain.supervisor());
        let step_handles = StepHandles {
            gate: gate.clone(),
            brain: handles.brain.clone(),
            goals: handles.goals.clone(),
            channels: handles.channels.clone(),
        };
        root.add(handles.triggers.supervisor(step_handles));
        root.add(handles.reloader.child(Subsystems {
            settings: settings.clone(),
            root: root.clone(),
            store: store.clone(),
            gate: gate.clone(),
            legion: handles.legion.clone(),
            brain: handles.brain.clone(),
            triggers: handles.triggers.clone(),
            automations: handles.automations.clone(),
        }));
        if let Some(watchdog) = systemd::watchdog(root) {
            root.add(watchdog);
        }
    }
    let mut http_restart_policy = restart_policy(settings);
    http_restart_policy.quarantine_duration =
        http_restart_policy.quarantine_duration.min(MAX_HTTP_QUARANTINE);
    root.add(http::child(handles.clone(), listener).restart_policy(http_restart_policy));
}

/// The running daemon: its supervision tree and its handles.
pub(crate) struct Praetor {
    pub(crate) handles: Arc<Handles>,
    tree: Tree,
}

impl Praetor {
    /// Waits for four things only: the policy, the migrations, the port and the writer.
    pub(crate) async fn boot(mut settings: Settings, mode: BootMode) -> anyhow::Result<Self> {
        let reloader = Reloader::new(&settings);
        let policy = settings.policy()?;
        let (agents, warnings) = load_agents(&settings)?;
        policy.warnings().iter().chain(&warnings).for_each(|warning| tracing::warn!("{warning}"));
        let (store, migrated) = Store::open(&settings.database).await?;
        if let Some(backup) = migrated.backup {
            tracing::info!(backup = %backup.display(), "migrated the database");
        }
        let address =
            if mode == BootMode::Serve { settings.server.address } else { (Ipv4Addr::LOCALHOST, 0).into() };
        let listener = http::listen(address)
            .with_context(|| format!("cannot listen on {address} (CAESAR_SERVER__PORT)"))?;

        settings.server.address = listener.local_addr()?;

        let handles =
            Arc::new(Handles::new(Arc::new(settings), store.clone(), policy, agents, reloader).await?);
        add_children(&handles, listener, mode);
        let on_event = move |event| supervisor_events::record(&store, event);
        let tree = Tree::start(&handles.root, restart_policy(&handles.settings), on_event).await?;
        handles.store.ready().await?;
        Ok(Self { handles, tree })
    }

    /// Runs until `stop` resolves, or until the writer is quarantined.
    pub(crate) async fn run(self, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        let Self { handles, tree } = self;
        tokio::select! {
            why = tree.wait_for_failure() => bail!(why),
            () = stop => tracing::info!("stopping"),
        }
        tree.shut_down(SHUTDOWN_DEADLINE).await;
        let unwritten_count = handles.store.unwritten_count();
        ensure!(
            unwritten_count == 0,
            "{unwritten_count} writes were lost, because the database was locked, full or too slow to wait for"
        );
        Ok(())
    }
}

pub(crate) fn restart_policy(settings: &Settings) -> RestartPolicy {
    let supervision = settings.supervision;
    RestartPolicy {
        max_restarts: supervision.max_restarts,
        restart_window: supervision.restart_window,
        backoff: Backoff { initial: supervision.backoff_initial, max: supervision.backoff_max },
        quarantine_duration: supervision.quarantine_duration,
        heartbeat_timeout: supervision.heartbeat_timeout,
    }
}
