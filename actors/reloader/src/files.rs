//! Reads each file and hands it to its subsystem. Each method gives the problems that it found.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use caesar_automation::AutomationFiles;
use caesar_brain::{Brain, load_agents};
use caesar_config::Settings;
use caesar_config::agents::Agents;
use caesar_gate::Gate;
use caesar_legion::Legion;
use caesar_store::Store;
use caesar_supervisors::Supervisor;
use caesar_triggers::{Automations, Triggers};
use caesar_types::Event;
use caesar_types::event::{AgentsReloaded, FileRejected, PolicyReloaded};

/// What a reload changes.
#[derive(Clone)]
pub struct Subsystems {
    pub settings: Arc<Settings>,
    /// The root supervisor, whose parked actors a reload restarts.
    pub root: Supervisor,
    pub store: Store,
    pub gate: Gate,
    pub legion: Legion,
    pub brain: Brain,
    pub triggers: Triggers,
    pub automations: Automations,
}

impl Subsystems {
    pub(crate) fn reload_policy(&self) -> Vec<String> {
        let policy = match self.settings.policy() {
            Ok(policy) => policy,
            Err(error) => {
                tracing::error!(%error, "the old policy stays in force");
                self.store.audit(Event::PolicyRejected(FileRejected { error: error.to_string() }));
                return vec![error.to_string()];
            }
        };
        if policy != *self.gate.policy() {
            for warning in policy.warnings() {
                tracing::warn!("{warning}");
            }
            let row = PolicyReloaded {
                service_rule_count: policy.services.len(),
                tool_rule_count: policy.tools.len(),
            };
            self.gate.replace_policy(policy);
            self.store.audit(Event::PolicyReloaded(row));
        }
        Vec::new()
    }

    pub(crate) fn reload_triggers(&self) -> Vec<String> {
        let file = self.settings.triggers(&self.brain.agents());
        let problems = match &file {
            Ok(file) => file.rejected.iter().map(|rejection| rejection.error.to_string()).collect(),
            Err(error) => vec![error.to_string()],
        };
        self.triggers.load(file);
        problems
    }

    /// Also gives the files and folders that were read, which may include each other.
    pub(crate) fn reload_automations(&self) -> (Vec<String>, BTreeSet<PathBuf>) {
        let files = AutomationFiles::load(&self.settings, &self.brain.agents(), &self.triggers.in_force());
        let problems_and_paths =
            (files.errors().map(ToString::to_string).collect(), files.paths_read.clone());
        self.automations.load(files);
        problems_and_paths
    }

    /// Gives the agents' problems, then the plugins'. Plugins are loaded first, so that no agent is in use
    /// before the plugin that controls access to it.
    pub(crate) async fn reload_agents_and_plugins(&self) -> (Vec<String>, Vec<String>) {
        let (old, loaded) = (self.brain.agents(), load_agents(&self.settings));
        let extra_plugin_folders = match &loaded {
            Ok((new, _)) => &new.extra_plugin_folders,
            Err(_) => &old.extra_plugin_folders,
        };
        let plugin_problems = self.reload_plugins(extra_plugin_folders).await;
        let agent_problems = match loaded {
            Err(error) => self.reject_agents(error.to_string()),
            Ok((new, _))
                if plugin_problems.is_err() && new.extra_plugin_folders != old.extra_plugin_folders =>
            {
                self.reject_agents("its plugins could not be loaded".into())
            }
            Ok((new, warnings)) => {
                self.replace_agents(new, &warnings);
                Vec::new()
            }
        };
        (agent_problems, plugin_problems.unwrap_or_else(|error| vec![error]))
    }

    /// A new plugin usually comes with new settings, so the plugins' settings are read again.
    /// `Ok` holds the problems of single plugins. `Err` means that the reload as a whole failed.
    async fn reload_plugins(&self, extra_plugin_folders: &[PathBuf]) -> Result<Vec<String>, String> {
        let settings = Settings::load().map_err(|error| error.to_string())?;
        self.legion
            .reload_plugins(settings.legion.plugins.with_extra_plugin_folders(extra_plugin_folders))
            .await
            .map_err(|error| error.to_string())
    }

    fn replace_agents(&self, agents: Agents, warnings: &[String]) {
        if agents != *self.brain.agents() {
            for warning in warnings {
                tracing::warn!("{warning}");
            }
            self.store.audit(Event::AgentsReloaded(AgentsReloaded { agent_count: agents.agents.len() }));
            self.brain.replace_agents(agents);
        }
    }

    fn reject_agents(&self, error: String) -> Vec<String> {
        tracing::error!(%error, "the old agents stay in force");
        self.store.audit(Event::AgentsRejected(FileRejected { error: error.clone() }));
        vec![error]
    }
}
