//! Copies Home Assistant's automations into CAESAR's folder, in shadow. It needs no daemon.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use caesar_automation::{AutomationEntry, AutomationFiles, Definition};
use caesar_config::ha_yaml::Node;
use caesar_config::{Policy, Settings, read_text};
use caesar_gate::{ToolError, ToolErrorKind};
use caesar_home::HomeAssistantAutomation;
use caesar_types::{EntityId, EntityState, TriggerId};
use serde::Serialize;
use serde_json::json;

use crate::managed_files::{self, checksum};
use crate::needed_policy_rules::missing_rules;
use crate::{AuthoringError, PolicyRule, single_valid_definition};

/// It is followed by the checksum of the YAML below it, as that was imported.
const CHECKSUM_HEADER: &str = "# Imported from Home Assistant. Importing again keeps any edits. Checksum: ";

pub struct ImportReport {
    pub automations: Vec<ImportedAutomation>,
    /// What they need and the policy lacks.
    pub missing_rules: Vec<PolicyRule>,
}

#[derive(Serialize)]
pub struct ImportedAutomation {
    pub id: TriggerId,
    pub entity_id: EntityId,
    pub alias: String,
    pub outcome: ImportOutcome,
    /// Why it was refused, or what the owner should know about it.
    pub note: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ImportOutcome {
    New,
    Updated,
    Unchanged,
    /// Both the original and the copy have changed, and the copy stays as it is.
    #[serde(rename = "kept")]
    KeptLocalEdits,
    Refused,
}

impl ImportOutcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Updated => "updated",
            Self::Unchanged => "unchanged",
            Self::KeptLocalEdits => "kept",
            Self::Refused => "refused",
        }
    }
}

/// Imports the automations with these ids or entity ids, or all of them if `wanted_ids` is empty. `existing` is
/// what CAESAR's files hold now.
pub async fn import(
    settings: &Settings,
    existing: &AutomationFiles,
    policy: &Policy,
    wanted_ids: &[String],
) -> Result<ImportReport, AuthoringError> {
    let has_id_or_entity_id =
        |state: &EntityState, name: &String| *state.entity_id == **name || *automation_id_of(state) == **name;
    let is_wanted = |state: &EntityState| {
        wanted_ids.is_empty() || wanted_ids.iter().any(|name| has_id_or_entity_id(state, name))
    };
    let home = settings.home.as_ref().ok_or_else(ToolError::no_home_assistant)?;
    let (house, originals) = caesar_home::fetch_automations(home, is_wanted)
        .await
        .map_err(|fault| ToolErrorKind::Offline.because(fault))?;

    if let Some(name) = wanted_ids
        .iter()
        .find(|name| !originals.iter().any(|original| has_id_or_entity_id(&original.state, name)))
    {
        let names = house.states.keys().filter(|id| id.domain() == "automation").map(EntityId::as_str);
        let suggestion = caesar_config::closest_spellings(name, names, 1)
            .first()
            .map(|suggestion| format!("; did you mean {suggestion}?"));
        return Err(AuthoringError::Invalid(format!(
            "Home Assistant has no automation {name}{}",
            suggestion.unwrap_or_default()
        )));
    }
    if originals
        .iter()
        .any(|original| original.config.as_ref().is_err_and(|error| error.message.contains("Unauthorized")))
    {
        let hint =
            "only an administrator may read automations; put an administrator's token in CAESAR_HA__TOKEN";
        return Err(ToolErrorKind::Failed.because(hint).into());
    }

    let existing: HashMap<_, _> = existing.entries.iter().map(|entry| (&entry.id, entry)).collect();
    let (mut automations, mut definitions) = (Vec::new(), Vec::new());
    for original in &originals {
        let id = automation_id_of(&original.state);
        let (outcome, note) = match build_shadow_copy(original, &id) {
            Err(why) => (ImportOutcome::Refused, Some(why)),
            Ok((yaml, definition)) => {
                let (outcome, note) = write_copy(settings, existing.get(&id).copied(), &id, &yaml)?;
                let note = note.or_else(|| note_on_original(&original.state, &definition));
                if outcome != ImportOutcome::Refused {
                    definitions.push(definition);
                }
                (outcome, note)
            }
        };
        let (entity_id, alias) = (original.state.entity_id.clone(), original.state.name().to_owned());
        automations.push(ImportedAutomation { id, entity_id, alias, outcome, note });
    }
    Ok(ImportReport {
        automations,
        missing_rules: missing_rules(definitions.iter().map(Arc::as_ref), policy, &house),
    })
}

fn automation_id_of(original: &EntityState) -> TriggerId {
    original.text_attribute("id").unwrap_or(original.entity_id.object_id()).into()
}

/// The YAML of an automation's copy, and what that compiles to. The error says why it cannot be taken.
fn build_shadow_copy(
    original: &HomeAssistantAutomation,
    id: &TriggerId,
) -> Result<(String, Arc<Definition>), String> {
    if !original.state.is_available() {
        return Err("it is unavailable in Home Assistant; mend it or delete it there".into());
    }
    let config = Node::from(original.config.as_ref().map_err(ToString::to_string)?);
    let options = json!({"shadow": true, "copy_of": original.state.entity_id});
    let yaml =
        config.with_entry("id", Node::from(&json!(id))).with_entry("caesar", Node::from(&options)).to_yaml();
    let files = AutomationFiles::parse_standalone(&yaml);
    if let Some(error) = files.errors().next() {
        return Err(error
            .cause
            .strip_prefix(&format!("automation {id}: "))
            .unwrap_or(&error.cause)
            .to_owned());
    }
    let definition = single_valid_definition(&files).map_err(|error| error.to_string())?;
    if definition.has_delegated_webhook() {
        return Err(
            "only one automation can listen to a webhook, so it cannot run in shadow; copy it by hand".into(),
        );
    }
    Ok((yaml, definition))
}

/// Writes a copy, unless that would undo an edit.
fn write_copy(
    settings: &Settings,
    existing: Option<&AutomationEntry>,
    id: &TriggerId,
    yaml: &str,
) -> Result<(ImportOutcome, Option<String>), AuthoringError> {
    let path = match existing {
        Some(entry) if !managed_files::is_in_managed_folder(settings, entry) => {
            return Ok((
                ImportOutcome::Refused,
                Some(format!("{} has an automation with this id", entry.file.display())),
            ));
        }
        Some(entry) => entry.file.to_path_buf(),
        None => managed_files::path_for(settings, id),
    };
    let outcome = compare_with_file(&path, yaml);
    match outcome {
        ImportOutcome::New | ImportOutcome::Updated => {
            managed_files::write(&path, &format!("{CHECKSUM_HEADER}{}\n{yaml}", checksum(yaml)))?
        }
        ImportOutcome::KeptLocalEdits => {
            return Ok((
                outcome,
                Some(format!("it differs from your edited {}; delete that to import it", path.display())),
            ));
        }
        ImportOutcome::Unchanged | ImportOutcome::Refused => {}
    }
    Ok((outcome, None))
}

fn compare_with_file(path: &Path, yaml: &str) -> ImportOutcome {
    if !path.exists() {
        return ImportOutcome::New;
    }
    let text = read_text(path).unwrap_or_default();
    match text.strip_prefix(CHECKSUM_HEADER).and_then(|rest| rest.split_once('\n')) {
        Some((imported_checksum, _)) if imported_checksum == checksum(yaml) => ImportOutcome::Unchanged,
        Some((imported_checksum, current_yaml)) if imported_checksum == checksum(current_yaml) => {
            ImportOutcome::Updated
        }
        _ => ImportOutcome::KeptLocalEdits,
    }
}

fn note_on_original(original: &EntityState, definition: &Definition) -> Option<String> {
    if definition.is_on_at_each_start() {
        Some("remove its initial_state in Home Assistant, which would take it back at each restart".into())
    } else if original.state == "off" {
        Some("it is off in Home Assistant, so it does not run in shadow".into())
    } else {
        None
    }
}
