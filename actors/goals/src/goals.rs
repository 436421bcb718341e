//! Validates goal requests, and runs each goal in an actor of its own.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use caesar_brain::Brain;
use caesar_config::goal::GoalRequest;
use caesar_gate::{Gate, NameTaken, Origin};
use caesar_home::Home;
use caesar_legion::plugin::PluginHooks;
use caesar_store::{Store, StoreError};
use caesar_supervisors::{CallError, Pool, Supervisor};
use chrono::Utc;
use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::Instrument;

use crate::environments::Environments;
use crate::evolve::Archive;
use crate::run::GoalRun;
use crate::zones::ZoneLocks;
use crate::{Environment, EnvironmentInfo, Episode, EpisodeStore, Goal, RunningGoal, Strategy};

const MAX_RUNNING_GOALS: u32 = 64;

#[derive(Debug, thiserror::Error)]
pub enum GoalError {
    #[error("{0}")]
    Invalid(String),
    #[error("there is no environment named {name}; there are: {known}")]
    NoSuchEnvironment { name: String, known: String },
    #[error("the episode cannot be written to var/episodes: {0}")]
    EpisodeNotSaved(#[from] std::io::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Actor(#[from] CallError),
}

/// The handle through which goals are run.
#[derive(Clone)]
pub struct Goals {
    pub(crate) brain: Brain,
    pub(crate) gate: Gate,
    pub(crate) store: Store,
    pub(crate) zone_locks: ZoneLocks,
    pub episode_store: EpisodeStore,
    environments: Environments,
    pool: Pool,
    /// By goal id.
    running_goals: Arc<Mutex<HashMap<String, Weak<RunningGoal>>>>,
}

impl Goals {
    pub fn new(
        brain: &Brain,
        gate: &Gate,
        store: &Store,
        home: Option<Home>,
        plugin_hooks: PluginHooks,
    ) -> Result<Self, NameTaken> {
        let goals = Self {
            brain: brain.clone(),
            gate: gate.clone(),
            store: store.clone(),
            zone_locks: ZoneLocks::default(),
            episode_store: EpisodeStore::default(),
            environments: Environments::new(home, plugin_hooks, gate.catalogue())?,
            pool: Pool::new("goals.run", MAX_RUNNING_GOALS),
            running_goals: Arc::default(),
        };

        Ok(goals)
    }

    pub fn supervisor(&self) -> Supervisor {
        Supervisor::new("goals").with(self.pool.clone())
    }

    /// `None` unless the goal is running and `plugin` is its environment.
    pub fn running_goal(&self, goal_id: &str, plugin: &str) -> Option<Arc<RunningGoal>> {
        self.running_goals
            .lock()
            .get(goal_id)?
            .upgrade()
            .filter(|running_goal| running_goal.environment_info.name == plugin)
    }

    /// A goal that fails gives an episode too.
    /// Dropping the future ends the goal, but not an action that it has begun.
    pub async fn run(&self, request: GoalRequest, origin: Origin) -> Result<Episode, GoalError> {
        let environment = self.environment(&request.environment_id).await?;
        let info = environment.info();
        let (zone, strategy) = (zone_for(&request, &info)?, self.strategy_for(&request, &info)?);
        request.check().map_err(|problem| GoalError::Invalid(problem.into()))?;
        let id = format!(
            "{}-{:.6}",
            Utc::now().format("%Y%m%d-%H%M%S%3f"),
            uuid::Uuid::new_v4().simple().to_string()
        );
        let deadline = Instant::now() + Duration::from_secs_f64(request.max_seconds);
        let running_goal = Arc::new(RunningGoal::new(
            &self.store,
            info,
            zone.clone(),
            deadline,
            &strategy,
            request.max_tokens,
        ));
        {
            let mut running_goals = self.running_goals.lock();
            running_goals.retain(|_, running_goal| running_goal.strong_count() > 0);
            running_goals.insert(id.clone(), Arc::downgrade(&running_goal));
        }
        let (decision_id, text, expect) =
            (origin.decision_id.clone(), request.goal.clone(), request.expect.clone());
        let span = tracing::info_span!("goal", %decision_id);
        let goal = Goal { id, decision_id, text, expectations: expect, zone };
        let run = GoalRun::new(self.clone(), environment, running_goal, goal, request, strategy, origin);
        self.pool.run(run.run().instrument(span)).await?
    }

    async fn environment(&self, name: &str) -> Result<Arc<dyn Environment>, GoalError> {
        let all = self.environments.all().await;
        all.iter().find(|environment| environment.info().name == name).cloned().ok_or_else(|| {
            let known: Vec<_> = all.iter().map(|environment| environment.info().name).collect();
            GoalError::NoSuchEnvironment { name: name.to_owned(), known: known.join(", ") }
        })
    }

    /// Fills in what the request leaves out: from the archive if `seed_from_archive` is set, or else the defaults.
    fn strategy_for(&self, request: &GoalRequest, info: &EnvironmentInfo) -> Result<Strategy, GoalError> {
        if request.is_evolve_trial && !info.is_simulated {
            return Err(GoalError::Invalid(format!(
                "{} is not simulated, so nothing is tried in it",
                info.name
            )));
        }
        let defaults = if request.seed_from_archive {
            let mut archive = Archive::load(&self.episode_store).map_err(GoalError::Invalid)?;
            archive.best_strategies.remove(&info.versioned_name()).unwrap_or_default()
        } else {
            Strategy::default()
        };
        let strategy = Strategy {
            agent: request.agent.clone().or(defaults.agent),
            model: request.model.clone().or(defaults.model),
            guidance: request.guidance.clone().or(defaults.guidance),
            max_attempts: request
                .max_attempts
                .unwrap_or(defaults.max_attempts)
                .clamp(1, GoalRequest::MAX_ATTEMPTS),
        };
        if let Some(agent) = &strategy.agent
            && self.brain.agents().get(agent).is_none()
        {
            return Err(GoalError::Invalid(format!("there is no agent named {agent}")));
        }
        Ok(strategy)
    }
}

/// The zone that the request names, or else the primary zone.
fn zone_for(request: &GoalRequest, info: &EnvironmentInfo) -> Result<String, GoalError> {
    let found =
        info.zone_names().into_iter().find(|zone| request.zone.as_ref().is_none_or(|wanted| wanted == zone));
    found.ok_or_else(|| {
        GoalError::Invalid(format!("the zones of {} are: {}", info.name, info.zone_names().join(", ")))
    })
}
