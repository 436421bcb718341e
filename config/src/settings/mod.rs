//! Settings: defaults, then `.env`, then the environment.

mod callers;
mod channels;
mod daemon;
mod dashboard_and_tracing;
mod home;
mod legion;
mod llm;
mod memory;
mod reader;
#[cfg(test)]
mod tests;
mod tools;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub use callers::NamedCaller;
pub use channels::{ChannelKind, Channels, Telegram};
pub use daemon::{
    Approvals, Database, Log, LogFormat, LogLevel, Server, Supervision, UnauthenticatedAddressError,
    parse_host,
};
pub use dashboard_and_tracing::{Dashboard, Tracing};
pub use home::{HomeAssistant, Reflex};
pub use legion::{Bus, Legion, Plugins};
pub use llm::{Llm, ModelChoice, ModelTask, OpenAiApi, Provider, ProviderSettings, Thinking};
pub use memory::{Embedding, EmbeddingProvider, Memory};
use reader::Reader;
pub use tools::{Calendar, NtfySettings, Tools, WebSearch};

use crate::agents::{self, Agents};
use crate::triggers::TriggerFile;
use crate::{FileError, Policy};

#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{}", .0.join("\n"))]
    Values(Vec<String>),
}

#[derive(Debug, Clone)]
pub struct Settings {
    pub database: Database,
    pub server: Server,
    pub approvals: Approvals,
    pub log: Log,
    pub dashboard: Option<Dashboard>,
    pub tracing: Option<Tracing>,
    pub supervision: Supervision,
    pub llm: Llm,
    pub home: Option<HomeAssistant>,
    pub reflex: Reflex,
    pub agents_path: Option<PathBuf>,
    pub policy_path: Option<PathBuf>,
    pub triggers_path: Option<PathBuf>,
    /// A file of automations, or a folder of such files.
    pub automations_path: Option<PathBuf>,
    pub legion: Legion,
    pub tools: Tools,
    pub memory: Memory,
    pub channels: Channels,
    /// The house is simulated. No variable sets this.
    pub is_demo: bool,
    /// Problems that do not stop a start, such as a misspelt name.
    pub warnings: Vec<String>,
    /// The name of every setting.
    pub known_names: BTreeSet<String>,
    /// The values of the settings that name a file.
    pub referenced_files: BTreeSet<PathBuf>,
}

impl Settings {
    /// From `.env` in the working folder and this process's environment.
    pub fn load() -> Result<Self, SettingsError> {
        Self::load_from_dotenv(Path::new(".env"))
    }

    pub fn load_from_dotenv(dotenv: &Path) -> Result<Self, SettingsError> {
        Self::from_sources(dotenv, process_environment())
    }

    /// Only the database's settings, which can be read before the files that the others name exist.
    pub fn load_database_settings(dotenv: &Path) -> Result<Database, SettingsError> {
        let reader = &mut Reader::new(dotenv, process_environment())?;
        let database = Database::read(reader);
        if reader.errors.is_empty() {
            Ok(database)
        } else {
            Err(SettingsError::Values(reader.errors.clone()))
        }
    }

    /// From variables alone.
    pub fn from_variables<'a>(
        variables: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, SettingsError> {
        Self::from_sources(
            Path::new(""),
            variables.into_iter().map(|(name, value)| (name.into(), value.into())),
        )
    }

    pub fn from_sources(
        dotenv: &Path,
        environment: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self, SettingsError> {
        let reader = &mut Reader::new(dotenv, environment)?;
        let mut settings = Self {
            referenced_files: reader.referenced_files(),
            database: Database::read(reader),
            server: Server::read(reader),
            approvals: Approvals::read(reader),
            log: Log::read(reader),
            dashboard: Dashboard::read(reader),
            tracing: Tracing::read(reader),
            supervision: Supervision::read(reader),
            llm: Llm::read(reader),
            home: HomeAssistant::read(reader),
            reflex: Reflex::read(reader),
            agents_path: reader.get("AGENTS__PATH"),
            policy_path: reader.get("POLICY__RULES_PATH"),
            triggers_path: reader.get("PROACTIVE__TRIGGERS_PATH").or(reader.get("PROACTIVE__SCHEDULES_PATH")),
            automations_path: reader.get("PROACTIVE__AUTOMATIONS_PATH"),
            legion: Legion::read(reader),
            tools: Tools::read(reader),
            memory: Memory::read(reader),
            is_demo: false,
            channels: Channels::default(),
            warnings: Vec::new(),
            known_names: BTreeSet::new(),
        };
        settings.channels = Channels::read(reader, &settings);
        // Last, once every setting has been asked for.
        (settings.warnings, settings.known_names) = (reader.warnings(), reader.known_names.clone());
        settings.legion.plugins.data_dir =
            settings.beside_database("plugins", Some(&settings.legion.plugins.dir));
        settings.legion.plugins.extra_plugin_folders =
            settings.agents_path.as_deref().map(agents::extra_plugin_folders).unwrap_or_default();
        if reader.errors.is_empty() {
            Ok(settings)
        } else {
            Err(SettingsError::Values(reader.errors.clone()))
        }
    }

    pub fn triggers(&self, agents: &Agents) -> Result<TriggerFile, FileError> {
        let Some(path) = &self.triggers_path else { return Ok(TriggerFile::default()) };
        Ok(TriggerFile::load(path)?.reject_unknown_agents(path, agents))
    }

    /// Where CAESAR keeps the automations that it writes itself: beside the database.
    pub fn managed_automations_folder(&self) -> PathBuf {
        self.beside_database("automations", self.automations_path.as_deref())
    }

    /// A folder beside the database that CAESAR writes in. If the owner's folder has that place, `-data` is added.
    fn beside_database(&self, name: &str, owners_folder: Option<&Path>) -> PathBuf {
        let folder = self.database.path.with_file_name(name);
        let absolute = |path: &Path| std::path::absolute(path).ok();
        if owners_folder.is_some_and(|owners_folder| absolute(owners_folder) == absolute(&folder)) {
            folder.with_file_name(format!("{name}-data"))
        } else {
            folder
        }
    }

    /// Reads the agents file. With none set, the list is empty and an unnamed default agent answers.
    pub fn agents(&self) -> Result<Agents, FileError> {
        self.agents_path.as_deref().map_or_else(|| Ok(Agents::default()), Agents::load)
    }

    /// Reads the policy file. With none set, nothing is allowed.
    pub fn policy(&self) -> Result<Policy, FileError> {
        self.policy_path.as_deref().map_or_else(|| Ok(Policy::default()), Policy::load)
    }
}

fn process_environment() -> impl Iterator<Item = (String, String)> {
    let text = |raw: std::ffi::OsString| raw.to_string_lossy().into_owned();
    std::env::vars_os().map(move |(name, value)| (text(name), text(value)))
}
