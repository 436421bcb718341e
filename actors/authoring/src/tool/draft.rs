//! Turns a model's YAML into a file, with its asker's limits, and checks it against the house and the policy.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use caesar_automation::{AutomationFiles, Definition, slug};
use caesar_config::ha_yaml::{Loader, Node};
use caesar_gate::Origin;
use caesar_types::{DomainPattern, Ruling, TriggerId, to_json};
use serde::Serialize;

use super::{AutomationTool, Input, Operation};
use crate::{AuthoringError, managed_files, single_valid_definition};

const MAX_AUTOMATIONS_PER_CALLER: usize = 200;
const MAX_PROBLEMS: usize = 8;
/// Entities of these domains are only ever on or off.
const TWO_STATE_DOMAINS: [&str; 5] = ["binary_sensor", "fan", "input_boolean", "light", "switch"];

/// An automation that is ready to be saved.
pub(super) struct Draft {
    pub(super) path: PathBuf,
    pub(super) yaml: String,
    /// The text of the file that it replaces.
    pub(super) old_yaml: Option<String>,
    pub(super) definition: Arc<Definition>,
    /// The steps that will wait for approval each time.
    pub(super) steps_needing_approval: Vec<String>,
}

/// The keys under `caesar:`. They come from who asks, and never from the model.
#[derive(Serialize)]
struct CallerOptions<'a> {
    asked_by: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    agent: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<&'a [String]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    services: Option<&'a [DomainPattern]>,
}

impl AutomationTool {
    pub(super) async fn draft(&self, input: &Input, origin: &Origin) -> Result<Draft, AuthoringError> {
        let text = input
            .yaml
            .as_deref()
            .ok_or_else(|| AuthoringError::Invalid("give the whole automation in `yaml`".into()))?;
        let text = without_code_fence(text);
        // It is first read as the model wrote it, so that an error has the model's own line.
        let submitted_definition = single_valid_definition(&AutomationFiles::parse_standalone(text))?;
        let root = Loader::without_files().parse(Path::new("yaml"), text).unwrap_or_default();
        let node = match root.items() {
            [node] if node.get("automation").is_none() => node,
            _ => {
                return Err(AuthoringError::Invalid(
                    "give the automation's own keys, with nothing around them".into(),
                ));
            }
        };

        let limits = &origin.policy_context.limits;
        let mut options = Node::from(&to_json(CallerOptions {
            asked_by: origin.caller.effective_name(),
            agent: origin.agent.as_deref(),
            tools: limits.tools.as_deref(),
            services: limits.services.as_deref(),
        }));
        let (id, path, old_yaml) = if input.action == Operation::Create {
            let id = self.new_id(input, &submitted_definition, origin).await?;
            (id.clone(), managed_files::path_for(&self.authoring.settings, &id), None)
        } else {
            let input_with_id = Input {
                id: input.id.clone().or(Some(submitted_definition.id.to_string())),
                yaml: None,
                ..*input
            };
            let id = self.find_automation_id(&input_with_id, origin).await?;
            let ((path, old_yaml), old_definition) =
                (self.authoring.editable_file(&id)?, self.authoring.automations.definition(&id).await?);
            // An imported one stays tied to its original.
            if old_definition.options.shadow {
                options = options.with_entry("shadow", Node::from(&true.into()));
            }
            if let Some(original) = &old_definition.options.copy_of {
                options = options.with_entry("copy_of", Node::from(&to_json(original)));
            }
            (id, path, Some(old_yaml))
        };

        let yaml = node.with_entry("id", Node::from(&to_json(id))).with_entry("caesar", options).to_yaml();
        let files = AutomationFiles::parse_standalone(&yaml);
        if let Some(error) = files.errors().next() {
            return Err(AuthoringError::Invalid(error.cause.clone()));
        }
        let definition = single_valid_definition(&files)?;
        let steps_needing_approval = self.validate_and_list_approval_steps(&definition).await?;
        Ok(Draft { path, yaml, old_yaml, definition, steps_needing_approval })
    }

    async fn new_id(
        &self,
        input: &Input,
        submitted_definition: &Definition,
        origin: &Origin,
    ) -> Result<TriggerId, AuthoringError> {
        if submitted_definition.alias.is_none() {
            return Err(AuthoringError::Invalid(
                "give it an alias, which is the name that people see".into(),
            ));
        }
        let all = self.authoring.automations.list().await?;
        let belongs_to_caller = |id: &TriggerId| {
            let definition = self.authoring.automations.entry(id).and_then(|entry| entry.definition.ok());
            definition.is_some_and(|definition| {
                definition.options.caller.as_deref() == Some(origin.caller.effective_name())
            })
        };
        if all.iter().filter(|summary| belongs_to_caller(&summary.id)).count() >= MAX_AUTOMATIONS_PER_CALLER {
            return Err(AuthoringError::Invalid(format!(
                "there are {MAX_AUTOMATIONS_PER_CALLER} already; delete some"
            )));
        }
        let id =
            TriggerId::from(format!("{:.60}", slug(input.id.as_deref().unwrap_or(&submitted_definition.id))));
        if all.iter().any(|summary| summary.id == id)
            || managed_files::path_for(&self.authoring.settings, &id).exists()
        {
            return Err(AuthoringError::Invalid(format!(
                "the id {id} is taken; use `update`, or give another id"
            )));
        }
        Ok(id)
    }

    /// Fails with every problem at once, so that one more try can mend them. Gives notes for the approver.
    async fn validate_and_list_approval_steps(
        &self,
        definition: &Definition,
    ) -> Result<Vec<String>, AuthoringError> {
        let (mut problems, mut notes) = (Vec::new(), Vec::new());
        let agents = self.authoring.brain.agents();
        let unknown_agents = definition.agents().into_iter().filter(|name| agents.get(name).is_none());
        problems.extend(unknown_agents.map(|name| format!("there is no agent named {name}")));
        for entity_id in definition.entities().iter().filter(|id| id.domain() != "automation") {
            let home = self.authoring.home.as_ref().ok_or_else(caesar_gate::ToolError::no_home_assistant)?;
            match home.check_visible(entity_id, &self.authoring.gate.policy()).await {
                Err(error) if error.was_not_sent() => return Err(error.into()),
                checked => problems.extend(checked.err().map(|error| error.message)),
            }
        }
        for (entity_id, state) in definition.expected_states() {
            let is_possible = matches!(state.as_str(), Some("on" | "off" | "unavailable" | "unknown"));
            if TWO_STATE_DOMAINS.contains(&entity_id.domain()) && !is_possible {
                problems.push(format!("{entity_id} is never {state}; it is \"on\" or \"off\""));
            }
        }
        for step_problem in self.authoring.find_step_problems(definition).await? {
            let list = if step_problem.ruling == Some(Ruling::Confirm) { &mut notes } else { &mut problems };
            list.push(step_problem.to_string());
        }
        problems.truncate(MAX_PROBLEMS);
        if problems.is_empty() { Ok(notes) } else { Err(AuthoringError::Invalid(problems.join("\n"))) }
    }
}

/// Models often put YAML between lines of backticks.
fn without_code_fence(text: &str) -> &str {
    let inside = text.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```")?.split_once('\n'));
    inside.map_or(text, |(_language, yaml)| yaml)
}
