//! Builds [`Node`]s from a file and from those that it includes.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use granit_parser::{Event, Parser, ScalarStyle, Span, StrInput};

use super::{Kind, Node, scalar};
use crate::{FileError, text, yaml};

const MAX_DEPTH: usize = 64;
/// In all the files together. An alias counts for as much as its anchor.
const MAX_NODES: usize = 2_000_000;
const MAX_FOLDER_DEPTH: usize = 8;
const SECRETS_FILE: &str = "secrets.yaml";

#[derive(Default)]
pub struct Loader {
    /// Every file and folder that was read or looked for, so that a change to one can be noticed.
    pub paths_read: BTreeSet<PathBuf>,
    /// The files that are being read, the outermost first.
    open_files: Vec<Arc<Path>>,
    /// Each `secrets.yaml` that has been read.
    secrets: HashMap<PathBuf, Node>,
    node_count: usize,
    forbids_includes_and_secrets: bool,
}

/// One file that is being parsed.
struct Document<'a> {
    file: Arc<Path>,
    events: Parser<'a, StrInput<'a>>,
    text: &'a str,
    /// Each anchor's value, and how many nodes it holds.
    anchors: HashMap<usize, (Node, usize)>,
}

impl<'a> Document<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span), FileError> {
        match self.events.next() {
            Some(Ok(event)) => Ok(event),
            Some(Err(error)) => {
                Err(yaml::syntax_error(&self.file, self.text, Some(error.marker().line()), &error.info()))
            }
            None => Err(FileError::new(&self.file, None, "it ends too early")),
        }
    }
}

impl Loader {
    /// For text from a model or a request, which must not be able to read a file or a secret.
    pub fn without_files() -> Self {
        Self { forbids_includes_and_secrets: true, ..Self::default() }
    }

    pub fn load(&mut self, path: &Path) -> Result<Node, FileError> {
        self.load_at_depth(path, 0)
    }

    /// `path` names the text in errors, and is where its includes are looked for.
    pub fn parse(&mut self, path: &Path, text: &str) -> Result<Node, FileError> {
        self.parse_at_depth(path, text, 0)
    }

    fn load_at_depth(&mut self, path: &Path, depth: usize) -> Result<Node, FileError> {
        if self.forbids_includes_and_secrets {
            return Err(FileError::new(path, None, "no other file can be used here; write it out"));
        }
        self.paths_read.insert(path.to_owned());
        if self.open_files.iter().any(|open| **open == *path) {
            return Err(FileError::new(path, None, "it includes itself"));
        }
        self.parse_at_depth(path, &text::read(path)?, depth)
    }

    fn parse_at_depth(&mut self, path: &Path, text: &str, depth: usize) -> Result<Node, FileError> {
        let mut document =
            Document { file: path.into(), events: Parser::new_from_str(text), text, anchors: HashMap::new() };
        self.open_files.push(document.file.clone());
        let root = self.root(&mut document, depth);
        self.open_files.pop();
        root
    }

    fn root(&mut self, document: &mut Document<'_>, depth: usize) -> Result<Node, FileError> {
        let mut root = Node { kind: Kind::Null, file: Some(document.file.clone()), line: 1 };
        loop {
            match document.next()? {
                (Event::StreamEnd { .. }, _) => return Ok(root),
                (event, span) if event.is_node() => {
                    let node = self.node(document, event, span, depth)?;
                    match (&root.kind, &node.kind) {
                        (_, Kind::Null) => {}
                        (Kind::Null, _) => root = node,
                        _ => {
                            return Err(node.error("a second document begins here; remove the --- before it"));
                        }
                    }
                }
                _ => {}
            }
        }
    }

    fn node(
        &mut self,
        document: &mut Document<'_>,
        event: Event<'_>,
        span: Span,
        depth: usize,
    ) -> Result<Node, FileError> {
        let mut node = Node { kind: Kind::Null, file: Some(document.file.clone()), line: span.start.line() };
        let count_before = self.node_count;
        self.node_count += 1;
        if depth > MAX_DEPTH {
            return Err(node.error(format!("it nests more than {MAX_DEPTH} deep")));
        }
        node.kind = match &event {
            Event::Alias { anchor_id, .. } => {
                let (anchored, size) = document
                    .anchors
                    .get(anchor_id)
                    .ok_or_else(|| node.error("this alias is inside its own anchor"))?;
                self.node_count += size;
                if depth + nesting_depth(anchored) > MAX_DEPTH {
                    return Err(node.error(format!("it nests more than {MAX_DEPTH} deep")));
                }
                anchored.kind.clone()
            }
            Event::Scalar { value, tag: Some(tag), .. } if tag.is_custom() => {
                match self.resolve_custom_tag(&document.file, tag.suffix(), value, depth + 1) {
                    Ok(included) if included.file.is_some() => {
                        node = included.clone();
                        included.kind
                    }
                    Ok(value) => value.kind,
                    Err(cause) => Kind::Invalid(cause.into()),
                }
            }
            Event::Scalar { value, style: ScalarStyle::Plain { .. }, tag, .. }
                if tag.as_ref().is_none_or(|tag| tag.suffix() != "str") =>
            {
                scalar::resolve(value)
            }
            Event::Scalar { value, .. } => Kind::Text(value.as_ref().into()),
            Event::SequenceStart { .. } => Kind::List(self.children(document, depth)?.into()),
            _ => merged_map(&self.children(document, depth)?),
        };
        if self.node_count > MAX_NODES {
            return Err(node.error(format!("the files hold more than {MAX_NODES} values")));
        }
        if let Some(anchor_id) = event.anchor_id() {
            document.anchors.insert(anchor_id, (node.clone(), self.node_count - count_before));
        }
        Ok(node)
    }

    /// The items of a list, or a map's keys and values in turn.
    fn children(&mut self, document: &mut Document<'_>, depth: usize) -> Result<Vec<Node>, FileError> {
        let mut children = Vec::new();
        loop {
            match document.next()? {
                (Event::SequenceEnd { .. } | Event::MappingEnd { .. }, _) => return Ok(children),
                (event, span) if event.is_node() => {
                    children.push(self.node(document, event, span, depth + 1)?)
                }
                _ => {}
            }
        }
    }

    fn resolve_custom_tag(
        &mut self,
        file: &Arc<Path>,
        tag: &str,
        argument: &str,
        depth: usize,
    ) -> Result<Node, String> {
        if self.forbids_includes_and_secrets {
            return Err(format!("!{tag} cannot be used here; write the value out"));
        }
        let path = file.with_file_name(argument);
        let kind = match tag {
            "include" => return self.load_at_depth(&path, depth).map_err(|error| error.to_string()),
            "secret" => self.secret(file, argument)?,
            "input" => Kind::BlueprintInput(argument.into()),
            "include_dir_list" => Kind::List(self.load_folder(&path, depth)?.into()),
            "include_dir_merge_list" => {
                Kind::List(self.load_folder(&path, depth)?.iter().flat_map(Node::items).cloned().collect())
            }
            "include_dir_merge_named" => {
                Kind::Map(self.load_folder(&path, depth)?.iter().flat_map(Node::entries).cloned().collect())
            }
            "include_dir_named" => {
                let key_by_file_stem = |node: Node| {
                    let stem = node.file.as_ref().and_then(|file| file.file_stem()).unwrap_or_default();
                    (node.with_kind(Kind::Text(stem.to_string_lossy().into())), node)
                };
                Kind::Map(self.load_folder(&path, depth)?.into_iter().map(key_by_file_stem).collect())
            }
            _ => return Err(format!("!{tag} is not a tag that CAESAR reads; use !secret or !include")),
        };
        Ok(Node { kind, ..Node::default() })
    }

    /// What each file in a folder holds. A file that cannot be read is one invalid node.
    fn load_folder(&mut self, path: &Path, depth: usize) -> Result<Vec<Node>, String> {
        self.paths_read.insert(path.to_owned());
        if !path.is_dir() {
            return Err(format!("there is no folder {}", path.display()));
        }
        let load = |file: PathBuf| {
            self.load_at_depth(&file, depth).unwrap_or_else(|error| Node {
                kind: Kind::Invalid(error.cause.into()),
                file: Some(file.into()),
                line: error.line.unwrap_or(1),
            })
        };
        Ok(yaml_files_in(path)
            .into_iter()
            .map(load)
            .filter(|node| !matches!(node.kind, Kind::Null))
            .collect())
    }

    /// Looks in the `secrets.yaml` beside `file`, and then in each folder above it.
    fn secret(&mut self, file: &Path, name: &str) -> Result<Kind, String> {
        for path in file.ancestors().skip(1).map(|folder| folder.join(SECRETS_FILE)) {
            self.paths_read.insert(path.clone());
            if !self.secrets.contains_key(&path) && path.is_file() {
                let secrets = self.load(&path).map_err(|error| error.to_string())?;
                self.secrets.insert(path.clone(), secrets);
            }
            if let Some(secret) = self.secrets.get(&path).and_then(|secrets| secrets.get(name)) {
                return Ok(secret.kind.clone());
            }
        }
        Err(format!("there is no secret {name}; add it to a {SECRETS_FILE} beside this file"))
    }
}

/// How deeply a value nests.
fn nesting_depth(node: &Node) -> usize {
    match &node.kind {
        Kind::List(items) => 1 + items.iter().map(nesting_depth).max().unwrap_or(0),
        Kind::Map(entries) => 1 + entries.iter().map(|(_, value)| nesting_depth(value)).max().unwrap_or(0),
        _ => 0,
    }
}

/// A map from its keys and values in turn, with the entries that `<<` brings in and that it lacks.
fn merged_map(children: &[Node]) -> Kind {
    let dedup_key = |key: &Node| format!("{:?}", key.kind);
    let (mut entries, mut keys, mut maps_to_merge) = (Vec::new(), BTreeSet::new(), Vec::new());
    for [key, value] in children.as_chunks().0 {
        if key.as_str() == Some("<<") {
            maps_to_merge.extend(value.items());
        } else if keys.insert(dedup_key(key)) {
            entries.push((key.clone(), value.clone()));
        } else {
            entries.push((key.clone(), key.with_kind(Kind::Invalid("this key is written twice".into()))));
        }
    }
    for map in maps_to_merge {
        match &map.kind {
            Kind::Map(more) => {
                entries.extend(more.iter().filter(|(key, _)| keys.insert(dedup_key(key))).cloned())
            }
            Kind::Invalid(_) => return map.kind.clone(),
            _ => return Kind::Invalid("<< takes a set of keys, or a list of them".into()),
        }
    }
    Kind::Map(entries.into())
}

/// The YAML files under a folder, in order of name, without hidden ones, secrets and blueprints.
pub fn yaml_files_in(folder: &Path) -> Vec<PathBuf> {
    let is_wanted = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name.starts_with('.') || name == SECRETS_FILE || name == "blueprints")
    };
    let walk =
        walkdir::WalkDir::new(folder).max_depth(MAX_FOLDER_DEPTH).follow_links(true).sort_by_file_name();
    let paths = walk.into_iter().filter_entry(is_wanted).flatten().map(walkdir::DirEntry::into_path);
    paths
        .filter(|path| path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml"))
        .collect()
}
