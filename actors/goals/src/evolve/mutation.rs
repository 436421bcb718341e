//! Strategies that differ from one in a single way.

use caesar_config::goal::GoalRequest;

use crate::Strategy;

const GUIDANCE: [&str; 3] = [
    "Work out the whole plan first. Then carry it out in as few calls as you can.",
    "Take one small step at a time, and read each result before the next.",
    "Do not stop or explain until a result shows that the goal is reached.",
];

/// What the owner would like to have tried.
#[derive(Debug, Default)]
pub struct Options {
    pub models: Vec<String>,
    pub guidance: Vec<String>,
    pub agents: Vec<String>,
}

/// The owner's options come first.
pub fn mutations(base: &Strategy, options: &Options) -> Vec<Strategy> {
    let models = options.models.iter().map(|model| Strategy { model: Some(model.clone()), ..base.clone() });
    let guidance = options
        .guidance
        .iter()
        .map(String::as_str)
        .chain(GUIDANCE)
        .map(|text| Some(text.to_owned()))
        .chain([None]);
    let guidance = guidance.map(|guidance| Strategy { guidance, ..base.clone() });
    let agents = options.agents.iter().map(|agent| Strategy { agent: Some(agent.clone()), ..base.clone() });
    let attempts = [base.max_attempts.saturating_add(1), base.max_attempts.saturating_sub(1)];
    let attempts = attempts
        .map(|most| Strategy { max_attempts: most.clamp(1, GoalRequest::MOST_ATTEMPTS), ..base.clone() });
    models.chain(guidance).chain(agents).chain(attempts).filter(|strategy| strategy != base).collect()
}
