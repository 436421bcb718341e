//! Everything that can be known about a plugin without starting it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use caesar_config::manifest::{DeclaredHook, MANIFEST_FILE_NAME, Manifest, Provides};
use caesar_config::settings::Plugins;
use pep440_rs::{Version, VersionSpecifiers};

use super::{Plugin, Rejection, RejectionReason};
use crate::tool::tool_name;
use crate::{VERSION, builtin};

/// Ids that no plugin may have, even while unused, so that a change of settings cannot break a plugin.
const RESERVED_IDS: [&str; 7] =
    ["bus", "gridworld", "home", "load", "memory_recall", "plugins", "semantic_recall"];
/// The daemon's own tools, whose names no plugin or remote worker may take.
pub(crate) const IRREPLACEABLE_TOOLS: [&str; 9] = [
    "call_service",
    "forget",
    "get_history",
    "get_states",
    "gridworld_move",
    "recall_memory",
    "remember",
    "schedule",
    "semantic_recall",
];

/// The daemon's own tools that give way to a plugin's or a remote worker's of the same name.
const REPLACEABLE_TOOLS: [&str; 8] = [
    "automation",
    "get_activity",
    "get_events",
    "get_forecast",
    "get_image",
    "get_services",
    "get_statistics",
    "undo",
];

/// The names of the daemon's own tools and of the built-in workers' tools, enabled or not.
pub fn built_in_tools() -> impl Iterator<Item = &'static str> {
    IRREPLACEABLE_TOOLS
        .into_iter()
        .chain(REPLACEABLE_TOOLS)
        .chain(builtin::ALL.iter().map(|builtin| builtin.id))
}

/// Whether a plugin may not give a tool this name.
pub fn is_reserved_tool(name: &str) -> bool {
    built_in_tools().any(|tool| tool == name) && !REPLACEABLE_TOOLS.contains(&name)
}

pub struct DiscoveredPlugin {
    /// The folder's name.
    pub folder_name: String,
    pub path: PathBuf,
    pub manifest: Option<Manifest>,
    /// The plugin, ready to start, or why it may not be.
    pub plugin_or_rejection: Result<Plugin, Rejection>,
}

impl DiscoveredPlugin {
    /// Describes the id or tool name that this plugin shares with `other`, if any. Only one could load.
    pub fn conflict_with(&self, other: &Manifest) -> Option<String> {
        let (Some(this_manifest), Ok(_)) = (&self.manifest, &self.plugin_or_rejection) else { return None };
        if normalise(&this_manifest.worker_id) == normalise(&other.worker_id) {
            return Some("that name, since case, - and _ do not count".to_owned());
        }
        let has_tool = |tool: &String| {
            this_manifest.capabilities.iter().any(|capability| tool_name(capability) == *tool)
        };
        let tool = other.capabilities.iter().map(|capability| tool_name(capability)).find(has_tool);
        tool.map(|tool| format!("a tool named {tool}"))
    }

    /// Its manifest. If that is invalid, a stand-in with the `access` and `mcp_auth` hooks that its text
    /// mentions, so that a typo denies access instead of removing the check.
    pub fn manifest_or_fallback(&self) -> Manifest {
        self.manifest.clone().unwrap_or_else(|| {
            let text = std::fs::read(self.path.join(MANIFEST_FILE_NAME)).unwrap_or_default();
            let text = String::from_utf8_lossy(&text);
            let mentions = |word| {
                text.lines()
                    .any(|line| line.split('#').next().is_some_and(|uncommented| uncommented.contains(word)))
            };
            let hooks =
                if mentions("mcp_auth") { [DeclaredHook::McpAuth].into() } else { Default::default() };
            let provides =
                Provides { access: mentions("access") && mentions("provides"), hooks, ..Provides::default() };
            Manifest { worker_id: self.folder_name.clone(), provides, ..Manifest::default() }
        })
    }
}

/// Finds and checks the plugins, in order of name. Of two that collide, the first wins.
pub fn discover(settings: &Plugins) -> Vec<DiscoveredPlugin> {
    let entries_of = |dir: &Path| {
        dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect::<Vec<_>>()
    };
    let mut folders: Vec<_> =
        entries_of(&settings.dir).into_iter().filter(|path| path.is_dir() || path.is_symlink()).collect();
    // An extra plugin folder holds other things too, and may be the plugins folder or a plugin itself.
    for root in settings.extra_plugin_folders.iter().filter_map(|root| root.canonicalize().ok()) {
        for path in
            entries_of(&root).into_iter().chain([root]).filter(|path| path.join(MANIFEST_FILE_NAME).exists())
        {
            if folders.iter().all(|known| known.canonicalize().ok() != path.canonicalize().ok()) {
                folders.push(path);
            }
        }
    }
    folders.sort_by(|a, b| a.file_name().cmp(&b.file_name()));
    let builtins = builtin::ALL.iter().map(|builtin| builtin.id);
    let mut taken = TakenNames {
        ids: builtins.clone().chain(RESERVED_IDS).map(normalise).collect(),
        tools: builtins
            .flat_map(|id| [id.to_owned(), format!("tool_{id}")])
            .chain(IRREPLACEABLE_TOOLS.map(Into::into))
            .collect(),
    };
    let discover_in_folder = |path: PathBuf| {
        let folder_name = path.file_name()?.to_string_lossy().into_owned();
        if folder_name.starts_with(['.', '_']) {
            return None;
        }
        let manifest = Manifest::load(&path).map_err(|error| RejectionReason::MissingManifest.because(error));
        let prepared = manifest
            .clone()
            .and_then(|manifest| taken.check_and_reserve(&folder_name, &path, manifest, settings));
        Some(DiscoveredPlugin { folder_name, path, manifest: manifest.ok(), plugin_or_rejection: prepared })
    };
    folders.into_iter().filter_map(discover_in_folder).collect()
}

struct TakenNames {
    ids: BTreeSet<String>,
    tools: BTreeSet<String>,
}

impl TakenNames {
    /// Checks a plugin and, if it passes, takes its id and its tools' names.
    fn check_and_reserve(
        &mut self,
        folder_name: &str,
        folder: &Path,
        manifest: Manifest,
        settings: &Plugins,
    ) -> Result<Plugin, Rejection> {
        let (id, distribution) =
            (&manifest.worker_id, manifest.distribution.as_deref().unwrap_or(folder_name));
        if settings
            .allowlist
            .as_ref()
            .is_some_and(|allowed| allowed.iter().all(|name| normalise(name) != normalise(distribution)))
        {
            return Err(RejectionReason::NotInAllowlist
                .because(format!("add {distribution} to CAESAR_PLUGINS__ALLOWLIST")));
        }
        if id != folder_name {
            return Err(RejectionReason::FolderNameMismatch
                .because(format!("its worker_id is {id}; give the folder that name")));
        }
        check_version(&manifest.requires_caesar, VERSION)?;
        if self.ids.contains(&normalise(id)) {
            return Err(RejectionReason::WorkerIdCollision.because(format!("another worker is named {id}")));
        }
        let mut tools = self.tools.clone();
        if let Some(tool) =
            manifest.capabilities.iter().find(|capability| !tools.insert(tool_name(capability)))
        {
            return Err(
                RejectionReason::CapabilityCollision.because(format!("there is already a tool named {tool}"))
            );
        }
        let id = normalise(id);
        let plugin = Plugin::new(folder, manifest, settings)?;
        self.ids.insert(id);
        self.tools = tools;
        Ok(plugin)
    }
}

/// Ignores case and separators, like Python's packaging. Such ids would share environment variables.
fn normalise(name: &str) -> String {
    name.to_ascii_lowercase().replace(['_', '.'], "-")
}

fn check_version(specifier: &str, version: &str) -> Result<(), Rejection> {
    let invalid = |_| {
        RejectionReason::InvalidRequiresCaesar
            .because(format!("{specifier:?} is not a specifier such as \">=2.0,<3.0\""))
    };
    let specifiers: VersionSpecifiers = specifier.parse().map_err(invalid)?;
    // A pre-release passes for the release that it leads to.
    if version.parse::<Version>().is_ok_and(|version| specifiers.contains(&version.only_release())) {
        return Ok(());
    }
    Err(RejectionReason::VersionMismatch
        .because(format!("it needs CAESAR {specifier}, and this is {version}")))
}

#[cfg(test)]
mod tests {
    use caesar_config::Settings;

    use super::*;

    #[test]
    fn the_first_reason_that_applies_is_given() {
        let dir = tempfile::tempdir().unwrap();
        let port = "[settings]\nproperties.port = {type = 'integer', maximum = 9}\nrequired = ['port']";
        let cases = [
            ("a", "a", ">=2.0,<3.0", "one", "", None),
            ("b", "b", "?", "one", "comand = []", Some(RejectionReason::MissingManifest)),
            ("c", "other", "?", "one", "distribution = 'stranger'", Some(RejectionReason::NotInAllowlist)),
            ("calculator", "calculator", "~=2.0", "one", "", Some(RejectionReason::WorkerIdCollision)),
            ("d", "other", "?", "one", "", Some(RejectionReason::FolderNameMismatch)),
            ("e", "e", "two", "one", "", Some(RejectionReason::InvalidRequiresCaesar)),
            ("f", "f", "<2", "one", "", Some(RejectionReason::VersionMismatch)),
            ("g", "g", ">=2", "one", port, Some(RejectionReason::CapabilityCollision)),
            ("h", "h", ">=2", "tool.notify", "", Some(RejectionReason::CapabilityCollision)),
            ("i", "i", ">=2", "two", port, Some(RejectionReason::SettingsError)),
            ("j", "j", ">=2", "two", port, Some(RejectionReason::SettingsError)),
            ("k", "k", ">=2", "two", port, None),
        ];
        for (folder, id, requires, tool, more, _) in cases {
            let text = format!(
                "\u{feff}worker_id = '{id}'\r\nversion = '1'\nrequires_caesar = '{requires}'\ncapabilities = ['{tool}']\ncommand = ['x']\n{more}"
            );
            std::fs::create_dir(dir.path().join(folder)).unwrap();
            std::fs::write(dir.path().join(folder).join("plugin.toml"), text).unwrap();
        }
        let variables = [
            ("CAESAR_PLUGINS__DIR", dir.path().to_str().unwrap()),
            ("CAESAR_PLUGINS__ALLOWLIST", "a,calculator,d,e,f,g,h,i,j,K"),
            ("CAESAR_PLUGINS__J__PORT", "10"),
            ("CAESAR_PLUGINS__K__PORT", "09"),
        ];
        let found = discover(&Settings::from_variables(variables).unwrap().legion.plugins);
        let reasons: Vec<_> = found
            .iter()
            .map(|found| found.plugin_or_rejection.as_ref().err().map(|rejection| rejection.reason))
            .collect();
        assert_eq!(reasons, cases.map(|case| case.5));
        assert_eq!(check_version(">=2.0,<3.0", "2.0.0-rc.1"), Ok(()));
    }
}
