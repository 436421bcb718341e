//! Makes, imports, tries and explains automations. `caesar-triggers` runs them.

mod adoption;
mod backtest;
mod dry_run;
mod error;
mod import;
mod managed_files;
mod needed_policy_rules;
mod tool;
mod why_report;

use std::sync::Arc;

use caesar_automation::{AutomationFiles, Definition, House, LinkState};
use caesar_brain::Brain;
use caesar_config::Settings;
use caesar_gate::Gate;
use caesar_home::Home;
use caesar_reloader::Reloader;
use caesar_store::Store;
use caesar_triggers::{Automations, Triggers};
use caesar_types::TriggerId;

pub use self::adoption::AdoptionReport;
pub use self::backtest::BacktestInProgress;
pub use self::dry_run::{DryRunReport, DryRunStep, StepVerdict};
pub use self::error::AuthoringError;
pub use self::import::{ImportOutcome, ImportReport, ImportedAutomation, import};
pub use self::needed_policy_rules::{PolicyRule, denial_and_missing_rules};
pub use self::why_report::{CurrentEntityState, WhyReport};

#[derive(Clone)]
pub struct Authoring {
    pub settings: Arc<Settings>,
    pub store: Store,
    pub gate: Gate,
    /// `None` if Home Assistant is not set up.
    pub home: Option<Home>,
    pub brain: Brain,
    pub automations: Automations,
    pub triggers: Triggers,
    pub reloader: Reloader,
}

impl Authoring {
    pub fn register_tool(&self) {
        self.gate
            .catalogue()
            .register_replaceable(tool::spec(), tool::AutomationTool { authoring: self.clone() });
    }

    /// The automation in `yaml`, or else the one in force with this id.
    pub async fn definition_from_yaml_or_id(
        &self,
        id: &TriggerId,
        yaml: Option<&str>,
    ) -> Result<Arc<Definition>, AuthoringError> {
        let definition = match yaml {
            Some(yaml) => single_valid_definition(&AutomationFiles::parse_standalone(yaml))?,
            None => self.automations.definition(id).await?,
        };
        if definition.job.is_some() {
            return Err(AuthoringError::NotAnAutomation);
        }
        Ok(definition)
    }

    /// An automation in plain words. `None` for an entry of `triggers.yaml`.
    pub fn describe(&self, definition: &Definition) -> Option<String> {
        definition.describe(&|entity_id| self.home.as_ref()?.name_of(entity_id))
    }

    async fn house(&self) -> Result<House, AuthoringError> {
        match &self.home {
            Some(home) => Ok(home.house().await?),
            None => Ok(House::new(LinkState::NotSetUp)),
        }
    }
}

fn single_valid_definition(files: &AutomationFiles) -> Result<Arc<Definition>, AuthoringError> {
    if let Some(error) = files.errors().next() {
        return Err(AuthoringError::Invalid(error.to_string()));
    }
    match files.definitions().collect::<Vec<_>>()[..] {
        [only] => Ok(only.clone()),
        _ => {
            Err(AuthoringError::Invalid("give exactly one automation, with its triggers and actions".into()))
        }
    }
}
