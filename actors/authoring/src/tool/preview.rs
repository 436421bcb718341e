//! What the person who approves a change to an automation is shown.

use std::sync::Arc;
use std::time::Duration;

use caesar_automation::Definition;
use caesar_gate::{Origin, Preview};
use chrono::{TimeDelta, Utc};
use similar::TextDiff;
use tokio::time::timeout;

use super::{AutomationTool, Input, Operation};
use crate::AuthoringError;

/// The chat waits for the backtest, so a slow one is given up.
const BACKTEST_TIMEOUT: Duration = Duration::from_secs(8);

impl AutomationTool {
    pub(super) async fn preview_change(
        &self,
        input: &Input,
        origin: &Origin,
    ) -> Result<Preview, AuthoringError> {
        if matches!(input.action, Operation::Create | Operation::Update) {
            return self.preview_draft(input, origin).await;
        }
        let id = self.find_automation_id(input, origin).await?;
        let verb = match input.action {
            Operation::Delete => {
                self.authoring.editable_file(&id)?;
                "Delete"
            }
            Operation::On => "Switch on",
            _ => "Switch off",
        };
        let definition = self.authoring.automations.definition(&id).await.ok();
        let description =
            definition.and_then(|definition| self.authoring.describe(&definition)).unwrap_or_default();
        Ok(Preview {
            title: title(verb, &self.authoring.automations.name_of(&id)),
            description,
            change: String::new(),
        })
    }

    async fn preview_draft(&self, input: &Input, origin: &Origin) -> Result<Preview, AuthoringError> {
        let draft = self.draft(input, origin).await?;
        let (verb, change) = match &draft.old_yaml {
            Some(old) => ("Change", TextDiff::from_lines(old, &draft.yaml).unified_diff().to_string()),
            None => ("Create", draft.yaml.clone()),
        };
        let mut paragraphs = Vec::from_iter(self.authoring.describe(&draft.definition));
        paragraphs.extend(draft.steps_needing_approval);
        paragraphs.push(self.describe_backtest_of_last_week(&draft.definition).await);
        let name = draft.definition.alias.as_deref().unwrap_or(&draft.definition.id);
        Ok(Preview { title: title(verb, name), description: paragraphs.join("\n\n"), change })
    }

    async fn describe_backtest_of_last_week(&self, definition: &Arc<Definition>) -> String {
        let now = Utc::now();
        let report = match timeout(
            BACKTEST_TIMEOUT,
            self.authoring.backtest(definition, now - TimeDelta::weeks(1)..now),
        )
        .await
        {
            Ok(Ok(report)) => report,
            Ok(Err(AuthoringError::NoHistory(_))) => {
                return "There is no history of last week to try it on.".into();
            }
            _ => return "It could not be tried on last week's history.".into(),
        };
        let run_count_sentence = match report.run_count {
            0 => "This would not have run last week".into(),
            1 => "This would have run once last week".into(),
            count => format!("This would have run {count} times last week"),
        };
        if report.notes.is_empty() {
            format!("{run_count_sentence}.")
        } else {
            format!("{run_count_sentence}, but {}.", report.notes.join("; "))
        }
    }
}

fn title(verb: &str, name: &str) -> String {
    format!("{verb} the automation {:.60}", name.split_whitespace().collect::<Vec<_>>().join(" "))
}
