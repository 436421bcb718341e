//! `caesar evolve`: ranks the strategies in past episodes, and archives the best for each environment.

use anyhow::{Context, anyhow};
use caesar_config::Settings;
use caesar_config::goal::GoalRequest;
use caesar_goals::evolve::{Archive, MutationOptions, Ranking, Rankings, StrategyStats, mutations};
use caesar_goals::{EpisodeStore, Strategy};
use clap::Args;

use super::run::{GoalExecutor, with_goal_executor};
use super::{OutputFormat, output};

#[derive(Args)]
pub(super) struct Evolve {
    /// Only this environment
    #[arg(long, value_name = "NAME")]
    plugin: Option<String>,
    /// How many episodes a strategy needs before it can be promoted
    #[arg(long, value_name = "N", default_value_t = 5)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1000))]
    min_episodes: u32,
    /// First try this many changes to the best strategy. It costs tokens, and needs a simulated environment
    #[arg(long, value_name = "N", default_value_t = 0, requires = "plugin")]
    mutations: usize,
    /// The goal to try them on [default: the latest one]
    #[arg(long, value_name = "TEXT", requires = "mutations")]
    goal: Option<String>,
    /// A model to try. May be repeated
    #[arg(long, requires = "mutations")]
    model: Vec<String>,
    /// Advice to try. May be repeated
    #[arg(long, value_name = "TEXT", requires = "mutations")]
    guidance: Vec<String>,
    #[command(flatten)]
    format: OutputFormat,
}

impl Evolve {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let episodes = EpisodeStore::default();
        let mut archive = Archive::load(&episodes).map_err(|error| anyhow!(error))?;
        let mut all_rankings = self.rank_strategies(&episodes);
        if self.mutations > 0 {
            with_goal_executor(async |executor| {
                self.try_mutations(executor, all_rankings.environments.last(), &archive).await
            })
            .await?;
            all_rankings = self.rank_strategies(&episodes);
        }
        all_rankings.promote(&mut archive, self.min_episodes);
        if all_rankings.environments.iter().any(|ranking| ranking.promoted) {
            archive.save(&episodes).context("cannot write var/archive.json")?;
        }
        all_rankings
            .damaged_files
            .iter()
            .for_each(|error| eprintln!("caesar: skipped {}", error.escape_debug()));
        match &all_rankings.environments[..] {
            _ if self.format.json => output::json(&all_rankings),
            [] => print_line!("There are no such episodes to learn from. `caesar run` makes them."),
            rankings => rankings.iter().for_each(|ranking| print_ranking(ranking, self.min_episodes)),
        }
        if all_rankings.ignored_episode_count > 0 && !self.format.json {
            print_line!(
                "{} episodes say nothing of their strategy, and were left out.",
                all_rankings.ignored_episode_count
            );
        }
        Ok(())
    }

    fn rank_strategies(&self, episodes: &EpisodeStore) -> Rankings {
        let matches_plugin_flag =
            |plugin: &String| self.plugin.as_ref().is_none_or(|wanted| wanted == plugin);
        Rankings::from_episodes(episodes.read_all().filter(|episode| match episode {
            Ok(episode) => matches_plugin_flag(&episode.environment_name),
            Err(_) => true,
        }))
    }

    /// Runs the best strategy, and then its mutations, until each has `min_episodes` episodes.
    async fn try_mutations(
        &self,
        executor: &GoalExecutor,
        ranking: Option<&Ranking>,
        archive: &Archive,
    ) -> anyhow::Result<()> {
        let goal = self.goal.as_ref().or(ranking.map(|ranking| &ranking.last_goal));
        let goal = goal.context("there is no episode to take a goal from; give one with --goal")?;
        let strategies = || ranking.into_iter().flat_map(|ranking| &ranking.strategies);
        let missing_episode_count = |strategy: &Strategy| {
            self.min_episodes.saturating_sub(
                strategies().find(|stats| stats.strategy == *strategy).map_or(0, |stats| stats.episode_count),
            )
        };
        let run_trials = async |mut strategy: Strategy| {
            for _ in 0..missing_episode_count(&strategy) {
                let Strategy { agent, model, guidance, max_attempts } = strategy;
                let (goal, plugin, max_attempts) =
                    (goal.clone(), self.plugin.clone().unwrap_or_default(), Some(max_attempts));
                let episode = executor
                    .run(GoalRequest {
                        goal,
                        environment_id: plugin,
                        agent,
                        model,
                        guidance,
                        max_attempts,
                        is_evolve_trial: true,
                        ..GoalRequest::default()
                    })
                    .await?;
                let did_model_answer = episode.attempts.iter().any(|attempt| !attempt.model.is_empty())
                    || episode.details.timed_out;
                if !did_model_answer || episode.details.had_fallback {
                    let (model, why) = (
                        episode.details.strategy.model.as_deref().unwrap_or("the model"),
                        &episode.details.reason,
                    );
                    eprintln!(
                        "caesar: {model} could not be tried: {}",
                        if did_model_answer {
                            "a fallback stood in".into()
                        } else {
                            caesar_net::excerpt(why)
                        }
                    );
                    return Ok(episode.details.strategy);
                }
                strategy = episode.details.strategy;
            }
            anyhow::Ok(strategy)
        };
        let best = ranking
            .and_then(|ranking| archive.best_strategies.get(&ranking.versioned_name))
            .or(strategies().next().map(|stats| &stats.strategy));
        let base = run_trials(best.cloned().unwrap_or_default()).await?;
        let agents = Settings::load()?
            .agents()?
            .agents
            .into_iter()
            .filter(|agent| !agent.protected)
            .skip(usize::from(base.agent.is_none()));
        let options = MutationOptions {
            models: self.model.clone(),
            guidance: self.guidance.clone(),
            agents: agents.map(|agent| agent.name.clone()).collect(),
        };
        for strategy in mutations(&base, &options)
            .into_iter()
            .filter(|strategy| missing_episode_count(strategy) > 0)
            .take(self.mutations)
        {
            run_trials(strategy).await?;
        }
        Ok(())
    }
}

fn print_ranking(ranking: &Ranking, min_episodes: u32) {
    print_line!("{}", ranking.versioned_name);
    let row = |StrategyStats {
                   strategy,
                   episode_count: episodes,
                   success_rate: success,
                   mean_tokens: tokens,
                   mean_seconds: seconds,
                   ..
               }: &StrategyStats| {
        [
            if ranking.best.as_ref() == Some(strategy) { "*" } else { "" }.to_owned(),
            strategy.model.clone().unwrap_or_default(),
            episodes.to_string(),
            format!("{:.0}%", success * 100.0),
            format!("{tokens:.0}"),
            format!("{seconds:.1}"),
            strategy.max_attempts.to_string(),
            strategy.agent.clone().unwrap_or_default(),
            caesar_net::excerpt(strategy.guidance.as_deref().unwrap_or_default()),
        ]
    };
    let heading = ["", "MODEL", "EPISODES", "SUCCESS", "TOKENS", "SECONDS", "ATTEMPTS", "AGENT", "GUIDANCE"];
    output::table(heading, ranking.strategies.iter().map(row));
    match (&ranking.best, ranking.promoted) {
        (_, true) => print_line!("* is promoted. `caesar run --seed-archive` begins with it."),
        (Some(_), false) => {
            print_line!("* stays the best: nothing has proved better on {min_episodes} episodes.")
        }
        (None, false) => {
            print_line!("Nothing is promoted: a strategy needs {min_episodes} episodes, and a success.")
        }
    }
    if ranking.is_fitness_constant {
        print_line!(
            "Warning: fitness is flat. Every episode scored the same, \
             so only cost tells the strategies apart."
        );
    }
    print_line!("");
}
