//! `evolve`.

use anyhow::{Context, anyhow};
use caesar_config::Settings;
use caesar_config::goal::GoalRequest;
use caesar_goals::evolve::{Archive, League, Options, Standing, Survey, mutations};
use caesar_goals::{Episodes, Strategy};
use clap::Args;

use super::run::{Runner, with_runner};
use super::{Format, output};

#[derive(Args)]
pub(super) struct Evolve {
    /// Only this environment
    #[arg(long, value_name = "NAME")]
    plugin: Option<String>,
    /// How many episodes a strategy needs before it can be promoted
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=1000))]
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
    format: Format,
}

impl Evolve {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let episodes = Episodes::default();
        let mut archive = Archive::load(&episodes).map_err(|error| anyhow!(error))?;
        let mut survey = self.survey(&episodes);
        if self.mutations > 0 {
            with_runner(async |runner| self.experiment(runner, survey.environments.last(), &archive).await)
                .await?;
            survey = self.survey(&episodes);
        }
        survey.promote(&mut archive, self.min_episodes);
        if survey.environments.iter().any(|league| league.promoted) {
            archive.save(&episodes).context("cannot write var/archive.json")?;
        }
        survey.skipped.iter().for_each(|damage| eprintln!("caesar: skipped {}", damage.escape_debug()));
        match &survey.environments[..] {
            _ if self.format.json => output::json(&survey),
            [] => say!("There are no such episodes to learn from. `caesar run` makes them."),
            leagues => leagues.iter().for_each(|league| print(league, self.min_episodes)),
        }
        if survey.left_out > 0 && !self.format.json {
            say!("{} episodes say nothing of their strategy, and were left out.", survey.left_out);
        }
        Ok(())
    }

    fn survey(&self, episodes: &Episodes) -> Survey {
        let is_wanted = |plugin: &String| self.plugin.as_ref().is_none_or(|wanted| wanted == plugin);
        Survey::of(
            episodes
                .read()
                .filter(|episode| episode.as_ref().map_or(true, |episode| is_wanted(&episode.plugin))),
        )
    }

    /// Gives the best strategy, and then each change to it that is still unproven, enough episodes to be judged.
    async fn experiment(
        &self,
        runner: &Runner,
        league: Option<&League>,
        archive: &Archive,
    ) -> anyhow::Result<()> {
        let goal = self.goal.as_ref().or(league.map(|league| &league.last_goal));
        let goal = goal.context("there is no episode to take a goal from; give one with --goal")?;
        let standings = || league.into_iter().flat_map(|league| &league.standings);
        let lacking = |strategy: &Strategy| {
            self.min_episodes.saturating_sub(
                standings().find(|one| one.strategy == *strategy).map_or(0, |one| one.episodes),
            )
        };
        let try_out = async |mut strategy: Strategy| {
            for _ in 0..lacking(&strategy) {
                let Strategy { agent, model, guidance, max_attempts } = strategy;
                let (goal, plugin, max_attempts) =
                    (goal.clone(), self.plugin.clone().unwrap_or_default(), Some(max_attempts));
                let episode = runner
                    .run(GoalRequest {
                        goal,
                        plugin,
                        agent,
                        model,
                        guidance,
                        max_attempts,
                        trial: true,
                        ..GoalRequest::default()
                    })
                    .await?;
                let is_answered = episode.attempts.iter().any(|attempt| !attempt.model.is_empty())
                    || episode.about.timed_out;
                if !is_answered || episode.about.had_fallback {
                    let (model, why) = (
                        episode.about.strategy.model.as_deref().unwrap_or("the model"),
                        &episode.about.reason,
                    );
                    eprintln!(
                        "caesar: {model} could not be tried: {}",
                        if is_answered { "a fallback stood in".into() } else { caesar_net::excerpt(why) }
                    );
                    return Ok(episode.about.strategy);
                }
                strategy = episode.about.strategy;
            }
            anyhow::Ok(strategy)
        };
        let best = league
            .and_then(|league| archive.best.get(&league.fingerprint))
            .or(standings().next().map(|one| &one.strategy));
        let base = try_out(best.cloned().unwrap_or_default()).await?;
        let agents = Settings::load()?
            .agents()?
            .agents
            .into_iter()
            .filter(|agent| !agent.protected)
            .skip(usize::from(base.agent.is_none()));
        let options = Options {
            models: self.model.clone(),
            guidance: self.guidance.clone(),
            agents: agents.map(|agent| agent.name.clone()).collect(),
        };
        for strategy in
            mutations(&base, &options).into_iter().filter(|one| lacking(one) > 0).take(self.mutations)
        {
            try_out(strategy).await?;
        }
        Ok(())
    }
}

fn print(league: &League, min_episodes: u32) {
    say!("{}", league.fingerprint);
    let row = |Standing { strategy, episodes, success, tokens, seconds, .. }: &Standing| {
        [
            if league.best.as_ref() == Some(strategy) { "*" } else { "" }.to_owned(),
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
    output::table(heading, league.standings.iter().map(row));
    match (&league.best, league.promoted) {
        (_, true) => say!("* is promoted. `caesar run --seed-archive` begins with it."),
        (Some(_), false) => say!("* stays the best: nothing has proved better on {min_episodes} episodes."),
        (None, false) => {
            say!("Nothing is promoted: a strategy needs {min_episodes} episodes, and a success.")
        }
    }
    if league.is_flat {
        say!(
            "Warning: fitness is flat. Every episode scored the same, so only cost tells the strategies apart."
        );
    }
    say!("");
}
