//! The handle of each subsystem. A handle stays valid while the actors behind it are restarted.

use std::sync::Arc;

use caesar_authoring::Authoring;
use caesar_brain::Brain;
use caesar_channels::Channels;
use caesar_config::agents::Agents;
use caesar_config::{Policy, Settings};
use caesar_gate::{Gate, ServiceBackend};
use caesar_goals::Goals;
use caesar_home::{Home, SessionHome};
use caesar_legion::Legion;
use caesar_llm::{Budget, Gateway};
use caesar_memory::{Memory, RecallKind};
use caesar_reloader::Reloader;
use caesar_store::Store;
use caesar_supervisors::Supervisor;
use caesar_triggers::{AutomationServiceBackend, Automations, Triggers};

pub(crate) struct Handles {
    pub(crate) settings: Arc<Settings>,
    /// The root of the supervision tree.
    pub(crate) root: Supervisor,
    pub(crate) store: Store,
    pub(crate) gate: Gate,
    /// `None` if Home Assistant is not set up.
    pub(crate) home: Option<Home>,
    pub(crate) channels: Channels,
    pub(crate) legion: Legion,
    pub(crate) llm: Gateway,
    pub(crate) memory: Memory,
    pub(crate) brain: Brain,
    pub(crate) goals: Goals,
    pub(crate) triggers: Triggers,
    pub(crate) automations: Automations,
    pub(crate) authoring: Authoring,
    pub(crate) reloader: Reloader,
}

impl Handles {
    /// Connects the subsystems and registers their tools. It starts no actor.
    pub(crate) async fn new(
        settings: Arc<Settings>,
        store: Store,
        policy: Policy,
        agents: Agents,
        reloader: Reloader,
    ) -> anyhow::Result<Self> {
        let home = settings.home.clone().map(Home::new);
        let automations = Automations::new(&store);
        let service_backend = home.clone().map(|home| {
            Arc::new(AutomationServiceBackend { home, automations: automations.clone() })
                as Arc<dyn ServiceBackend>
        });
        let gate = Gate::new(store.clone(), policy, service_backend, settings.approvals.clone());
        if let Some(home) = &home {
            home.register_tools(gate.catalogue())?;
        }
        let channels = Channels::new(&settings, &store, &gate, home.clone());
        let legion = Legion::new(&settings, &gate, &store, channels.notify_tool());
        let llm = Gateway::with_budget(settings.llm.clone(), Budget::load(&settings.llm, &store).await?);

        let memory = Memory::new(&settings, &store, &llm);
        memory.register_tools(gate.catalogue())?;
        for recall in RecallKind::ALL {
            let home = home.clone();
            let tool =
                memory.recall_tool(recall, move || home.as_ref().map(Home::house_tz).unwrap_or_default());
            legion.add_in_process_worker(recall.worker_id(), recall.spec(), tool);
        }

        let session_home = SessionHome::new(home.clone(), &settings.reflex)?;
        let brain = Brain::new(
            settings.clone(),
            llm.clone(),
            gate.clone(),
            store.clone(),
            memory.clone(),
            session_home,
            legion.hooks(),
            channels.clone(),
        );
        brain.register_tools()?;
        brain.replace_agents(agents);
        let goals = Goals::new(&brain, &gate, &store, home.clone(), legion.hooks())?;
        let triggers = Triggers::new(&store, home.clone(), automations.clone());
        let authoring = Authoring {
            settings: settings.clone(),
            store: store.clone(),
            gate: gate.clone(),
            home: home.clone(),
            brain: brain.clone(),
            automations: automations.clone(),
            triggers: triggers.clone(),
            reloader: reloader.clone(),
        };
        authoring.register_tool();
        let root = Supervisor::new("praetor");
        Ok(Self {
            settings,
            root,
            store,
            gate,
            home,
            channels,
            legion,
            llm,
            memory,
            brain,
            goals,
            triggers,
            automations,
            authoring,
            reloader,
        })
    }
}
