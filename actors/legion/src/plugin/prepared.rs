//! A plugin that may be started: its folder, its manifest and its checked settings.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use caesar_config::Secret;
use caesar_config::manifest::Manifest;
use caesar_config::settings::Plugins;
use caesar_gate::Schema;
use serde_json::{Map, Value, json};

use super::{Reason, Rejection};

const MAX_DEPTH: u32 = 4;

#[derive(Clone, PartialEq)]
pub struct Plugin {
    pub(super) folder: PathBuf,
    pub(super) manifest: Manifest,
    pub(super) settings: Map<String, Value>,
    /// Of its newest file, so that a reload restarts a plugin whose code has changed.
    modified: Option<SystemTime>,
}

impl Plugin {
    pub fn new(folder: &Path, manifest: Manifest, settings: &Plugins) -> Result<Self, Rejection> {
        let schema = manifest.settings.clone().unwrap_or_else(|| json!({}));
        let values = settings
            .settings_of(&manifest.worker_id, &schema)
            .map_err(|cause| Reason::SettingsError.because(cause))?;
        if manifest.settings.is_some() {
            Schema::new(schema)
                .check(&values.clone().into())
                .map_err(|cause| Reason::SettingsError.because(cause))?;
        }
        let modified = newest_file(folder, MAX_DEPTH);
        let folder = folder.canonicalize().map_err(|error| Reason::ImportError.because(error))?;
        Ok(Self { folder, manifest, settings: values, modified })
    }

    /// The schema can say so with `writeOnly` or `format = "password"`; a telling name is enough too.
    pub(super) fn is_secret(&self, field: &str) -> bool {
        let is_telling =
            ["password", "secret", "token", "key"].iter().any(|word| field.to_lowercase().contains(word));
        self.declared_secrecy(field).unwrap_or(is_telling)
    }

    fn declared_secrecy(&self, field: &str) -> Option<bool> {
        let property = &self.manifest.settings.as_ref()?["properties"][field];
        property["writeOnly"].as_bool().or((property["format"] == "password").then_some(true))
    }

    /// In each form in which one might be printed: line by line, and escaped as JSON.
    pub(super) fn secrets(&self) -> Vec<Secret> {
        fn texts(value: &Value) -> Vec<String> {
            match value {
                Value::String(text) => {
                    text.lines().map(Into::into).chain([value.to_string().trim_matches('"').into()]).collect()
                }
                Value::Array(items) => items.iter().flat_map(texts).collect(),
                Value::Object(fields) => fields.values().flat_map(texts).collect(),
                Value::Number(number) => vec![number.to_string()],
                Value::Bool(_) | Value::Null => Vec::new(),
            }
        }
        let secret = self.settings.iter().filter(|(field, _)| self.is_secret(field));
        let printed = secret.flat_map(|(field, value)| {
            // A name alone is too little for a short value: `max_tokens = 1024` is no PIN.
            let is_declared = self.declared_secrecy(field).is_some();
            texts(value).into_iter().filter(move |text| is_declared || text.len() >= 6)
        });
        printed.map(|text| text.as_str().into()).collect()
    }
}

/// Leaves out what tools generate, which is large and changes by itself.
fn newest_file(folder: &Path, depth: u32) -> Option<SystemTime> {
    let is_generated = |name: &str| {
        name.starts_with('.') || matches!(name, "__pycache__" | "node_modules" | "target" | "venv")
    };
    let entries =
        folder.read_dir().ok()?.flatten().filter(|entry| !is_generated(&entry.file_name().to_string_lossy()));
    let times = entries.filter_map(|entry| match entry.metadata().ok()? {
        inner if inner.is_dir() => newest_file(&entry.path(), depth.checked_sub(1)?),
        file => file.modified().ok(),
    });
    times.max()
}
