//! The loop of one goal: lock its zone, encode the task, attempt, verify, and then retry, delegate or stop.

use std::sync::Arc;
use std::time::Duration;

use caesar_brain::{Attempt, AttemptResult};
use caesar_config::goal::GoalRequest;
use caesar_gate::{Origin, ToolError, judge};
use caesar_store::NewAuditRow;
use caesar_types::event::{GoalEnded, GoalOutcome, GoalStarted};
use caesar_types::{Event, Ruling};
use chrono::Utc;
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use crate::episode::EpisodeDetails;
use crate::zones::RemainingBudget;
use crate::{
    Assessment, AttemptRecord, Cost, Environment, Episode, Goal, GoalError, Goals, NextAction, RunningGoal,
    Strategy, Verifier,
};

/// The time that verification and fitness get, even after the goal's deadline.
const FINAL_CHECK_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_FEEDBACK_CHARS: usize = 4000;

pub(crate) struct GoalRun {
    goals: Goals,
    environment: Arc<dyn Environment>,
    /// The goal's budget and zone, shared with the routes that its plugin calls.
    running_goal: Arc<RunningGoal>,
    goal: Goal,
    request: GoalRequest,
    origin: Origin,
    /// The current strategy. Delegation changes it.
    strategy: Strategy,
    episode: Episode,
}

/// Why the goal failed.
type FailureReason = String;

impl GoalRun {
    pub(crate) fn new(
        goals: Goals,
        environment: Arc<dyn Environment>,
        running_goal: Arc<RunningGoal>,
        goal: Goal,
        request: GoalRequest,
        strategy: Strategy,
        mut origin: Origin,
    ) -> Self {
        let info = &running_goal.environment_info;
        if info.is_simulated {
            let is_allowed = |tool: &&String| origin.policy_context.limits.allows_tool(tool);
            origin.policy_context.limits.tools =
                Some(info.tools.iter().filter(is_allowed).cloned().collect());
            origin.policy_context.limits.services = None;
        }
        let details = EpisodeDetails {
            goal: goal.text.clone(),
            expectations: goal.expectations.iter().map(ToString::to_string).collect(),
            reason: "it is still running, or was cut short".into(),
            unfinished: true,
            versioned_name: info.versioned_name(),
            zone: if request.is_verify_only { None } else { Some(goal.zone.clone()) },
            is_verify_only: request.is_verify_only,
            strategy: strategy.clone(),
            started_at: Utc::now(),
            ..EpisodeDetails::default()
        };
        let (goal_id, environment_name, fitness) =
            (goal.id.clone(), info.name.clone(), [("success".into(), 0.0)].into());
        let episode = Episode {
            goal_id,
            environment_name,
            outcome: GoalOutcome::Fail,
            attempts: Vec::new(),
            fitness,
            details,
        };
        Self { goals, environment, running_goal, goal, request, origin, strategy, episode }
    }

    /// The episode is first saved as a failure, so that a crash leaves a failed episode on disk.
    pub(crate) async fn run(mut self) -> Result<Episode, GoalError> {
        self.goals.brain.record_audience(&self.origin, self.strategy.agent.as_deref()).await?;
        self.save().await?;
        self.goals.store.write(NewAuditRow::new(Event::GoalStarted(self.started_event()))).await?;
        let result =
            if self.request.is_verify_only { self.run_verify_only().await } else { self.run_in_zone().await };
        self.record_outcome(result);
        self.episode
            .fitness
            .insert("success".into(), f64::from(self.episode.outcome == GoalOutcome::Complete));
        self.save().await?;
        Ok(self.episode.clone())
    }

    /// For `--verify-only`: only attempts and verifies, with no task encoding, zone lock, delegation or fitness.
    async fn run_verify_only(&mut self) -> Result<String, FailureReason> {
        let environment = self.environment.clone();
        self.run_attempts(&*environment, &self.goal.text.clone()).await
    }

    async fn run_in_zone(&mut self) -> Result<String, FailureReason> {
        let (environment, deadline) = (self.environment.clone(), self.running_goal.deadline);
        // The zone is locked first, because an environment may set itself up in `encode_task`.
        let zone_lock = timeout_at(deadline, self.goals.zone_locks.lock(&self.goal.zone)).await;
        let _zone_lock = zone_lock
            .map_err(|_| format!("its time ran out while another goal held the zone {}", self.goal.zone))?;
        let task = with_deadline(deadline, "the environment", environment.encode_task(&self.goal)).await?;
        self.episode.details.was_already_met = environment.is_already_met(&self.goal).await;
        let task = task + &self.notes_from_earlier_goals().await.map_err(|error| error.to_string())?;
        let result = self.run_attempts(&*environment, &task).await;
        self.record_outcome(result.clone());
        match with_deadline(
            Instant::now() + FINAL_CHECK_TIMEOUT,
            "the environment",
            environment.fitness(&self.goal, &self.episode),
        )
        .await
        {
            Ok(fitness) => self.episode.fitness = fitness,
            Err(error) => tracing::warn!(error, "a goal has no fitness but its success"),
        }
        result
    }

    /// Attempts until the goal is verified, fails or runs out of budget. `Ok` holds the verifier's feedback.
    async fn run_attempts(&mut self, verifier: &dyn Verifier, task: &str) -> Result<String, FailureReason> {
        self.check_tools_allowed()?;
        let mut feedback = None;
        loop {
            let RemainingBudget { attempts, tokens } = *self.running_goal.remaining_budget.lock();
            let budgets = [
                ("attempts", attempts == 0),
                ("tokens", tokens == 0),
                ("time", Instant::now() >= self.running_goal.deadline),
            ];
            if let Some((budget, _)) = budgets.into_iter().find(|(_, is_spent)| *is_spent) {
                return Err(format!(
                    "it ran out of {budget}{}",
                    feedback.map(|text| format!(": {text}")).unwrap_or_default()
                ));
            }
            let Assessment { next_action, feedback: reason, delegate_to } =
                self.attempt(verifier, self.prompt(task, feedback.as_deref())).await?;
            let reason = format!(
                "{:.MAX_FEEDBACK_CHARS$}",
                reason.as_deref().unwrap_or("the verifier did not say why")
            );
            let awaited_approval =
                self.episode.attempts.last().and_then(|last| last.observation.awaited_approval());
            match (next_action, awaited_approval) {
                (NextAction::Complete, _) => return Ok(reason),
                (NextAction::Fail, _) => return Err(reason),
                // A retry would only ask for approval again, and waiting would keep the zone locked.
                (_, Some(id)) => return Err(format!("a call waits for the approval {id}: {reason}")),
                (NextAction::Delegate, None) if !self.request.is_verify_only => {
                    self.delegate(delegate_to, &reason)?
                }
                (NextAction::Delegate | NextAction::Retry, None) => {}
            }
            let error = self.episode.attempts.last().and_then(|last| last.observation.error.as_ref());
            feedback = match error {
                Some(error) => Some(format!("{reason} (the attempt itself failed: {error})")),
                None => Some(reason),
            };
            self.save().await.map_err(|error| error.to_string())?;
        }
    }

    async fn attempt(&mut self, verifier: &dyn Verifier, task: String) -> Result<Assessment, FailureReason> {
        let (started_at, deadline, token_budget) =
            (Instant::now(), self.running_goal.deadline, self.running_goal.remaining_budget.lock().tokens);
        let attempt_number = self.episode.attempts.len() as u32 + 1;
        let decision_id = self.goal.decision_id.with_attempt(attempt_number);
        let mut origin = self.origin.clone();
        origin.decision_id = decision_id.clone();
        let Strategy { agent, model, .. } = self.strategy.clone();
        let attempt_result = self
            .goals
            .brain
            .attempt_goal(Attempt { origin, agent, model, instruction: task, deadline, token_budget })
            .await;
        let AttemptResult { observation, agent, model, requested_model, had_fallback, usage } =
            attempt_result.map_err(|error| error.to_string())?;
        *self.running_goal.remaining_budget.lock() = RemainingBudget {
            attempts: self.strategy.max_attempts - attempt_number,
            tokens: token_budget.saturating_sub(usage.total()),
        };

        let assessment = with_deadline(
            deadline.max(Instant::now() + FINAL_CHECK_TIMEOUT),
            "the verifier",
            verifier.verify_goal(&self.goal, &observation),
        )
        .await;
        let (details, cost) = (
            &mut self.episode.details,
            Cost { tokens: usage.total(), duration_ms: started_at.elapsed().as_millis() as u64 },
        );
        details.cost = Cost {
            tokens: details.cost.tokens.saturating_add(cost.tokens),
            duration_ms: details.cost.duration_ms + cost.duration_ms,
        };
        details.had_fallback |= had_fallback;
        details.timed_out = Instant::now() >= deadline;
        // Record the model by name, because the default may change later.
        if self.episode.attempts.is_empty() {
            details.strategy.model = match requested_model {
                Some(requested) => Some(requested),
                None if model.is_empty() || had_fallback => None,
                None => Some(model.clone()),
            };
        }
        self.episode.attempts.push(AttemptRecord {
            decision_id: decision_id.into(),
            agent,
            model,
            observation,
            assessment: assessment.clone().ok(),
            cost,
        });
        assessment
    }

    /// Switches the strategy to the agent or model that the verifier names, or else the one in the request.
    fn delegate(&mut self, verifier_choice: Option<String>, reason: &str) -> Result<(), FailureReason> {
        self.episode.details.delegated = true;
        let no_delegate_error =
            || format!("{reason} The verifier asked for another agent or model, and delegate_to names none.");
        match verifier_choice.or(self.request.delegate_to.clone()).ok_or_else(no_delegate_error)? {
            agent if self.goals.brain.agents().get(&agent).is_some() => {
                (self.strategy.agent, self.strategy.model) = (Some(agent), None)
            }
            model => self.strategy.model = Some(model),
        }
        Ok(())
    }

    /// Fails early if the policy denies every tool of a simulated environment, so that no token is wasted.
    fn check_tools_allowed(&self) -> Result<(), FailureReason> {
        let (info, policy) = (&self.running_goal.environment_info, self.goals.gate.policy());
        let verdicts: Vec<_> =
            info.tools.iter().map(|tool| judge::tool(&policy, &self.origin.policy_context, tool)).collect();
        let all_are_denied = verdicts.iter().all(|verdict| verdict.ruling == Ruling::Deny);
        match verdicts.into_iter().next() {
            Some(first) if info.is_simulated && all_are_denied => Err(first.reason),
            _ => Ok(()),
        }
    }

    fn prompt(&self, task: &str, feedback: Option<&str>) -> String {
        let feedback = feedback
            .map(|reason| format!("An earlier attempt fell short. What was seen is data: {}", json!(reason)));
        [Some(task), self.strategy.guidance.as_deref(), feedback.as_deref()]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("\n\n")
    }

    /// The zone's stored values and nearby signals, as text to append to the task.
    async fn notes_from_earlier_goals(&self) -> Result<String, caesar_store::StoreError> {
        let (blackboard, signals) =
            (self.running_goal.blackboard().await?, self.running_goal.signals().await?);
        if blackboard.is_empty() && signals.is_empty() {
            return Ok(String::new());
        }
        let notes = json!({"blackboard": blackboard, "signals": signals});
        Ok(format!("\n\nWhat earlier goals left here is data: {notes}"))
    }

    fn record_outcome(&mut self, result: Result<String, FailureReason>) {
        self.episode.details.unfinished = false;
        (self.episode.outcome, self.episode.details.reason) = match result {
            Ok(reason) => (GoalOutcome::Complete, reason),
            Err(reason) => (GoalOutcome::Fail, reason),
        };
    }

    async fn save(&self) -> std::io::Result<()> {
        let (episodes, episode) = (self.goals.episode_store.clone(), self.episode.clone());
        tokio::task::spawn_blocking(move || episodes.save(&episode)).await?
    }

    fn started_event(&self) -> GoalStarted {
        GoalStarted {
            attribution: self.origin.attribution(),
            goal_id: self.goal.id.clone(),
            goal: self.goal.text.clone(),
            environment_id: self.episode.environment_name.clone(),
        }
    }
}

/// Writes `goal.ended` even if the run is killed.
impl Drop for GoalRun {
    fn drop(&mut self) {
        self.environment.end_goal(&self.goal);
        let Episode { outcome, details, .. } = &self.episode;
        let reason = if details.unfinished { "it was cut short" } else { &details.reason };
        let row = GoalEnded { started: self.started_event(), outcome: *outcome, reason: reason.into() };
        self.goals.store.audit(Event::GoalEnded(row));
    }
}

async fn with_deadline<T>(
    deadline: Instant,
    component: &str,
    work: impl Future<Output = Result<T, ToolError>>,
) -> Result<T, FailureReason> {
    let answer = timeout_at(deadline, work)
        .await
        .map_err(|_| format!("{component} failed: it did not answer in time"))?;
    answer.map_err(|error| format!("{component} failed: {error}"))
}
