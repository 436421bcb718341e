//! `generate`: a Python plugin for `agents.yaml`. Run again, it adds only what is missing.

mod folder;
mod python;
mod stubs;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::ensure;
use caesar_config::agents::{Agents, ResolverScope};
use caesar_config::manifest::MANIFEST_FILE_NAME;
use caesar_config::{Settings, starter_files};
use caesar_legion::plugin::{discover, is_reserved_tool};
use clap::{Args, ValueEnum};

use self::folder::OutputFolder;
use self::stubs::NamedResolver;

#[derive(Args)]
pub(super) struct Generate {
    /// [default: CAESAR_AGENTS__PATH, or agents.yaml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[arg(long, value_enum, default_value_t = GenerateMode::All)]
    mode: GenerateMode,
    /// Of the agents' classes, only this one's
    #[arg(long)]
    agent: Option<String>,
    /// The plugin's name
    #[arg(long, default_value = "household", value_parser = super::legion::parse_worker_id)]
    name: String,
    /// Write the files afresh. Each old one is kept beside the new
    #[arg(long)]
    force: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum GenerateMode {
    /// The whole plugin
    All,
    /// Only the agents' classes, in a plugin that exists
    Child,
}

impl Generate {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let settings = Settings::load()?;
        let config =
            self.config.clone().or(settings.agents_path.clone()).unwrap_or_else(|| "agents.yaml".into());
        let agents_file = Agents::load(&config)?;
        let chosen_agents: Vec<_> = agents_file
            .agents
            .iter()
            .filter(|agent| self.agent.as_ref().is_none_or(|name| agent.name == *name))
            .collect();
        ensure!(
            !chosen_agents.is_empty(),
            "{} has no agent {}",
            config.display(),
            self.agent.as_deref().unwrap_or("at all")
        );

        let plugins = settings.legion.plugins.with_extra_plugin_folders(&agents_file.extra_plugin_folders);
        let (this_plugin, other_plugins): (Vec<_>, Vec<_>) =
            discover(&plugins).into_iter().partition(|discovered| discovered.folder_name == self.name);
        let path = match this_plugin.first() {
            Some(discovered) => discovered.path.clone(),
            None => agents_file
                .extra_plugin_folders
                .first()
                .unwrap_or(&plugins.dir)
                .join(&self.name)
                .components()
                .collect(),
        };
        let folder = OutputFolder { path, force: self.force };

        // Nothing is generated that another plugin already provides.
        let other_plugins: Vec<_> =
            other_plugins.into_iter().filter_map(|discovered| discovered.manifest).collect();
        let is_provided_elsewhere =
            |name: &String| other_plugins.iter().any(|plugin| plugin.provides.resolvers.contains(name));
        let resolvers: Vec<_> =
            agents_file.plugin_resolvers().filter(|(name, _)| !is_provided_elsewhere(name)).collect();
        let needs_stub = |tool: &&String| {
            !is_reserved_tool(tool) && other_plugins.iter().all(|plugin| !plugin.capabilities.contains(tool))
        };
        let mut tools: BTreeSet<_> = agents_file
            .agents
            .iter()
            .flat_map(|agent| agent.tools.iter().flatten())
            .filter(needs_stub)
            .collect();
        let provides_access = !agents_file.has_access_by_role
            && agents_file.agents.iter().any(|agent| agent.protected)
            && other_plugins.iter().all(|plugin| !plugin.provides.access);

        if self.mode == GenerateMode::All {
            let shared_resolvers: Vec<_> = resolvers
                .iter()
                .copied()
                .filter(|(_, resolver)| resolver.scope == ResolverScope::Shared)
                .collect();
            for (name, template) in starter_files::GENERATE_TEMPLATES {
                folder.edit(name, template, |source| match name {
                    "shared.py" => stubs::with_resolvers(source, "Shared", &shared_resolvers),
                    "tools.py" => {
                        Ok(tools.iter().fold(source, |source, tool| stubs::with_tool(source, tool)))
                    }
                    _ => Ok(source),
                })?;
            }
        } else {
            ensure!(
                folder.path.join("shared.py").exists(),
                "there is no plugin to add to yet; leave out --mode child"
            );
            tools.clear();
        }
        for agent in chosen_agents {
            let belongs_to_agent = |(name, resolver): &NamedResolver<'_>| {
                resolver.scope == ResolverScope::Agent && agent.resolvers.contains(name)
            };
            let (agent_resolvers, (module, class, template)) = (
                resolvers.iter().copied().filter(belongs_to_agent).collect::<Vec<_>>(),
                stubs::agent_class_stub(agent),
            );
            folder
                .edit(&module, &template, |source| stubs::with_resolvers(source, &class, &agent_resolvers))?;
        }
        let folder = OutputFolder { force: self.force && self.mode == GenerateMode::All, ..folder };
        folder.edit(MANIFEST_FILE_NAME, &stubs::manifest(&self.name), |text| {
            stubs::with_declarations(&text, &tools, &resolvers, provides_access)
        })?;

        print_line!(
            "The plugin is in {}. `caesar reload` or the next start loads it.",
            folder.path.display()
        );
        if !provides_access && agents_file.agents.iter().any(|agent| agent.protected) {
            print_line!(
                "Your agents have a guard already, \
                 so access.py is asked only if plugin.toml has `access = true`."
            );
        }
        if settings.agents_path.is_none() {
            print_line!("Add this to .env: CAESAR_AGENTS__PATH={}", config.display());
        }
        Ok(())
    }
}
