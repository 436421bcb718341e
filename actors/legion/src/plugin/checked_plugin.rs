//! A plugin that may be started: its folder, its manifest and its checked settings.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use caesar_config::Secret;
use caesar_config::manifest::Manifest;
use caesar_config::settings::Plugins;
use caesar_gate::Schema;
use serde_json::{Map, Value, json};

use super::{Rejection, RejectionReason};

/// How many levels of subfolders are searched for a plugin's newest file.
const MAX_FOLDER_DEPTH: u32 = 4;

#[derive(Clone, PartialEq)]
pub struct Plugin {
    pub(super) folder: PathBuf,
    /// Where it may write, if it is confined.
    pub(super) data_folder: PathBuf,
    pub(super) manifest: Manifest,
    pub(super) settings: Map<String, Value>,
    /// When its newest file was modified, so that a reload restarts a plugin whose code has changed.
    newest_file_modified_at: Option<SystemTime>,
}

impl Plugin {
    pub fn new(folder: &Path, manifest: Manifest, settings: &Plugins) -> Result<Self, Rejection> {
        let schema = manifest.settings.clone().unwrap_or_else(|| json!({}));
        let values = settings
            .settings_of(&manifest.worker_id, &schema)
            .map_err(|cause| RejectionReason::SettingsError.because(cause))?;
        if manifest.settings.is_some() {
            Schema::new(schema)
                .check(&values.clone().into())
                .map_err(|cause| RejectionReason::SettingsError.because(cause))?;
        }
        let newest_file_modified_at = last_modified(folder, MAX_FOLDER_DEPTH);
        let folder = folder.canonicalize().map_err(|error| RejectionReason::CannotStart.because(error))?;
        let data_folder = std::path::absolute(settings.data_dir.join(&manifest.worker_id))
            .map_err(|error| RejectionReason::CannotStart.because(error))?;
        Ok(Self { folder, data_folder, manifest, settings: values, newest_file_modified_at })
    }

    /// Decided by the schema's `writeOnly` or `format = "password"`, or else by the field's name.
    pub(super) fn is_secret(&self, field: &str) -> bool {
        let has_secret_name =
            ["password", "secret", "token", "key"].iter().any(|word| field.to_lowercase().contains(word));
        self.is_secret_in_schema(field).unwrap_or(has_secret_name)
    }

    fn is_secret_in_schema(&self, field: &str) -> Option<bool> {
        let property = &self.manifest.settings.as_ref()?["properties"][field];
        match property["writeOnly"].as_bool() {
            None if property["format"] == "password" => Some(true),
            write_only => write_only,
        }
    }

    /// The secret values, in each form in which they might be printed: line by line, and escaped as JSON.
    pub(super) fn secrets(&self) -> Vec<Secret> {
        fn printed_forms(value: &Value) -> Vec<String> {
            match value {
                Value::String(text) => {
                    text.lines().map(Into::into).chain([value.to_string().trim_matches('"').into()]).collect()
                }
                Value::Array(items) => items.iter().flat_map(printed_forms).collect(),
                Value::Object(fields) => fields.values().flat_map(printed_forms).collect(),
                Value::Number(number) => vec![number.to_string()],
                Value::Bool(_) | Value::Null => Vec::new(),
            }
        }
        let secret_settings = self.settings.iter().filter(|(field, _)| self.is_secret(field));
        let secret_texts = secret_settings.flat_map(|(field, value)| {
            // A short value is secret only if the schema says so: `max_tokens = 1024` is not.
            let is_declared_secret = self.is_secret_in_schema(field).is_some();
            printed_forms(value).into_iter().filter(move |text| is_declared_secret || text.len() >= 6)
        });
        secret_texts.map(|text| text.as_str().into()).collect()
    }
}

/// The newest modification time in a folder. Skips hidden and generated entries, such as `node_modules`.
fn last_modified(folder: &Path, depth: u32) -> Option<SystemTime> {
    let is_generated = |name: &str| {
        name.starts_with('.') || matches!(name, "__pycache__" | "node_modules" | "target" | "venv")
    };
    let entries =
        folder.read_dir().ok()?.flatten().filter(|entry| !is_generated(&entry.file_name().to_string_lossy()));
    let times = entries.filter_map(|entry| match entry.metadata().ok()? {
        subfolder if subfolder.is_dir() => last_modified(&entry.path(), depth.checked_sub(1)?),
        file => file.modified().ok(),
    });
    times.max()
}
