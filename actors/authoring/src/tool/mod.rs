//! The `automation` tool. Whatever changes an automation waits for approval.

mod draft;
mod preview;

use async_trait::async_trait;
use caesar_automation::{AutomationState, Definition, entity_ids_in};
use caesar_gate::{Effect, Origin, Permit, Preview, Tool, ToolError, ToolErrorKind, ToolSpec};
use caesar_types::{TriggerId, to_json};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Authoring, AuthoringError};

const MAX_LISTED: usize = 100;

pub(crate) fn spec() -> ToolSpec {
    let schema = json!({
        "type": "object",
        "properties": {
            "action": {"type": "string", "enum": ["create", "update", "delete", "on", "off", "list", "show", "why"]},
            "id": {"type": "string", "description": "Which one, from list"},
            "yaml": {
                "type": "string",
                "maxLength": 16_000,
                "description": "One whole Home Assistant automation: alias, triggers, conditions, actions. To tell \
                    the person something: {action: caesar.notify, data: {message: …}}",
            },
        },
        "required": ["action"],
        "additionalProperties": false,
    });
    let description = "Standing rules (\"from now on\", \"whenever\", \"every day\") that run by themselves. `why` \
        says why one ran or did not. The owner approves each change.";
    ToolSpec::new("automation", Effect::Acts, description, schema)
}

#[derive(Deserialize)]
struct Input {
    action: Operation,
    id: Option<String>,
    yaml: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Operation {
    Create,
    Update,
    Delete,
    On,
    Off,
    List,
    Show,
    Why,
}

/// An automation, as the model is told of it.
#[derive(Serialize)]
struct AutomationOutput {
    id: TriggerId,
    alias: Option<String>,
    state: AutomationState,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    yaml: Option<String>,
}

pub(crate) struct AutomationTool {
    pub(crate) authoring: Authoring,
}

#[async_trait]
impl Tool for AutomationTool {
    async fn preview(&self, input: &Value, origin: &Origin) -> Result<Option<Preview>, ToolError> {
        let input = Input::deserialize(input).map_err(|error| ToolErrorKind::Invalid.because(error))?;
        if matches!(input.action, Operation::List | Operation::Show | Operation::Why) {
            return Ok(None);
        }
        if origin.policy_context.is_unattended() {
            return Err(ToolErrorKind::Invalid.because("only a person can ask for a change to an automation"));
        }
        Ok(Some(self.preview_change(&input, origin).await?))
    }

    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        let output = self.perform(&permit.parse()?, permit.origin()).await?;
        Ok(self
            .authoring
            .home
            .as_ref()
            .map(caesar_home::Home::house_tz)
            .unwrap_or_default()
            .localise_json(&output))
    }
}

impl AutomationTool {
    async fn perform(&self, input: &Input, origin: &Origin) -> Result<Value, AuthoringError> {
        let id = match input.action {
            Operation::List => return self.list(origin).await,
            Operation::Show => {
                return self.refuse_if_mentions_hidden_entity(
                    self.show(&self.find_automation_id(input, origin).await?).await?,
                );
            }
            Operation::Why => {
                let id = self.find_automation_id(input, origin).await?;
                // The explanation has entities' names, and only the definition has all their ids.
                self.refuse_if_mentions_hidden_entity(self.show(&id).await?)?;
                return self.refuse_if_mentions_hidden_entity(self.authoring.why(&id).await?);
            }
            Operation::Create | Operation::Update => {
                let draft = self.draft(input, origin).await?;
                self.authoring.write_or_delete_and_reload(draft.path, Some(draft.yaml)).await?;
                draft.definition.id.clone()
            }
            Operation::Delete => {
                let id = self.find_automation_id(input, origin).await?;
                let (path, _) = self.authoring.editable_file(&id)?;
                // Its runs would otherwise go on. It fails only for one that is not in force, and so has none.
                let _ = self.authoring.automations.switch(id.clone(), false).await;
                self.authoring.write_or_delete_and_reload(path, None).await?;
                return Ok(json!({"deleted": id}));
            }
            Operation::On | Operation::Off => {
                let id = self.find_automation_id(input, origin).await?;
                self.authoring.automations.switch(id.clone(), input.action == Operation::On).await?;
                id
            }
        };
        let summary = self.authoring.automations.summary(&id).await?;
        Ok(to_json(AutomationOutput {
            id,
            alias: summary.alias,
            state: summary.state,
            description: None,
            yaml: None,
        }))
    }

    async fn list(&self, origin: &Origin) -> Result<Value, AuthoringError> {
        let mut all = self.authoring.automations.list().await?;
        all.retain(|summary| self.is_visible_to(origin, &summary.id));
        let unlisted_count = all.len().saturating_sub(MAX_LISTED);
        let listed = all.into_iter().rev().take(MAX_LISTED).rev().map(|summary| AutomationOutput {
            id: summary.id,
            alias: summary.alias,
            state: summary.state,
            description: None,
            yaml: None,
        });
        Ok(json!({"automations": listed.collect::<Vec<_>>(), "not_listed": unlisted_count}))
    }

    /// Only what was asked for in a chat is shown as YAML. Any other may hold a secret.
    async fn show(&self, id: &TriggerId) -> Result<AutomationOutput, AuthoringError> {
        let (summary, definition) =
            (self.authoring.automations.summary(id).await?, self.authoring.automations.definition(id).await?);
        let yaml = if definition.options.is_created_in_chat { definition.to_yaml() } else { None };
        Ok(AutomationOutput {
            id: summary.id,
            alias: summary.alias,
            state: summary.state,
            description: self.describe_with_entity_ids(&definition),
            yaml,
        })
    }

    /// With entity ids in place of names, so that a hidden entity is noticed.
    fn describe_with_entity_ids(&self, definition: &Definition) -> Option<String> {
        definition.describe(&|_| None)
    }

    /// Refuses an answer that names an entity which the model may not see.
    fn refuse_if_mentions_hidden_entity(&self, answer: impl Serialize) -> Result<Value, AuthoringError> {
        let (answer, policy) = (to_json(answer), self.authoring.gate.policy());
        let is_hidden = |id: &caesar_types::EntityId| {
            let home = self.authoring.home.as_ref().filter(|home| home.name_of(id).is_some());
            id.domain() != "automation" && home.is_some_and(|home| !home.is_visible(id, &policy))
        };
        if entity_ids_in(&answer.to_string().replace("\\n", " ")).any(|id| is_hidden(&id)) {
            let hint =
                "it uses entities that are hidden from you; the owner can run `caesar automations why`";
            return Err(ToolErrorKind::NotFound.because(hint).into());
        }
        Ok(answer)
    }

    /// The automation that the input names by its id or its alias.
    async fn find_automation_id(&self, input: &Input, origin: &Origin) -> Result<TriggerId, AuthoringError> {
        let id_or_alias = input
            .id
            .as_deref()
            .ok_or_else(|| AuthoringError::Invalid("give its id; `list` shows them".into()))?;
        let mut all = self.authoring.automations.list().await?;
        all.retain(|summary| self.is_visible_to(origin, &summary.id));
        let by_alias = || {
            all.iter().find(|summary| {
                summary.alias.as_ref().is_some_and(|alias| alias.eq_ignore_ascii_case(id_or_alias))
            })
        };
        match all.iter().find(|summary| *summary.id == *id_or_alias).or_else(by_alias) {
            Some(summary) => Ok(summary.id.clone()),
            None => Err(ToolErrorKind::NotFound
                .because("there is no automation with that id; `list` shows them")
                .into()),
        }
    }

    /// A named caller has only the automations that they asked for.
    fn is_visible_to(&self, origin: &Origin, id: &TriggerId) -> bool {
        let Some(name) = origin.caller.name_unless_owner() else { return true };
        let definition = self.authoring.automations.entry(id).and_then(|entry| entry.definition.ok());
        definition.is_some_and(|definition| definition.options.caller.as_deref() == Some(name))
    }
}
