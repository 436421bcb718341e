//! The text that is generated.

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use caesar_config::agents::{Agent, Resolver};
use serde_json::json;
use toml_edit::{Array, DocumentMut, Item, table, value};

use super::python;

pub(super) type Declared<'a> = (&'a String, &'a Resolver);

/// Its file, its name, and its source while it has no resolver.
pub(super) fn class_of(agent: &Agent) -> (String, String, String) {
    let capitalised = agent
        .name
        .split(['_', '-'])
        .filter(|word| !word.is_empty())
        .map(|word| word[..1].to_uppercase() + &word[1..]);
    let lead = if agent.name.starts_with(|c: char| c.is_ascii_digit()) { "_" } else { "" };
    let (name, class) = (&agent.name, format!("{lead}{}Agent", capitalised.collect::<String>()));
    let source = format!(
        "\"\"\"The resolvers of {name}.\"\"\"\n\nimport shared\n\n\n\
         class {class}(shared.Shared):\n    name = \"{name}\"\n"
    );
    (format!("agents/{}_agent.py", name.to_lowercase().replace('-', "_")), class, source)
}

pub(super) fn with_resolvers(
    source: String,
    class: &str,
    resolvers: &[Declared<'_>],
) -> anyhow::Result<String> {
    let context = if class == "Shared" { "Context" } else { "shared.Context" };
    resolvers.iter().try_fold(source, |source, (name, resolver)| {
        let default = resolver
            .default
            .as_ref()
            .map(|value| value.as_str().map_or_else(|| value.to_string(), Into::into));
        let (method, text) = (format!("resolve_{name}"), json!(default.as_deref().unwrap_or("unknown")));
        let body = format!("def {method}(self, ctx: {context}) -> str:\n    return {text}");
        python::with_method(&source, class, &method, &body)
            .with_context(|| format!("it has no class {class} to add {method} to"))
    })
}

pub(super) fn with_tool(source: String, tool: &str) -> String {
    let (name, function) = (json!(tool), tool.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
    let packed = source.replace(char::is_whitespace, "").replace('\'', "\"");
    if packed.contains(&format!("tool({name}")) {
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

/// The manifest with what it lacks, and with its comments as they were.
pub(super) fn declared(
    text: &str,
    tools: &BTreeSet<&String>,
    resolvers: &[Declared<'_>],
    guards: bool,
) -> anyhow::Result<String> {
    let mut manifest: DocumentMut = text.parse()?;
    let before = manifest.to_string();
    add(&mut manifest["capabilities"], tools.iter().copied()).context("capabilities must be a list")?;
    let provides = manifest["provides"].or_insert(table());
    ensure!(provides.is_table_like(), "provides must be a table");
    add(&mut provides["resolvers"], resolvers.iter().map(|(name, _)| *name))
        .context("resolvers must be a list")?;
    if guards {
        provides["access"].or_insert(value(true));
    }
    Ok(Some(manifest.to_string()).filter(|after| *after != before).unwrap_or_else(|| text.to_owned()))
}

fn add<'a>(list: &mut Item, names: impl Iterator<Item = &'a String>) -> Option<()> {
    let list = list.or_insert(value(Array::new())).as_array_mut()?;
    let missing: Vec<_> =
        names.filter(|name| list.iter().all(|known| known.as_str() != Some(name))).collect();
    list.extend(missing);
    Some(())
}
