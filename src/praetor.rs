//! The tree. Children start from the top down and stop from the bottom up.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use caesar_brain::Brain;
use caesar_config::Settings;
use caesar_gate::Gate;
use caesar_goals::Goals;
use caesar_home::Home;
use caesar_legion::Legion;
use caesar_llm::Gateway;
use caesar_memory::Memory;
use caesar_store::Store;
use caesar_supervisors::{Backoff, RestartPolicy, Supervisor, Tree};
use caesar_triggers::Triggers;

use crate::agents::{self, PluginAdvisers};
use crate::reload::{self, Reloads};
use crate::surroundings::House;
use crate::{budget, http, notices, recall, report, systemd};

/// Leaves a second of the ten that a stop may take.
const SHUTDOWN_DEADLINE: Duration = Duration::from_millis(8500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Serve,
    /// One command's goals. Nothing runs unasked, and the port is only for plugins.
    Goals,
}

/// Handles to every subsystem. They stay valid while the actors behind them come and go.
pub(crate) struct Praetor {
    pub(crate) settings: Arc<Settings>,
    pub(crate) root: Supervisor,
    pub(crate) store: Store,
    pub(crate) gate: Gate,
    pub(crate) home: Option<Home>,
    pub(crate) legion: Legion,
    pub(crate) llm: Gateway,
    pub(crate) memory: Memory,
    pub(crate) brain: Brain,
    pub(crate) goals: Goals,
    pub(crate) triggers: Triggers,
    pub(crate) reloads: Reloads,
}

impl Praetor {
    fn declare(self: &Arc<Self>, listener: TcpListener, purpose: Purpose) {
        let root = &self.root;
        root.add(self.store.writer().critical());
        self.home.iter().for_each(|home| root.add(home.link(&self.store)));
        root.add(self.legion.supervisor());
        root.add(self.gate.dispatcher());
        root.add(self.gate.clerk());
        root.add(self.goals.supervisor());
        if purpose == Purpose::Serve {
            if self.gate.catalogue().get("notify").is_some() || self.settings.legion.bus.is_some() {
                root.add(notices::actor(&self.store, &self.gate));
            }
            root.add(self.memory.supervisor());
            root.add(self.brain.supervisor());
            reload::triggers(self);
            root.add(self.triggers.supervisor());
            root.add(self.reloads.actor(self.clone()));
            systemd::watchdog(root).into_iter().for_each(|watchdog| root.add(watchdog));
        }
        root.add(http::server(self.clone(), listener));
    }

    /// Waits for four things only: the policy, the migrations, the port and the writer.
    pub(crate) async fn boot(mut settings: Settings, purpose: Purpose) -> anyhow::Result<(Arc<Self>, Tree)> {
        let reloads = Reloads::new(&settings);
        let policy = settings.policy()?;
        let (agents, warnings) = agents::load(&settings)?;
        policy.warnings().iter().chain(&warnings).for_each(|warning| tracing::warn!("{warning}"));
        let (store, migrated) = Store::open(&settings.database).await?;
        if let Some(backup) = migrated.backup {
            tracing::info!(backup = %backup.display(), "migrated the database");
        }
        let address =
            if purpose == Purpose::Serve { settings.server.address } else { (Ipv4Addr::LOCALHOST, 0).into() };
        let listener = http::listen(address)
            .with_context(|| format!("cannot listen on {address} (CAESAR_SERVER__PORT)"))?;

        settings.server.address = listener.local_addr()?;
        let settings = Arc::new(settings);
        let home = settings.home.clone().map(Home::new);
        let gate = Gate::new(
            store.clone(),
            policy,
            home.clone().map(|home| Arc::new(home) as _),
            settings.approvals.clone(),
        );
        home.iter().try_for_each(|home| home.register_tools(gate.catalogue()))?;
        let legion = Legion::new(&settings, gate.catalogue(), &store);
        let llm = Gateway::with_budget(settings.llm.clone(), budget::load(&settings.llm, &store).await?);
        let memory = Memory::new(&settings, &store, &llm);
        memory.register_tools(gate.catalogue())?;
        recall::enlist(&legion, &memory);
        let brain = Brain::new(
            llm.clone(),
            gate.clone(),
            store.clone(),
            memory.clone(),
            House::new(home.clone(), &settings.reflex)?,
            PluginAdvisers(legion.roles(), settings.server.callers.clone()),
            settings.server.max_chats,
        );
        brain.register_tools()?;
        brain.replace_agents(agents);
        let goals = Goals::new(&brain, &gate, &store, home.clone(), legion.roles())?;
        let triggers = Triggers::new(&store, home.clone());
        let root = Supervisor::new("praetor");
        let praetor = Arc::new(Self {
            settings,
            root,
            store: store.clone(),
            gate,
            home,
            legion,
            llm,
            memory,
            brain,
            goals,
            triggers,
            reloads,
        });

        praetor.declare(listener, purpose);
        let tree = Tree::start(&praetor.root, restart_policy(&praetor.settings), move |event| {
            report::supervision(&store, event)
        })
        .await?;
        praetor.store.ready().await?;
        Ok((praetor, tree))
    }

    /// Runs until `stop` resolves, or until the writer is given up on.
    pub(crate) async fn run(&self, tree: Tree, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        tokio::select! {
            why = tree.collapse() => bail!(why),
            () = stop => tracing::info!("stopping"),
        }
        tree.shut_down(SHUTDOWN_DEADLINE).await;
        let unwritten = self.store.unwritten();
        ensure!(
            unwritten == 0,
            "{unwritten} writes were lost, because the database was locked, full or too slow to wait for"
        );
        Ok(())
    }
}

pub(crate) fn restart_policy(settings: &Settings) -> RestartPolicy {
    let limits = settings.supervision;
    RestartPolicy {
        max_restarts: limits.max_restarts,
        window: limits.window,
        backoff: Backoff { initial: limits.backoff_initial, max: limits.backoff_max },
        quarantine: limits.quarantine,
    }
}
