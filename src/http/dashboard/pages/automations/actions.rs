//! What can be done to an automation.

use axum::http::StatusCode;
use caesar_authoring::Authoring;
use caesar_gate::Caller;
use caesar_triggers::Automations;
use caesar_types::TriggerId;
use serde::Deserialize;

use crate::http::dashboard::form_submission::hash_u64;
use crate::http::dashboard::pages::prelude::*;

#[derive(Deserialize)]
pub(in crate::http::dashboard) struct ActionForm {
    id: TriggerId,
    #[serde(default, rename = "do")]
    operation: Operation,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Operation {
    #[default]
    Run,
    On,
    Off,
    Adopt,
    Release,
}

pub(in crate::http::dashboard) async fn apply_operation(
    State(authoring): State<Authoring>,
    Extension(owner): Extension<Caller>,
    Form(ActionForm { id, operation }): Form<ActionForm>,
) -> Result<ActionFeedback, ApiError> {
    let (automations, name) = (&authoring.automations, authoring.automations.name_of(&id));
    Ok(match operation {
        Operation::Run => {
            automations.run(id).await.map(|_| ActionFeedback::good(format!("Queued a run of {name}.")))?
        }
        Operation::On => {
            automations.switch(id, true).await.map(|()| ActionFeedback::good(format!("{name} is on.")))?
        }
        Operation::Off => {
            automations.switch(id, false).await.map(|()| ActionFeedback::good(format!("{name} is off.")))?
        }
        Operation::Adopt => {
            let is_forced = false;
            match authoring.adopt(owner, &id, is_forced).await?.policy_warnings.join("; ") {
                notes if notes.is_empty() => ActionFeedback::good(format!("CAESAR runs {name} now.")),
                notes => ActionFeedback::warning(format!("CAESAR runs {name} now, but {notes}.")),
            }
        }
        Operation::Release => authoring
            .release(owner, &id)
            .await
            .map(|_| ActionFeedback::good(format!("Home Assistant runs {name} again.")))?,
    })
}

pub(in crate::http::dashboard) async fn cancel_run(
    State(automations): State<Automations>,
    Form(IdParam { id }): Form<IdParam>,
) -> Result<ActionFeedback, ApiError> {
    automations.cancel(id.into()).await?;
    Ok(ActionFeedback::good("The run is cancelled."))
}

#[derive(Deserialize)]
pub(in crate::http::dashboard) struct EditorForm {
    id: TriggerId,
    /// Of the text that the editor was opened with.
    #[serde(rename = "version")]
    original_yaml_hash: u64,
    yaml: String,
}

pub(super) fn yaml_hash(yaml: &str) -> u64 {
    hash_u64(yaml)
}

pub(in crate::http::dashboard) async fn save(
    State(authoring): State<Authoring>,
    Form(EditorForm { id, original_yaml_hash, yaml }): Form<EditorForm>,
) -> Result<ActionFeedback, ApiError> {
    let (_path, current_yaml) = authoring.editable_file(&id)?;
    if yaml_hash(&current_yaml) != original_yaml_hash {
        return Err(ApiError::new(
            StatusCode::CONFLICT,
            "the file has changed since you began; save again to replace it with your text",
        ));
    }
    authoring.replace_editable_file(&id, yaml.replace("\r\n", "\n")).await?;
    Ok(match authoring.automations.summary(&id).await?.error {
        Some(error) => ActionFeedback::warning(format!("Saved, but {error}")),
        None => ActionFeedback::good("Saved, and in force."),
    })
}
