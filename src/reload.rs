//! `reloader`: puts edited files in force, when asked and when they change. A broken file changes nothing.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::ensure;
use caesar_config::Settings;
use caesar_config::agents::Agents;
use caesar_store::Entry;
use caesar_supervisors::{Actor, Address, CallError, Child, Context, Fault, Reply};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::sleep;

use crate::praetor::Praetor;

/// Polling works on every kind of mount, and follows editors that replace a file rather than write to it.
const POLL: Duration = Duration::from_secs(1);
/// A file must stand still this long, so that it is not read half saved.
const SETTLE: Duration = Duration::from_millis(200);
const DEADLINE: Duration = Duration::from_secs(60);

pub(crate) const NO_POLICY: &str = "there is no policy, so nothing is allowed; `caesar init` writes one, and CAESAR_POLICY__RULES_PATH names it";
const STALE_SETTINGS: &str = ".env has changed since the start; any setting but a plugin's needs a restart";

/// What is wrong with each file. An empty list means that all of it is in force.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Report {
    pub(crate) policy: Vec<String>,
    pub(crate) agents: Vec<String>,
    pub(crate) triggers: Vec<String>,
    pub(crate) plugins: Vec<String>,
    /// Not faults, but what the owner might wrongly take to have been reloaded.
    #[serde(default)]
    pub(crate) notes: Vec<String>,
}

impl Report {
    pub(crate) fn problems(&self) -> impl Iterator<Item = &str> {
        [&self.policy, &self.agents, &self.triggers, &self.plugins].into_iter().flatten().map(String::as_str)
    }
}

type Stamp = Option<(u64, u64, SystemTime)>;

pub(crate) struct Reloads {
    address: Address<Reply<Report>>,
    /// The policy, the agents and the triggers.
    paths: [Option<PathBuf>; 3],
    read_as: Mutex<[Stamp; 3]>,
    dotenv: Stamp,
    report: Mutex<Report>,
}

impl Reloads {
    /// To be made before the files are first read, so that no edit falls in between.
    pub(crate) fn new(settings: &Settings) -> Self {
        let paths =
            [settings.policy_path.clone(), settings.agents_path.clone(), settings.triggers_path.clone()];
        Self {
            address: Address::new("reloader", 16),
            read_as: Mutex::new(stamps(&paths)),
            paths,
            dotenv: stamp(Path::new(".env")),
            report: Mutex::default(),
        }
    }

    pub(crate) fn actor(&self, praetor: Arc<Praetor>) -> Child {
        Child::actor::<Reloader>(&self.address, praetor).message_deadline(DEADLINE)
    }

    pub(crate) async fn request(&self) -> Result<Report, CallError> {
        self.address.call(|reply| reply, DEADLINE).await
    }

    pub(crate) fn report(&self) -> Report {
        self.report.lock().clone()
    }

    pub(crate) fn is_clean(&self) -> bool {
        let report = self.report.lock();
        report.problems().next().is_none()
    }
}

struct Reloader(Arc<Praetor>);

impl Actor for Reloader {
    type Args = Arc<Praetor>;
    type Message = Reply<Report>;

    async fn start(praetor: Arc<Praetor>, context: &mut Context<Self>) -> Result<Self, Fault> {
        context.spawn(watch(praetor.clone()));
        Ok(Self(praetor))
    }

    async fn handle(&mut self, reply: Reply<Report>, _: &mut Context<Self>) -> Result<(), Fault> {
        let Self(praetor) = self;
        *praetor.reloads.read_as.lock() = stamps(&praetor.reloads.paths);
        policy(praetor);
        // Plugins first, so that no agent is in force before its guard.
        let loaded = crate::agents::load(&praetor.settings);
        let roots = loaded.as_ref().map_or_else(
            |_| praetor.brain.agents().import_roots.clone(),
            |(new, _)| new.import_roots.clone(),
        );
        let plugins = plugins(praetor, &roots).await;
        agents(
            praetor,
            loaded.and_then(|loaded| {
                ensure!(
                    plugins.is_ok() || roots == praetor.brain.agents().import_roots,
                    "its plugins could not be loaded"
                );
                Ok(loaded)
            }),
        );
        triggers(praetor);
        let plugins = plugins.unwrap_or_else(|error| vec![error.to_string()]);
        praetor.root.restart_parked();
        let is_stale = praetor.reloads.dotenv != stamp(Path::new(".env"));
        let notes = [(praetor.settings.policy_path.is_none(), NO_POLICY), (is_stale, STALE_SETTINGS)];
        let notes = notes.into_iter().filter(|&(holds, _)| holds).map(|(_, note)| note.into()).collect();
        let _ = reply.send(Report { plugins, notes, ..praetor.reloads.report() });
        Ok(())
    }
}

async fn watch(praetor: Arc<Praetor>) -> Result<(), Fault> {
    let reloads = &praetor.reloads;
    while reloads.paths.iter().any(Option::is_some) {
        sleep(POLL).await;
        let now = stamps(&reloads.paths);
        if now == *reloads.read_as.lock() {
            continue;
        }
        sleep(SETTLE).await;
        if now == stamps(&reloads.paths) {
            let before = std::mem::replace(&mut *reloads.read_as.lock(), now);
            match [0, 1, 2].map(|file| before[file] != now[file]) {
                // Agents bear on plugins and on triggers.
                [_, true, _] => _ = reloads.request().await,
                [is_policy, _, is_triggers] => {
                    is_policy.then(|| policy(&praetor));
                    is_triggers.then(|| triggers(&praetor));
                }
            }
        }
    }
    Ok(())
}

fn stamps(paths: &[Option<PathBuf>; 3]) -> [Stamp; 3] {
    paths.each_ref().map(|path| stamp(path.as_ref()?))
}

fn stamp(path: &Path) -> Stamp {
    let file = path.metadata().ok()?;
    Some((file.ino(), file.len(), file.modified().ok()?))
}

/// A new plugin usually comes with new settings, so theirs are read afresh.
async fn plugins(praetor: &Praetor, import_roots: &[PathBuf]) -> anyhow::Result<Vec<String>> {
    let settings = Settings::load()?.legion.plugins.with_roots(import_roots);
    Ok(praetor.legion.reload_plugins(settings).await?)
}

fn policy(praetor: &Praetor) {
    let problem = match praetor.settings.policy() {
        Ok(policy) if policy == *praetor.gate.policy() => None,
        Ok(policy) => {
            policy.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
            let row = json!({"service_rules": policy.services.len(), "tool_rules": policy.tools.len()});
            praetor.gate.replace_policy(policy);
            praetor.store.note(Entry::new("policy.reloaded", row));
            None
        }
        Err(error) => {
            tracing::error!(%error, "the old policy stays in force");
            praetor.store.note(Entry::new("policy.rejected", json!({"error": error.to_string()})));
            Some(error.to_string())
        }
    };
    praetor.reloads.report.lock().policy = problem.into_iter().collect();
}

fn agents(praetor: &Praetor, loaded: anyhow::Result<(Agents, Vec<String>)>) {
    let problem = match loaded {
        Ok((agents, _)) if agents == *praetor.brain.agents() => None,
        Ok((agents, warnings)) => {
            warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            praetor.store.note(Entry::new("agents.reloaded", json!({"agents": agents.agents.len()})));
            praetor.brain.replace_agents(agents);
            None
        }
        Err(error) => {
            tracing::error!(%error, "the old agents stay in force");
            praetor.store.note(Entry::new("agents.rejected", json!({"error": error.to_string()})));
            Some(error.to_string())
        }
    };
    praetor.reloads.report.lock().agents = problem.into_iter().collect();
}

pub(crate) fn triggers(praetor: &Praetor) {
    let file = praetor.settings.triggers(&praetor.brain.agents());
    praetor.reloads.report.lock().triggers = match &file {
        Ok(file) => file.rejected.iter().map(|rejection| rejection.error.to_string()).collect(),
        Err(error) => vec![error.to_string()],
    };
    praetor.triggers.load(file);
}
