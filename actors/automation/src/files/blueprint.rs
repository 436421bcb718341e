//! Turns an automation that uses a blueprint into one that stands alone.

use std::collections::HashMap;
use std::path::{Component, Path};

use caesar_config::FileError;
use caesar_config::ha_yaml::{Kind, Loader, Node};

/// Any other automation is returned as it is.
pub(super) fn expand(automation: &Node, loader: &mut Loader) -> Result<Node, FileError> {
    let Some(use_blueprint) = automation.get("use_blueprint") else { return Ok(automation.clone()) };
    let blueprint_path =
        use_blueprint.get("path").and_then(Node::as_str).map(Path::new).filter(|blueprint_path| {
            blueprint_path.components().all(|part| matches!(part, Component::Normal(_)))
        });
    let blueprint_path = blueprint_path
        .ok_or_else(|| use_blueprint.error("use_blueprint needs a path, such as me/motion.yaml"))?;
    let folders = use_blueprint.file.iter().flat_map(|file| file.ancestors().skip(1));
    let candidates: Vec<_> =
        folders.map(|folder| folder.join("blueprints/automation").join(blueprint_path)).collect();
    loader.paths_read.extend(candidates.iter().cloned());
    let not_found_error = || {
        use_blueprint.error(format!(
            "copy the blueprint to blueprints/automation/{} beside this file",
            blueprint_path.display()
        ))
    };
    let blueprint =
        loader.load(candidates.iter().find(|path| path.is_file()).ok_or_else(not_found_error)?)?;

    let mut inputs = HashMap::new();
    if let Some(declared_inputs) = blueprint.get("blueprint").and_then(|metadata| metadata.get("input")) {
        collect_defaults(declared_inputs, &mut inputs);
    }
    for (key, value) in use_blueprint.get("input").into_iter().flat_map(Node::entries) {
        inputs.extend(key.as_str().map(|name| (name, value)));
    }

    let is_kept = |(key, _): &&(Node, Node)| !matches!(key.as_str(), Some("blueprint" | "use_blueprint"));
    let inherited = blueprint
        .entries()
        .iter()
        .filter(|(key, _)| key.as_str().is_none_or(|key| automation.get(key).is_none()));
    let entries = automation.entries().iter().chain(inherited).filter(is_kept);
    Ok(automation.with_kind(Kind::Map(
        entries.map(|(key, value)| (key.clone(), substitute_inputs(value, &inputs))).collect(),
    )))
}

/// An input with inputs of its own is a section.
fn collect_defaults<'a>(declared_inputs: &'a Node, defaults: &mut HashMap<&'a str, &'a Node>) {
    for (name, input) in declared_inputs.entries() {
        match input.get("input") {
            Some(section) => collect_defaults(section, defaults),
            None => defaults.extend(name.as_str().zip(input.get("default"))),
        }
    }
}

fn substitute_inputs(node: &Node, inputs: &HashMap<&str, &Node>) -> Node {
    match &node.kind {
        Kind::BlueprintInput(name) => inputs.get(&**name).copied().unwrap_or(node).clone(),
        Kind::List(items) => {
            node.with_kind(Kind::List(items.iter().map(|item| substitute_inputs(item, inputs)).collect()))
        }
        Kind::Map(entries) => node.with_kind(Kind::Map(
            entries.iter().map(|(key, value)| (key.clone(), substitute_inputs(value, inputs))).collect(),
        )),
        _ => node.clone(),
    }
}
