//! Hands an imported automation from Home Assistant to CAESAR, and back. The engine's `adoption.rs` says why
//! the steps come in this order.

use caesar_automation::{AutomationState, AutomationSummary, ShadowSummary, SwitchError};
use caesar_gate::{Caller, ToolErrorKind};
use caesar_triggers::AutomationError;
use caesar_types::{Outcome, Ruling, TriggerId};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Authoring, AuthoringError};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct AdoptionReport {
    #[serde(flatten)]
    pub automation: AutomationSummary,
    /// The steps that the policy will refuse, or hold for approval.
    #[serde(rename = "notes")]
    pub policy_warnings: Vec<String>,
}

impl Authoring {
    /// Fails if the policy would deny one of its steps, unless it is forced.
    pub async fn adopt(
        &self,
        owner: Caller,
        id: &TriggerId,
        is_forced: bool,
    ) -> Result<AdoptionReport, AuthoringError> {
        let (summary, shadow) = self.summary_and_shadow(id).await?;
        if let (AutomationState::Rejected, Some(error)) = (summary.state, summary.error) {
            return Err(AuthoringError::Invalid(format!("it is rejected: {error}")));
        }
        let mut step_problems = self.find_step_problems(&*self.automations.definition(id).await?).await?;
        step_problems.retain(|step_problem| step_problem.ruling.is_some());
        let denials: Vec<_> =
            step_problems.iter().filter(|step_problem| step_problem.ruling == Some(Ruling::Deny)).collect();
        if !is_forced && !denials.is_empty() {
            return Err(AuthoringError::StepsDenied(
                denials.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "),
            ));
        }
        self.automations.switch(id.clone(), true).await?;
        self.automations.set_adopted(id.clone(), true).await?;
        self.switch_home_assistant_automation(owner, shadow, false).await?;
        let notes = step_problems.iter().map(ToString::to_string).collect();
        Ok(AdoptionReport { automation: self.automations.summary(id).await?, policy_warnings: notes })
    }

    /// Undoes [`adopt`](Self::adopt): the original is switched on, and the copy goes back to shadow.
    pub async fn release(&self, owner: Caller, id: &TriggerId) -> Result<AdoptionReport, AuthoringError> {
        let (_, shadow) = self.summary_and_shadow(id).await?;
        if shadow.original.is_none() && self.automations.definition(id).await?.options.copy_of.is_some() {
            let hint = "Home Assistant no longer has its original; `caesar automations off` stops it";
            return Err(ToolErrorKind::TargetUnavailable.because(hint).into());
        }
        self.switch_home_assistant_automation(owner, shadow, true).await?;
        self.automations.set_adopted(id.clone(), false).await?;
        Ok(AdoptionReport { automation: self.automations.summary(id).await?, policy_warnings: Vec::new() })
    }

    async fn summary_and_shadow(
        &self,
        id: &TriggerId,
    ) -> Result<(AutomationSummary, ShadowSummary), AuthoringError> {
        // Without the link, nobody knows whether there is an original.
        self.house().await?;
        let mut summary = self.automations.summary(id).await?;
        let shadow = summary.shadow.take().ok_or(AutomationError::Switch(SwitchError::NotImported))?;
        Ok((summary, shadow))
    }

    async fn switch_home_assistant_automation(
        &self,
        owner: Caller,
        shadow: ShadowSummary,
        should_be_on: bool,
    ) -> Result<(), AuthoringError> {
        let Some(original) = shadow.original.filter(|_| shadow.is_original_on != should_be_on) else {
            return Ok(());
        };
        match self
            .gate
            .switch_home_assistant_automation(owner, original.clone(), should_be_on)
            .await?
            .output
            .outcome()
        {
            Outcome::Done => Ok(()),
            _ => Err(AuthoringError::OriginalNotSwitched(original)),
        }
    }
}
