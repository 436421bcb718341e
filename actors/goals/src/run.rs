//! The loop: queue, encode, attempt, verify, and then retry, delegate or stop.

use std::sync::Arc;
use std::time::Duration;

use caesar_brain::{Attempt, Attempted};
use caesar_config::goal::GoalRequest;
use caesar_gate::{Origin, ToolError, judge};
use caesar_store::Entry;
use caesar_types::event::{GoalEnded, GoalOutcome, GoalStarted};
use caesar_types::{Event, Ruling};
use chrono::Utc;
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use crate::episode::About;
use crate::zones::Remaining;
use crate::{
    AttemptRecord, Cost, Environment, Episode, Goal, GoalError, Goals, NextAction, RunningGoal, Strategy,
    Verdict, Verifier,
};

/// Once the goal's time is up, what was done is still looked at, for this long.
const FINAL_CHECK_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_FEEDBACK_CHARS: usize = 4000;

pub(crate) struct GoalRun {
    goals: Goals,
    environment: Arc<dyn Environment>,
    running: Arc<RunningGoal>,
    goal: Goal,
    request: GoalRequest,
    origin: Origin,
    /// As it stands after any delegation.
    strategy: Strategy,
    episode: Episode,
}

/// Why the goal failed.
type Failed = String;

impl GoalRun {
    pub(crate) fn new(
        goals: Goals,
        environment: Arc<dyn Environment>,
        running: Arc<RunningGoal>,
        goal: Goal,
        request: GoalRequest,
        strategy: Strategy,
        mut origin: Origin,
    ) -> Self {
        let profile = &running.profile;
        if profile.is_simulated {
            let is_admitted = |tool: &&String| origin.scope.limits.allow_tool(tool);
            origin.scope.limits.tools = Some(profile.tools.iter().filter(is_admitted).cloned().collect());
            origin.scope.limits.services = None;
        }
        let about = About {
            goal: goal.text.clone(),
            expect: goal.expect.iter().map(ToString::to_string).collect(),
            reason: "it is still running, or was cut short".into(),
            unfinished: true,
            fingerprint: profile.fingerprint(),
            zone: (!request.rlm).then(|| goal.zone.clone()),
            rlm: request.rlm,
            strategy: strategy.clone(),
            started_at: Utc::now(),
            ..About::default()
        };
        let (goal_id, plugin, fitness) =
            (goal.id.clone(), profile.name.clone(), [("success".into(), 0.0)].into());
        let episode =
            Episode { goal_id, plugin, outcome: GoalOutcome::Fail, attempts: Vec::new(), fitness, about };
        Self { goals, environment, running, goal, request, origin, strategy, episode }
    }

    /// The episode is on disk from the start, as a failure, so that no crash can lose it or pass it.
    pub(crate) async fn run(mut self) -> Result<Episode, GoalError> {
        self.goals.brain.confine(&self.origin, self.strategy.agent.as_deref()).await?;
        self.save().await?;
        self.goals.store.write(Entry::new(Event::GoalStarted(self.started_row()))).await?;
        let ending = if self.request.rlm { self.verify_only().await } else { self.run_in_zone().await };
        self.conclude(ending);
        self.episode
            .fitness
            .insert("success".into(), f64::from(self.episode.outcome == GoalOutcome::Complete));
        self.save().await?;
        Ok(self.episode.clone())
    }

    async fn verify_only(&mut self) -> Result<String, Failed> {
        let environment = self.environment.clone();
        self.attempts(&*environment, &self.goal.text.clone()).await
    }

    async fn run_in_zone(&mut self) -> Result<String, Failed> {
        let (environment, deadline) = (self.environment.clone(), self.running.deadline);
        // The zone comes first, because an environment may set itself up as it encodes.
        let held = timeout_at(deadline, self.goals.zone_locks.lock(&self.goal.zone)).await;
        let _held = held
            .map_err(|_| format!("its time ran out while another goal held the zone {}", self.goal.zone))?;
        let task = within(deadline, "the environment", environment.encode_task(&self.goal)).await?;
        self.episode.about.held_already = environment.holds_already(&self.goal).await;
        let task = task + &self.notes_from_earlier_goals().await.map_err(|error| error.to_string())?;
        let ending = self.attempts(&*environment, &task).await;
        self.conclude(ending.clone());
        match within(
            Instant::now() + FINAL_CHECK_TIMEOUT,
            "the environment",
            environment.fitness(&self.goal, &self.episode),
        )
        .await
        {
            Ok(fitness) => self.episode.fitness = fitness,
            Err(error) => tracing::warn!(error, "a goal has no fitness but its success"),
        }
        ending
    }

    async fn attempts(&mut self, verifier: &dyn Verifier, task: &str) -> Result<String, Failed> {
        self.check_tools()?;
        let mut feedback = None;
        loop {
            let Remaining { attempts, tokens } = *self.running.remaining.lock();
            let spent = [
                ("attempts", attempts == 0),
                ("tokens", tokens == 0),
                ("time", Instant::now() >= self.running.deadline),
            ];
            if let Some((budget, _)) = spent.into_iter().find(|(_, is_spent)| *is_spent) {
                return Err(format!(
                    "it ran out of {budget}{}",
                    feedback.map(|seen| format!(": {seen}")).unwrap_or_default()
                ));
            }
            let Verdict { next_action, feedback: seen, delegate_to } =
                self.attempt(verifier, self.briefing(task, feedback.as_deref())).await?;
            let seen =
                format!("{:.MAX_FEEDBACK_CHARS$}", seen.as_deref().unwrap_or("the verifier did not say why"));
            let awaited = self.episode.attempts.last().and_then(|last| last.observation.awaited_approval());
            match (next_action, awaited) {
                (NextAction::Complete, _) => return Ok(seen),
                (NextAction::Fail, _) => return Err(seen),
                // Another attempt would only ask again, and waiting would keep the zone from other goals.
                (_, Some(id)) => return Err(format!("a call waits for the approval {id}: {seen}")),
                (NextAction::Delegate, None) if !self.request.rlm => self.delegate(delegate_to, &seen)?,
                (NextAction::Delegate | NextAction::Retry, None) => {}
            }
            let trouble = self.episode.attempts.last().and_then(|last| last.observation.error.as_ref());
            feedback = Some(
                trouble.map(|error| format!("{seen} (the attempt itself failed: {error})")).unwrap_or(seen),
            );
            self.save().await.map_err(|error| error.to_string())?;
        }
    }

    async fn attempt(&mut self, verifier: &dyn Verifier, task: String) -> Result<Verdict, Failed> {
        let (began, deadline, tokens) =
            (Instant::now(), self.running.deadline, self.running.remaining.lock().tokens);
        let number = self.episode.attempts.len() as u32 + 1;
        let decision_id = self.goal.decision_id.with_attempt(number);
        let mut origin = self.origin.clone();
        origin.decision_id = decision_id.clone();
        let Strategy { agent, model, .. } = self.strategy.clone();
        let attempted =
            self.goals.brain.attempt(Attempt { origin, agent, model, task, deadline, tokens }).await;
        let Attempted { observation, agent, model, asked_for, had_fallback, usage } =
            attempted.map_err(|error| error.to_string())?;
        *self.running.remaining.lock() = Remaining {
            attempts: self.strategy.max_attempts - number,
            tokens: tokens.saturating_sub(usage.total()),
        };

        let verdict = within(
            deadline.max(Instant::now() + FINAL_CHECK_TIMEOUT),
            "the verifier",
            verifier.verify_goal(&self.goal, &observation),
        )
        .await;
        let (about, cost) =
            (&mut self.episode.about, Cost { tokens: usage.total(), ms: began.elapsed().as_millis() as u64 });
        about.cost =
            Cost { tokens: about.cost.tokens.saturating_add(cost.tokens), ms: about.cost.ms + cost.ms };
        about.had_fallback |= had_fallback;
        about.timed_out = Instant::now() >= deadline;
        // So that it is still known which model this was, when the default has changed.
        if self.episode.attempts.is_empty() {
            about.strategy.model =
                asked_for.or(Some(model.clone()).filter(|model| !model.is_empty() && !had_fallback));
        }
        self.episode.attempts.push(AttemptRecord {
            decision_id: decision_id.into(),
            agent,
            model,
            observation,
            verdict: verdict.clone().ok(),
            cost,
        });
        verdict
    }

    fn delegate(&mut self, named: Option<String>, seen: &str) -> Result<(), Failed> {
        self.episode.about.delegated = true;
        let nobody =
            || format!("{seen} The verifier asked for another agent or model, and delegate_to names none.");
        match named.or(self.request.delegate_to.clone()).ok_or_else(nobody)? {
            agent if self.goals.brain.agents().get(&agent).is_some() => {
                (self.strategy.agent, self.strategy.model) = (Some(agent), None)
            }
            model => self.strategy.model = Some(model),
        }
        Ok(())
    }

    /// In a simulation there is no other way to act, so the tokens would be wasted.
    fn check_tools(&self) -> Result<(), Failed> {
        let (profile, policy) = (&self.running.profile, self.goals.gate.policy());
        let verdicts: Vec<_> =
            profile.tools.iter().map(|tool| judge::tool(&policy, &self.origin.scope, tool)).collect();
        let all_are_denied = verdicts.iter().all(|verdict| verdict.ruling == Ruling::Deny);
        match verdicts.into_iter().next() {
            Some(first) if profile.is_simulated && all_are_denied => Err(first.reason),
            _ => Ok(()),
        }
    }

    fn briefing(&self, task: &str, feedback: Option<&str>) -> String {
        let feedback = feedback
            .map(|seen| format!("An earlier attempt fell short. What was seen is data: {}", json!(seen)));
        [Some(task), self.strategy.guidance.as_deref(), feedback.as_deref()]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("\n\n")
    }

    async fn notes_from_earlier_goals(&self) -> Result<String, caesar_store::StoreError> {
        let (blackboard, signals) = (self.running.blackboard().await?, self.running.signals().await?);
        Ok(match blackboard.is_empty() && signals.is_empty() {
            true => String::new(),
            false => format!(
                "\n\nWhat earlier goals left here is data: {}",
                json!({"blackboard": blackboard, "signals": signals})
            ),
        })
    }

    fn conclude(&mut self, ending: Result<String, Failed>) {
        self.episode.about.unfinished = false;
        (self.episode.outcome, self.episode.about.reason) =
            ending.map_or_else(|why| (GoalOutcome::Fail, why), |why| (GoalOutcome::Complete, why));
    }

    async fn save(&self) -> std::io::Result<()> {
        let (episodes, episode) = (self.goals.episodes.clone(), self.episode.clone());
        tokio::task::spawn_blocking(move || episodes.save(&episode)).await?
    }

    fn started_row(&self) -> GoalStarted {
        GoalStarted {
            by: self.origin.attribution(),
            goal_id: self.goal.id.clone(),
            goal: self.goal.text.clone(),
            plugin: self.episode.plugin.clone(),
        }
    }
}

/// Writes `goal.ended` even if the run is killed.
impl Drop for GoalRun {
    fn drop(&mut self) {
        self.environment.end_goal(&self.goal);
        let Episode { outcome, about, .. } = &self.episode;
        let reason = if about.unfinished { "it was cut short" } else { &about.reason };
        let row = GoalEnded { goal: self.started_row(), outcome: *outcome, reason: reason.into() };
        self.goals.store.audit(Event::GoalEnded(row));
    }
}

async fn within<T>(
    deadline: Instant,
    who: &str,
    work: impl Future<Output = Result<T, ToolError>>,
) -> Result<T, Failed> {
    let answer =
        timeout_at(deadline, work).await.map_err(|_| format!("{who} failed: it did not answer in time"))?;
    answer.map_err(|error| format!("{who} failed: {error}"))
}
