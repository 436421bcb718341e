//! `plugin.toml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Endpoint, FileError, text};

pub const MANIFEST_FILE_NAME: &str = "plugin.toml";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub worker_id: String,
    pub version: String,
    pub description: Option<String>,
    /// The versions of CAESAR that it works with, as a PEP 440 specifier.
    pub requires_caesar: String,
    /// The MCP tools that it offers. Any others stay hidden.
    pub capabilities: Vec<String>,
    pub command: Option<Vec<String>>,
    pub url: Option<String>,
    /// What the allowlist matches, in place of the folder's name.
    pub distribution: Option<String>,
    pub call_timeout_seconds: Option<f64>,
    pub memory_limit_mib: Option<u32>,
    /// The JSON Schema of the plugin's settings.
    pub settings: Option<Value>,
    /// For a command. Values may hold `{{ settings.name }}`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, Value>,
    /// For a URL. Values may hold `{{ settings.name }}`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, Value>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub provides: Provides,
    /// `zones` and `blackboard` apply only to a plugin that provides an environment.
    #[serde(default, skip_serializing_if = "is_default")]
    pub zones: Zones,
    #[serde(default, skip_serializing_if = "is_default")]
    pub blackboard: Blackboard,
    /// `None` leaves the plugin unconfined.
    pub sandbox: Option<Sandbox>,
}

/// What a confined plugin may do, besides reading its own folder and the system's programs, and writing in
/// its data folder.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    /// Relative to the plugin's folder, unless they begin with `/` or `~/`.
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// If false, it has no TCP but to CAESAR's port.
    pub network: bool,
    /// Threads count too.
    pub max_processes: u32,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self { read: Vec::new(), write: Vec::new(), network: true, max_processes: 256 }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The hooks that a plugin implements, as MCP tools that only CAESAR calls and no model sees.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Provides {
    /// The prompt variables whose values it supplies.
    pub resolvers: Vec<String>,
    /// Whether it decides who may use a protected agent.
    pub access: bool,
    pub hooks: Vec<DeclaredHook>,
    /// Whether it encodes, verifies and scores goals.
    pub environment: bool,
    /// Its environment touches nothing real, so strategies may be tried in it.
    pub simulated: bool,
}

/// A value of `provides.hooks`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeclaredHook {
    /// Supplies the HTTP headers for calls to a plugin that is reached by URL.
    McpAuth,
}

/// The MCP tools through which CAESAR itself asks a plugin something. No model sees them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HookName {
    Resolve,
    CanAccess,
    McpAuth,
    EncodeTask,
    VerifyGoal,
    Fitness,
}

impl HookName {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Resolve => "resolve",
            Self::CanAccess => "can_access",
            Self::McpAuth => "mcp_auth",
            Self::EncodeTask => "encode_task",
            Self::VerifyGoal => "verify_goal",
            Self::Fitness => "fitness",
        }
    }
}

impl Provides {
    /// The reserved tools that it must serve.
    pub fn hook_tool_names(&self) -> impl Iterator<Item = &'static str> {
        let mut hooks = Vec::new();
        if !self.resolvers.is_empty() {
            hooks.push(HookName::Resolve);
        }
        if self.access {
            hooks.push(HookName::CanAccess);
        }
        if self.hooks.contains(&DeclaredHook::McpAuth) {
            hooks.push(HookName::McpAuth);
        }
        if self.environment {
            hooks.extend([HookName::EncodeTask, HookName::VerifyGoal, HookName::Fitness]);
        }
        hooks.into_iter().map(HookName::as_str)
    }
}

/// The named places of an environment, in which its goals queue. They are not Home Assistant zones.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Zones {
    /// Where its goals queue. With none, the first of `default`, or else the plugin's own name.
    pub primary: Option<String>,
    /// The zones in which a goal may be put. Neighbours in this list are one step apart.
    #[serde(rename = "default", deserialize_with = "crate::yaml::list")]
    pub names: Vec<String>,
    /// From how many zones away a goal sees the signals that other goals leave.
    pub perception_radius: Option<u32>,
}

/// The named values (slots) that an environment's goals may write and share.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Blackboard {
    pub slots: Vec<String>,
}

impl Manifest {
    pub fn load(folder: &Path) -> Result<Self, FileError> {
        let path = folder.join(MANIFEST_FILE_NAME);
        let text = text::read(&path)?;
        // Only the message, since the whole error would quote the line.
        let manifest: Self = toml::from_str(&text).map_err(|error| {
            let line = error
                .span()
                .and_then(|span| text.get(..span.start))
                .map(|before| before.matches('\n').count() + 1);
            FileError::new(&path, line, error.message())
        })?;
        manifest.check().map_err(|cause| FileError::new(&path, None, cause))?;
        Ok(manifest)
    }

    pub fn to_toml(&self) -> String {
        toml::to_string(self).expect("a manifest holds no null")
    }

    pub fn call_timeout(&self) -> Duration {
        Duration::from_secs_f64(self.call_timeout_seconds.unwrap_or(30.0))
    }

    pub fn check(&self) -> Result<(), String> {
        check_worker_id(&self.worker_id)?;
        match (&self.command, &self.url) {
            (Some(command), None) if !command.is_empty() => {}
            (None, Some(url)) => {
                _ = url.parse::<Endpoint>().map_err(|expected| format!("url must be {expected}"))?
            }
            _ => return Err("it needs either command = [\"program\", …] or url, and not both".into()),
        }
        if self.call_timeout_seconds.is_some_and(|seconds| !(0.001..=3600.0).contains(&seconds)) {
            return Err("call_timeout_seconds must be above 0 and at most 3600".into());
        }
        if self.sandbox.is_some() && self.url.is_some() {
            return Err("[sandbox] confines a command, and this plugin is a url; take the section out".into());
        }
        if self.sandbox.as_ref().is_some_and(|sandbox| sandbox.max_processes == 0) {
            return Err("max_processes must be at least 1".into());
        }
        if self.capabilities.iter().any(String::is_empty)
            || self.settings.as_ref().is_some_and(|schema| !schema.is_object())
        {
            return Err("capabilities must be names, and settings a table".into());
        }
        match self
            .provides
            .hook_tool_names()
            .find(|tool| self.capabilities.iter().any(|offered| offered == tool))
        {
            Some(tool) => Err(format!(
                "{tool} belongs to [provides], and no model may call it; take it out of capabilities"
            )),
            None => Ok(()),
        }
    }
}

/// A worker id must be safe in the name of a folder, a variable, an actor and a NATS subject.
pub fn check_worker_id(id: &str) -> Result<(), String> {
    let has_valid_length_and_chars =
        id.len() <= 64 && id.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if has_valid_length_and_chars && id.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        return Ok(());
    }
    Err(format!("{id:.80} is not a worker id, which is up to 64 letters, digits, _ and -"))
}
