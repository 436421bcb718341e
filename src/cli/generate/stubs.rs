//! The Python stubs and the manifest that `generate` writes.

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use caesar_config::agents::{Agent, Resolver};
use serde_json::json;
use toml_edit::{Array, DocumentMut, Item, table, value};

use super::python;

pub(super) type NamedResolver<'a> = (&'a String, &'a Resolver);

/// The file name, class name and initial source of an agent's class.
pub(super) fn agent_class_stub(agent: &Agent) -> (String, String, String) {
    let capitalised = agent
        .name
        .split(['_', '-'])
        .filter(|word| !word.is_empty())
        .map(|word| word[..1].to_uppercase() + &word[1..]);
    let prefix = if agent.name.starts_with(|c: char| c.is_ascii_digit()) { "_" } else { "" };
    let (name, class) = (&agent.name, format!("{prefix}{}Agent", capitalised.collect::<String>()));
    let source = format!(
        "\"\"\"The resolvers of {name}.\"\"\"\n\nimport shared\n\n\n\
         class {class}(shared.Shared):\n    name = \"{name}\"\n"
    );
    (format!("agents/{}_agent.py", name.to_lowercase().replace('-', "_")), class, source)
}

pub(super) fn with_resolvers(
    source: String,
    class: &str,
    resolvers: &[NamedResolver<'_>],
) -> anyhow::Result<String> {
    let context_type = if class == "Shared" { "Context" } else { "shared.Context" };
    resolvers.iter().try_fold(source, |source, (name, resolver)| {
        let default = resolver.default.as_ref().map(|value| match value.as_str() {
            Some(text) => text.to_owned(),
            None => value.to_string(),
        });
        let (method, default_literal) =
            (format!("resolve_{name}"), json!(default.as_deref().unwrap_or("unknown")));
        let body = format!("def {method}(self, ctx: {context_type}) -> str:\n    return {default_literal}");
        python::with_method(&source, class, &method, &body)
            .with_context(|| format!("it has no class {class} to add {method} to"))
    })
}

pub(super) fn with_tool(source: String, tool: &str) -> String {
    let (name, function) = (json!(tool), tool.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
    let normalised = source.replace(char::is_whitespace, "").replace('\'', "\"");
    if normalised.contains(&format!("tool({name}")) {
        return source;
    }
    let stub = format!(
        "@tool({name})\ndef call_{function}(arguments: Json) -> Json:\n    \"\"\"Not written yet.\"\"\"\n    \
         raise NotImplementedError(\"write it in tools.py\")\n"
    );
    python::with_function(&source, &stub)
}

pub(super) fn manifest(name: &str) -> String {
    format!(
        "worker_id = \"{name}\"\nversion = \"0.1.0\"\nrequires_caesar = \">=2.0,<3.0\"\ncapabilities = []\n\
         command = [\"python3\", \"worker.py\"]\n\n[provides]\nresolvers = []\nhooks = [\"mcp_auth\"]\n"
    )
}

/// Adds the missing tools and resolvers to a manifest, and keeps its comments.
pub(super) fn with_declarations(
    text: &str,
    tools: &BTreeSet<&String>,
    resolvers: &[NamedResolver<'_>],
    provides_access: bool,
) -> anyhow::Result<String> {
    let mut manifest: DocumentMut = text.parse()?;
    let before = manifest.to_string();
    add_missing(&mut manifest["capabilities"], tools.iter().copied())
        .context("capabilities must be a list")?;
    let provides = manifest["provides"].or_insert(table());
    ensure!(provides.is_table_like(), "provides must be a table");
    add_missing(&mut provides["resolvers"], resolvers.iter().map(|(name, _)| *name))
        .context("resolvers must be a list")?;
    if provides_access {
        provides["access"].or_insert(value(true));
    }
    let after = manifest.to_string();
    Ok(if after == before { text.to_owned() } else { after })
}

/// `None` if `list` is not an array.
fn add_missing<'a>(list: &mut Item, names: impl Iterator<Item = &'a String>) -> Option<()> {
    let list = list.or_insert(value(Array::new())).as_array_mut()?;
    let missing: Vec<_> =
        names.filter(|name| list.iter().all(|known| known.as_str() != Some(name))).collect();
    list.extend(missing);
    Some(())
}
