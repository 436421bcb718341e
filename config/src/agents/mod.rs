//! `agents.yaml`, and the prompt files that it names. It loads whole or not at all.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use caesar_types::DomainPattern;
use serde::Deserialize;
use serde_json::Value;

use crate::template::{Placeholder, Template};
use crate::yaml::{self, OrderedMap, Version};
use crate::{FileError, closest_spellings, text};

/// The prompt variables that need no entry under `resolvers:`.
pub const BUILT_IN_PROMPT_VARIABLES: [&str; 3] = ["caller", "date", "time"];
/// A request that gives this as its model name lets the router choose the agent.
pub const ROUTER_MODEL_NAME: &str = "caesar";

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Agents {
    /// The first is the default.
    pub agents: Vec<Arc<Agent>>,
    pub resolvers: BTreeMap<String, Resolver>,
    /// Whether the file has `access: roles`, which turns on the built-in check of callers' roles.
    pub has_access_by_role: bool,
    /// More folders in which to look for plugins.
    pub extra_plugin_folders: Vec<PathBuf>,
    pub prompt_files: Vec<PathBuf>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Agent {
    #[serde(skip)]
    pub name: String,
    #[serde(deserialize_with = "yaml::text_or_empty")]
    pub description: String,
    prompts: Prompts,
    /// `None` means the operator's system prompt.
    #[serde(skip)]
    pub prompt: Option<Template>,
    /// Whether a caller must pass an access check to use it.
    #[serde(deserialize_with = "yaml::lenient_bool")]
    pub protected: bool,
    /// The roles of the callers who may use it.
    #[serde(deserialize_with = "yaml::list")]
    pub roles: Vec<String>,
    #[serde(deserialize_with = "yaml::list")]
    /// The resolvers of scope `agent` that its prompt may use.
    pub resolvers: Vec<String>,
    /// The only tools that it may use. `None` adds no limit to the policy.
    #[serde(deserialize_with = "yaml::optional_list")]
    pub tools: Option<Vec<String>>,
    /// The only Home Assistant services that it may call. `None` adds no limit to the policy.
    #[serde(deserialize_with = "yaml::optional_list")]
    pub services: Option<Vec<DomainPattern>>,
    pub model: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Prompts {
    system: Option<PathBuf>,
}

/// Where the value of one `{{ name }}` in a prompt comes from.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Resolver {
    pub scope: ResolverScope,
    /// What to use if it fails.
    pub default: Option<Value>,
    /// If set, the value is this entity's state, and no plugin is needed.
    pub entity: Option<String>,
    /// The attribute of `entity` to use in place of its state.
    pub attribute: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ResolverScope {
    #[default]
    Shared,
    /// Only for the agents that list it.
    Agent,
}

/// The top level of `agents.yaml`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct AgentsYaml {
    #[serde(rename = "version")]
    _version: Version,
    access: Option<Access>,
    resolvers: Option<BTreeMap<String, Option<Resolver>>>,
    agents: Option<OrderedMap<Agent>>,
    plugins: Option<PluginsSection>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Access {
    Roles,
}

/// The `plugins:` section.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PluginsSection {
    #[serde(rename = "import_roots", deserialize_with = "yaml::list")]
    extra_plugin_folders: Vec<String>,
}

impl AgentsYaml {
    fn read(path: &Path) -> Result<Self, FileError> {
        Ok(yaml::parse(path, &text::read(path)?)?.unwrap_or_default())
    }

    fn extra_plugin_folders(&self, path: &Path) -> Vec<PathBuf> {
        self.plugins
            .iter()
            .flat_map(|plugins| &plugins.extra_plugin_folders)
            .map(|root| resolve_beside(path, root))
            .collect()
    }
}

/// Empty if the file is broken. [`Agents::load`] reports the error.
pub(crate) fn extra_plugin_folders(path: &Path) -> Vec<PathBuf> {
    AgentsYaml::read(path).map(|file| file.extra_plugin_folders(path)).unwrap_or_default()
}

fn resolve_beside(file: &Path, relative: impl AsRef<Path>) -> PathBuf {
    file.parent().unwrap_or(Path::new("")).join(relative)
}

impl Agents {
    pub fn load(path: &Path) -> Result<Self, FileError> {
        let file = AgentsYaml::read(path)?;
        let mut loaded = Self {
            extra_plugin_folders: file.extra_plugin_folders(path),
            has_access_by_role: file.access.is_some(),
            ..Self::default()
        };
        for (name, resolver) in file.resolvers.unwrap_or_default() {
            let resolver = resolver.unwrap_or_default();
            resolver
                .check(&name)
                .map_err(|cause| FileError::new(path, None, format!("resolver {name}: {cause}")))?;
            loaded.resolvers.insert(name, resolver);
        }
        for (name, line, agent) in file.agents.map(|agents| agents.0).unwrap_or_default() {
            let mut agent = Agent { name, ..agent };
            loaded
                .check(&agent)
                .map_err(|cause| FileError::new(path, line, format!("agent {}: {cause}", agent.name)))?;
            if let Some(file) = &agent.prompts.system {
                let file = resolve_beside(path, file);
                agent.prompt = Some(loaded.read_prompt(&file, &agent)?);
                loaded.prompt_files.push(file);
            }
            loaded.agents.push(Arc::new(agent));
        }
        // An empty file is an error, because a file emptied by mistake would otherwise lift every limit.
        if loaded.agents.is_empty() {
            return Err(FileError::new(
                path,
                None,
                "it has no agent; add one under `agents:`, or unset CAESAR_AGENTS__PATH",
            ));
        }
        Ok(loaded)
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Agent>> {
        self.agents.iter().find(|agent| agent.name == name)
    }

    /// The resolvers that only a plugin can answer.
    pub fn plugin_resolvers(&self) -> impl Iterator<Item = (&String, &Resolver)> {
        self.resolvers.iter().filter(|(name, resolver)| {
            resolver.entity.is_none() && !BUILT_IN_PROMPT_VARIABLES.contains(&name.as_str())
        })
    }

    fn check(&self, agent: &Agent) -> Result<(), String> {
        crate::manifest::check_worker_id(&agent.name)
            .or(Err("a name is up to 64 letters, digits, _ and -"))?;
        if agent.name == ROUTER_MODEL_NAME {
            return Err("that name stands for all the agents together; choose another".into());
        }
        if let Some(unknown) = agent.resolvers.iter().find(|name| !self.is_declared(name)) {
            return Err(format!("{unknown} is not declared under `resolvers:`"));
        }
        // Without both settings, `roles` would be ignored and anyone could use the agent.
        if !(agent.roles.is_empty() || (agent.protected && self.has_access_by_role)) {
            return Err(
                "roles need `protected: true` on the agent, and `access: roles` at the top of the file"
                    .into(),
            );
        }
        Ok(())
    }

    fn is_declared(&self, name: &str) -> bool {
        self.resolvers.contains_key(name) || BUILT_IN_PROMPT_VARIABLES.contains(&name)
    }

    fn read_prompt(&self, path: &Path, agent: &Agent) -> Result<Template, FileError> {
        let prompt = Template::parse(&text::read(path)?);
        for Placeholder { path: name, line } in prompt.placeholders() {
            let (name, line) = (name.as_str(), *line);
            let is_in_scope = |resolver: &Resolver| {
                resolver.scope == ResolverScope::Shared || agent.resolvers.iter().any(|listed| listed == name)
            };
            if !self.is_declared(name) {
                let suggestion = closest_spellings(
                    name,
                    self.resolvers.keys().map(String::as_str).chain(BUILT_IN_PROMPT_VARIABLES),
                    1,
                );
                let hint = suggestion
                    .first()
                    .map(|suggestion| format!("; did you mean {suggestion}?"))
                    .unwrap_or_default();
                return Err(FileError::new(
                    path,
                    line,
                    format!("{{{{{name}}}}} is not declared under `resolvers:`{hint}"),
                ));
            }
            if !self.resolvers.get(name).is_none_or(is_in_scope) {
                let advice = format!("list it under the `resolvers:` of {}", agent.name);
                return Err(FileError::new(
                    path,
                    line,
                    format!("{{{{{name}}}}} has the scope `agent`; {advice}"),
                ));
            }
        }
        Ok(prompt)
    }
}

impl Resolver {
    fn check(&self, name: &str) -> Result<(), &'static str> {
        if !name.starts_with(|c: char| c.is_ascii_alphabetic())
            || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        {
            return Err("a name is a letter, and then letters, digits and _");
        }
        if self.attribute.is_some() && self.entity.is_none() {
            Err("an attribute needs an entity")
        } else {
            Ok(())
        }
    }
}
