//! The automations that CAESAR writes itself: one file for each, in a folder beside the database.

use std::path::{Path, PathBuf};

use caesar_automation::{AutomationEntry, AutomationFiles, slug};
use caesar_config::{Settings, read_text, write_atomically};
use caesar_types::TriggerId;
use data_encoding::HEXLOWER;
use ring::digest::{SHA256, digest};

use crate::{Authoring, AuthoringError};

const MAX_NAME_CHARS: usize = 80;

/// A file name holds only letters, digits and underscores from the id, so no id can leave the folder. Where
/// that changes the id, a checksum keeps two ids apart.
pub(crate) fn path_for(settings: &Settings, id: &str) -> PathBuf {
    let mut name = format!("{:.MAX_NAME_CHARS$}", slug(id));
    // A `secrets.yaml` is not read for automations.
    if name != id || name.is_empty() || name == "secrets" {
        name = format!("{name}-{:.8}", checksum(id));
    }
    settings.managed_automations_folder().join(format!("{name}.yaml"))
}

pub(crate) fn checksum(text: &str) -> String {
    HEXLOWER.encode(&digest(&SHA256, text.as_bytes()).as_ref()[..8])
}

pub(crate) fn is_in_managed_folder(settings: &Settings, entry: &AutomationEntry) -> bool {
    entry.file.starts_with(settings.managed_automations_folder())
}

pub(crate) fn write(path: &Path, text: &str) -> Result<(), AuthoringError> {
    write_atomically(path, text.as_bytes())
        .map_err(|error| AuthoringError::NotWritten(path.to_owned(), error))
}

impl Authoring {
    /// The path and the text of an automation's file. Fails unless CAESAR may change that file.
    pub fn editable_file(&self, id: &TriggerId) -> Result<(PathBuf, String), AuthoringError> {
        let no_such =
            || caesar_triggers::AutomationError::from(caesar_automation::SwitchError::NoSuchAutomation);
        let entry = self.automations.entry(id).ok_or_else(no_such)?;
        if !is_in_managed_folder(&self.settings, &entry)
            || self.automations.holds_several_automations(&entry.file)
        {
            return Err(AuthoringError::NotEditable(entry.file.to_path_buf()));
        }
        let text = read_text(&entry.file).map_err(|error| AuthoringError::Invalid(error.to_string()))?;
        Ok((entry.file.to_path_buf(), text))
    }

    /// Replaces the file of one of CAESAR's own automations, if `yaml` is valid and has the same id.
    pub async fn replace_editable_file(&self, id: &TriggerId, yaml: String) -> Result<(), AuthoringError> {
        let ((path, _), files) = (self.editable_file(id)?, AutomationFiles::parse_standalone(&yaml));
        if let Some(error) = files.errors().next() {
            let line_prefix = error.line.map(|line| format!("line {line}: ")).unwrap_or_default();
            return Err(AuthoringError::Invalid(line_prefix + &error.cause));
        }
        if crate::single_valid_definition(&files)?.id != *id {
            return Err(AuthoringError::Invalid(format!("its id must stay {id}")));
        }
        self.write_or_delete_and_reload(path, Some(yaml)).await
    }

    /// Writes a file, or with `None` deletes it, and puts the change in force.
    pub(crate) async fn write_or_delete_and_reload(
        &self,
        path: PathBuf,
        text: Option<String>,
    ) -> Result<(), AuthoringError> {
        caesar_home::run_blocking(move || match text {
            Some(text) => write(&path, &text),
            None => std::fs::remove_file(&path).map_err(|error| AuthoringError::NotWritten(path, error)),
        })
        .await?;
        Ok(self.reloader.reload_automations().await?)
    }
}
