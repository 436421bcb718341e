//! The automations in a set of files. A bad one is rejected alone.

mod blueprint;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use caesar_config::agents::Agents;
use caesar_config::ha_yaml::{Kind, Loader, Node, yaml_files_in};
use caesar_config::triggers::TriggerFile;
use caesar_config::{FileError, Settings};
use caesar_types::{EntityId, Initiator, TriggerId};

use crate::definition::short_hash;
use crate::{Definition, parse, slug};

const MAX_ID_BYTES: usize = 255;
/// In YAML values, of all the automations together, with their aliases and blueprints expanded.
const MAX_TOTAL_EXPANDED_SIZE: usize = 2_000_000;

#[derive(Debug, Clone, Default)]
pub struct AutomationFiles {
    /// In the order of the files.
    pub entries: Vec<AutomationEntry>,
    /// The files that could not be read at all.
    pub broken_files: Vec<FileError>,
    /// Every file and folder that was read or looked for.
    pub paths_read: BTreeSet<PathBuf>,
}

/// One automation in a file.
#[derive(Debug, Clone)]
pub struct AutomationEntry {
    /// Its `id`. Without one it is made from its alias, or else from its content.
    pub id: TriggerId,
    pub alias: Option<String>,
    /// The file that was asked for, which may have included the one that holds it.
    pub file: Arc<Path>,
    pub definition: Result<Arc<Definition>, FileError>,
}

#[derive(Default)]
struct Reader {
    loader: Loader,
    files: AutomationFiles,
    /// Where each id was first used.
    id_locations: HashMap<TriggerId, String>,
    entity_ids: HashSet<EntityId>,
    total_expanded_size: usize,
}

impl AutomationFiles {
    /// The owner's automations, and then those that CAESAR wrote. One is also rejected if it names an agent
    /// that does not exist, or takes an id that is in use.
    pub fn load(settings: &Settings, agents: &Agents, triggers: &TriggerFile) -> Self {
        let managed_folder = settings.managed_automations_folder();
        let mut reader = Reader::default();
        reader.loader.paths_read.insert(managed_folder.clone());
        for path in
            settings.automations_path.iter().chain(Some(&managed_folder).filter(|folder| folder.is_dir()))
        {
            reader.add_path(path);
        }
        let mut files = reader.finish();
        let trigger_ids: HashSet<_> = triggers.triggers.iter().map(|trigger| trigger.id.as_str()).collect();
        let mut webhook_ids = HashSet::new();
        files.reject_if(|definition| {
            if trigger_ids.contains(&*definition.id) {
                return Some("an entry of triggers.yaml has this id".into());
            }
            if let Some(agent) = definition.agents().into_iter().find(|name| agents.get(name).is_none()) {
                return Some(format!("there is no agent named {agent}"));
            }
            let is_taken = definition
                .webhook_ids()
                .any(|id| trigger_ids.contains(id) || !webhook_ids.insert(id.to_owned()));
            if is_taken { Some("its webhook_id is already in use".into()) } else { None }
        });
        files
    }

    /// From one file, or from every file in a folder.
    pub fn read(path: &Path) -> Self {
        let mut reader = Reader::default();
        reader.add_path(path);
        reader.finish()
    }

    /// From text that is taken to be the file at `path`.
    pub fn parse(path: &Path, text: &str) -> Self {
        let mut reader = Reader::default();
        let root = reader.loader.parse(path, text);
        reader.add_file(path, root);
        reader.finish()
    }

    /// From text that may not refer to any file or secret, because a model or a request gave it.
    pub fn parse_standalone(text: &str) -> Self {
        let (mut reader, path) =
            (Reader { loader: Loader::without_files(), ..Reader::default() }, Path::new("yaml"));
        let root = reader.loader.parse(path, text);
        reader.add_file(path, root);
        reader.finish()
    }

    pub fn definitions(&self) -> impl Iterator<Item = &Arc<Definition>> {
        self.entries.iter().flat_map(|entry| &entry.definition)
    }

    pub fn errors(&self) -> impl Iterator<Item = &FileError> {
        self.broken_files
            .iter()
            .chain(self.entries.iter().filter_map(|entry| entry.definition.as_ref().err()))
    }

    /// Rejects each automation for which `rejection_reason` gives a reason.
    fn reject_if(&mut self, mut rejection_reason: impl FnMut(&Definition) -> Option<String>) {
        for entry in &mut self.entries {
            if let Some(cause) = entry.definition.as_deref().ok().and_then(&mut rejection_reason) {
                entry.definition =
                    Err(FileError::new(&entry.file, None, format!("automation {}: {cause}", entry.id)));
            }
        }
    }
}

impl Reader {
    fn add_path(&mut self, path: &Path) {
        self.loader.paths_read.insert(path.to_owned());
        let files = if path.is_dir() { yaml_files_in(path) } else { vec![path.to_owned()] };
        for file in files {
            let root = self.loader.load(&file);
            self.add_file(&file, root);
        }
    }

    fn add_file(&mut self, path: &Path, root: Result<Node, FileError>) {
        let file = Arc::from(path);
        match root {
            Ok(Node { kind: Kind::Invalid(cause), line, .. }) => {
                self.files.broken_files.push(FileError::new(path, line, cause))
            }
            Ok(root) => {
                for node in automations_in(&root) {
                    let entry = self.entry(node, &file);
                    self.files.entries.push(entry);
                }
            }
            Err(error) => self.files.broken_files.push(error),
        }
    }

    fn entry(&mut self, node: &Node, file: &Arc<Path>) -> AutomationEntry {
        let expanded = blueprint::expand(node, &mut self.loader).and_then(|expanded| {
            let too_big =
                || node.error("the automations are too big with their aliases and inputs filled in");
            self.total_expanded_size += expanded
                .expanded_size_up_to(MAX_TOTAL_EXPANDED_SIZE - self.total_expanded_size)
                .ok_or_else(too_big)?;
            Ok(expanded)
        });
        let text_to_hash =
            || if expanded.is_ok() { caesar_types::to_json(node).to_string() } else { node.line.to_string() };
        let text_of = |key| match &expanded.as_ref().unwrap_or(node).get(key)?.kind {
            Kind::Text(text) if !text.is_empty() => Some(text.to_string()),
            Kind::Int(number) => Some(number.to_string()),
            _ => None,
        };
        let (given_id, alias) = (text_of("id"), text_of("alias"));
        let name = alias.as_ref().or(given_id.as_ref()).map_or_else(
            || format!("automation_{:.8}", short_hash(&text_to_hash())),
            |name| format!("{:.200}", slug(name)),
        );
        let copied_entity_id =
            node.get("caesar").and_then(|options| parse::entity_id(options.get("copy_of")?.as_str()?));
        let preferred_entity_id = copied_entity_id
            .map_or_else(|| format!("automation.{name}"), |copied_entity_id| copied_entity_id.to_string());
        let entity_id = first_unused_name(&preferred_entity_id, |id| self.entity_ids.contains(id));
        let id: TriggerId = given_id
            .unwrap_or_else(|| first_unused_name(&name, |id| self.id_locations.contains_key(id)))
            .into();
        self.entity_ids.insert(entity_id.as_str().into());

        let definition = self
            .claim_id(&id, node)
            .and(expanded)
            .and_then(|node| parse::automation(&node, id.clone(), Some(entity_id.into())));
        let prefix_with_id =
            |error: FileError| FileError { cause: format!("automation {id:.64}: {}", error.cause), ..error };
        AutomationEntry {
            definition: definition.map(Arc::new).map_err(prefix_with_id),
            id,
            alias,
            file: file.clone(),
        }
    }

    fn claim_id(&mut self, id: &TriggerId, node: &Node) -> Result<(), FileError> {
        if let Some(given) = node.get("id")
            && given.as_str().is_none()
        {
            return Err(given.error("id: put it in quotes"));
        }
        if id.len() > MAX_ID_BYTES
            || id.contains(char::is_control)
            || Initiator::from(id.to_string()) != Initiator::Trigger(id.clone())
        {
            return Err(node.error(
                "an id is one line of up to 255 bytes, and cannot begin with once:, mcp: or plugin:",
            ));
        }
        if let Some(first_location) = self.id_locations.get(id) {
            return Err(node.error(format!("this id is already used in {first_location}")));
        }
        let FileError { path, .. } = node.error("");
        self.id_locations.insert(id.clone(), format!("{}, line {}", path.display(), node.line));
        Ok(())
    }

    fn finish(self) -> AutomationFiles {
        AutomationFiles { paths_read: self.loader.paths_read, ..self.files }
    }
}

/// A file holds a list of automations, one alone, or a package, which has them under `automation`.
fn automations_in(root: &Node) -> Vec<&Node> {
    let is_section =
        |key: &Node| key.as_str().is_some_and(|key| key == "automation" || key.starts_with("automation "));
    let sections: Vec<_> =
        root.entries().iter().filter(|(key, _)| is_section(key)).map(|(_, list)| list).collect();
    let lists = if sections.is_empty() { vec![root] } else { sections };
    // An item is itself a list where a file includes another.
    lists.into_iter().flat_map(Node::items).flat_map(Node::items).collect()
}

/// `name`, or else `name_2`, `name_3` and so on.
fn first_unused_name(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut candidates =
        std::iter::once(name.to_owned()).chain((2..).map(|number| format!("{name}_{number}")));
    candidates.find(|candidate| !is_taken(candidate)).unwrap_or_default()
}
