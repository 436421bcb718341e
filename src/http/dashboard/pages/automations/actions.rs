//! What can be done to an automation.

use axum::http::StatusCode;
use caesar_authoring::Authoring;
use caesar_gate::Caller;
use caesar_triggers::Automations;
use caesar_types::TriggerId;
use serde::Deserialize;

use crate::http::dashboard::action::digest;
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

pub(in crate::http::dashboard) async fn act(
    State(authoring): State<Authoring>,
    Extension(owner): Extension<Caller>,
    Form(ActionForm { id, operation }): Form<ActionForm>,
) -> Result<ActionNotice, ApiError> {
    let (automations, name) = (&authoring.automations, authoring.automations.name_of(&id));
    Ok(match operation {
        Operation::Run => {
            automations.run(id).await.map(|_| ActionNotice::good(format!("Queued a run of {name}.")))?
        }
        Operation::On => {
            automations.switch(id, true).await.map(|()| ActionNotice::good(format!("{name} is on.")))?
        }
        Operation::Off => {
            automations.switch(id, false).await.map(|()| ActionNotice::good(format!("{name} is off.")))?
        }
        Operation::Adopt => match authoring.adopt(owner, &id, false).await?.notes.join("; ") {
            notes if notes.is_empty() => ActionNotice::good(format!("CAESAR runs {name} now.")),
            notes => ActionNotice::warning(format!("CAESAR runs {name} now, but {notes}.")),
        },
        Operation::Release => authoring
            .release(owner, &id)
            .await
            .map(|_| ActionNotice::good(format!("Home Assistant runs {name} again.")))?,
    })
}

pub(in crate::http::dashboard) async fn cancel_run(
    State(automations): State<Automations>,
    Form(IdParam { id }): Form<IdParam>,
) -> Result<ActionNotice, ApiError> {
    automations.cancel(id.into()).await?;
    Ok(ActionNotice::good("The run is cancelled."))
}

#[derive(Deserialize)]
pub(in crate::http::dashboard) struct EditorForm {
    id: TriggerId,
    /// Of the text that the editor was opened with.
    version: u64,
    yaml: String,
}

pub(super) fn version_of(yaml: &str) -> u64 {
    digest(yaml)
}

pub(in crate::http::dashboard) async fn save(
    State(authoring): State<Authoring>,
    Form(EditorForm { id, version, yaml }): Form<EditorForm>,
) -> Result<ActionNotice, ApiError> {
    if version_of(&authoring.own_file(&id)?.1) != version {
        return Err(ApiError::new(
            StatusCode::CONFLICT,
            "the file has changed since you began; save again to replace it with your text",
        ));
    }
    authoring.replace_own_file(&id, yaml.replace("\r\n", "\n")).await?;
    Ok(match authoring.automations.summary(&id).await?.error {
        Some(error) => ActionNotice::warning(format!("Saved, but {error}")),
        None => ActionNotice::good("Saved, and in force."),
    })
}
