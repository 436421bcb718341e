//! Checks what is asked for, and gives each goal an actor.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use caesar_brain::{Brain, GoalRunner};
use caesar_config::goal::GoalRequest;
use caesar_gate::{Gate, NameTaken, Origin};
use caesar_home::Home;
use caesar_legion::plugin::PluginHooks;
use caesar_store::{Store, StoreError};
use caesar_supervisors::{CallError, Pool, Supervisor};
use caesar_types::event::GoalOutcome;
use chrono::Utc;
use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::Instrument;

use crate::environments::Environments;
use crate::evolve::Archive;
use crate::run::GoalRun;
use crate::zones::ZoneLocks;
use crate::{Environment, Episode, Episodes, Goal, Profile, RunningGoal, Strategy};

const MAX_GOALS: u32 = 64;

#[derive(Debug, thiserror::Error)]
pub enum GoalError {
    #[error("{0}")]
    Invalid(String),
    #[error("there is no environment named {name}; there are: {known}")]
    NoSuchEnvironment { name: String, known: String },
    #[error("the episode cannot be written to var/episodes: {0}")]
    Unwritable(#[from] std::io::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Actor(#[from] CallError),
}

#[derive(Clone)]
pub struct Goals {
    pub(crate) brain: Brain,
    pub(crate) gate: Gate,
    pub(crate) store: Store,
    pub(crate) zone_locks: ZoneLocks,
    pub episodes: Episodes,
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
        plugins: PluginHooks,
    ) -> Result<Self, NameTaken> {
        let goals = Self {
            brain: brain.clone(),
            gate: gate.clone(),
            store: store.clone(),
            zone_locks: ZoneLocks::default(),
            episodes: Episodes::default(),
            environments: Environments::new(home, plugins, gate.catalogue())?,
            pool: Pool::new("goals.run", MAX_GOALS),
            running_goals: Arc::default(),
        };
        brain.set_goal_runner(goals.clone());
        Ok(goals)
    }

    pub fn supervisor(&self) -> Supervisor {
        Supervisor::new("goals").with(self.pool.clone())
    }

    /// A running goal, for the plugin that is its environment and for no other.
    pub fn running(&self, goal_id: &str, plugin: &str) -> Option<Arc<RunningGoal>> {
        self.running_goals.lock().get(goal_id)?.upgrade().filter(|running| running.profile.name == plugin)
    }

    /// A goal that fails is an episode too. Dropping the future ends the goal, but not an action that it has begun.
    pub async fn run(&self, request: GoalRequest, origin: Origin) -> Result<Episode, GoalError> {
        let environment = self.environment(&request.plugin).await?;
        let profile = environment.profile();
        let (zone, strategy) = (zone_for(&request, &profile)?, self.strategy_for(&request, &profile)?);
        request.check().map_err(|problem| GoalError::Invalid(problem.into()))?;
        let id = format!(
            "{}-{:.6}",
            Utc::now().format("%Y%m%d-%H%M%S%3f"),
            uuid::Uuid::new_v4().simple().to_string()
        );
        let deadline = Instant::now() + Duration::from_secs_f64(request.max_seconds);
        let running = Arc::new(RunningGoal::new(
            &self.store,
            profile,
            zone.clone(),
            deadline,
            &strategy,
            request.max_tokens,
        ));
        {
            let mut running_goals = self.running_goals.lock();
            running_goals.retain(|_, running| running.strong_count() > 0);
            running_goals.insert(id.clone(), Arc::downgrade(&running));
        }
        let (decision_id, text, expect) =
            (origin.decision_id.clone(), request.goal.clone(), request.expect.clone());
        let span = tracing::info_span!("goal", %decision_id);
        let goal = Goal { id, decision_id, text, expect, zone };
        let run = GoalRun::new(self.clone(), environment, running, goal, request, strategy, origin);
        self.pool.run(run.run().instrument(span)).await?
    }

    async fn environment(&self, name: &str) -> Result<Arc<dyn Environment>, GoalError> {
        let all = self.environments.all().await;
        all.iter().find(|one| one.profile().name == name).cloned().ok_or_else(|| {
            let known: Vec<_> = all.iter().map(|one| one.profile().name).collect();
            GoalError::NoSuchEnvironment { name: name.to_owned(), known: known.join(", ") }
        })
    }

    fn strategy_for(&self, request: &GoalRequest, profile: &Profile) -> Result<Strategy, GoalError> {
        if request.trial && !profile.is_simulated {
            return Err(GoalError::Invalid(format!(
                "{} is not simulated, so nothing is tried in it",
                profile.name
            )));
        }
        let archive = request
            .seed_archive
            .then(|| Archive::load(&self.episodes))
            .transpose()
            .map_err(GoalError::Invalid)?;
        let seed =
            archive.and_then(|mut archive| archive.best.remove(&profile.fingerprint())).unwrap_or_default();
        let strategy = Strategy {
            agent: request.agent.clone().or(seed.agent),
            model: request.model.clone().or(seed.model),
            guidance: request.guidance.clone().or(seed.guidance),
            max_attempts: request
                .max_attempts
                .unwrap_or(seed.max_attempts)
                .clamp(1, GoalRequest::MOST_ATTEMPTS),
        };
        match strategy.agent.as_ref().filter(|agent| self.brain.agents().get(agent).is_none()) {
            Some(agent) => Err(GoalError::Invalid(format!("there is no agent named {agent}"))),
            None => Ok(strategy),
        }
    }
}

fn zone_for(request: &GoalRequest, profile: &Profile) -> Result<String, GoalError> {
    let found =
        profile.zones().into_iter().find(|zone| request.zone.as_ref().is_none_or(|wanted| wanted == zone));
    found.ok_or_else(|| {
        GoalError::Invalid(format!("the zones of {} are: {}", profile.name, profile.zones().join(", ")))
    })
}

#[async_trait]
impl GoalRunner for Goals {
    async fn run_goal(&self, goal: GoalRequest, origin: Origin) -> Result<(String, Option<String>), String> {
        let episode = self.run(goal, origin).await.map_err(|error| error.to_string())?;
        Ok((episode.goal_id, (episode.outcome == GoalOutcome::Fail).then_some(episode.about.reason)))
    }
}
