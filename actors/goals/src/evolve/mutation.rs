//! Makes variants of a strategy, each with one field changed.

use caesar_config::goal::GoalRequest;

use crate::Strategy;

const BUILT_IN_GUIDANCE: [&str; 3] = [
    "Work out the whole plan first. Then carry it out in as few calls as you can.",
    "Take one small step at a time, and read each result before the next.",
    "Do not stop or explain until a result shows that the goal is reached.",
];

/// The models, guidance and agents that the owner wants to try.
#[derive(Debug, Default)]
pub struct MutationOptions {
    pub models: Vec<String>,
    pub guidance: Vec<String>,
    pub agents: Vec<String>,
}

/// The variants of `base`, in the order to try them: models, guidance, agents, then the number of attempts.
pub fn mutations(base: &Strategy, options: &MutationOptions) -> Vec<Strategy> {
    let models = options.models.iter().map(|model| Strategy { model: Some(model.clone()), ..base.clone() });
    let guidance = options
        .guidance
        .iter()
        .map(String::as_str)
        .chain(BUILT_IN_GUIDANCE)
        .map(|text| Some(text.to_owned()))
        .chain([None]);
    let guidance = guidance.map(|guidance| Strategy { guidance, ..base.clone() });
    let agents = options.agents.iter().map(|agent| Strategy { agent: Some(agent.clone()), ..base.clone() });
    let attempts = [base.max_attempts.saturating_add(1), base.max_attempts.saturating_sub(1)];
    let attempts = attempts.map(|attempts| Strategy {
        max_attempts: attempts.clamp(1, GoalRequest::MAX_ATTEMPTS),
        ..base.clone()
    });
    models.chain(guidance).chain(agents).chain(attempts).filter(|strategy| strategy != base).collect()
}
