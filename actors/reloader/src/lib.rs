//! `reloader`: reads the configuration files again, when asked and when they change. A broken file changes
//! nothing. Every reload is a message to one actor, so two cannot race.

mod files;
mod report;
mod watch;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use caesar_config::Settings;
use caesar_supervisors::{Actor, Address, CallError, Child, Context, Fault, Reply};
use parking_lot::Mutex;

pub use self::files::Subsystems;
use self::report::DOTENV_CHANGED_NOTE;
pub use self::report::{FileKind, NO_POLICY_NOTE, RejectedFile, ReloadReport};
use self::watch::{FileVersion, FileVersions};

const RELOAD_DEADLINE: Duration = Duration::from_secs(60);

enum ReloadRequest {
    Everything(Reply<ReloadReport>),
    Automations(Reply<()>),
    ChangedFiles,
}

#[derive(Clone)]
pub struct Reloader(Arc<ReloaderState>);

struct ReloaderState {
    address: Address<ReloadRequest>,
    /// The version of each file when it was last read.
    loaded_versions: Mutex<FileVersions>,
    /// The files and folders that the automations were last read from.
    automation_paths: Mutex<BTreeSet<PathBuf>>,
    dotenv_at_start: Option<FileVersion>,
    report: Mutex<ReloadReport>,
    /// When each file was last read with no problem.
    accepted_at: Mutex<HashMap<FileKind, SystemTime>>,
}

impl ReloaderState {
    fn current_versions(&self, settings: &Settings) -> FileVersions {
        FileVersions::read(settings, &self.automation_paths.lock())
    }

    fn record_problems(&self, kind: FileKind, problems: Vec<String>) {
        if problems.is_empty() {
            self.accepted_at.lock().insert(kind, SystemTime::now());
        }
        *self.report.lock().problems_mut(kind) = problems;
    }

    fn reload_automations(&self, subsystems: &Subsystems) {
        let (problems, paths) = subsystems.reload_automations();
        *self.automation_paths.lock() = paths;
        self.record_problems(FileKind::Automations, problems);
    }
}

impl Reloader {
    /// Call it before the files are first read, so that an edit during the start is noticed.
    pub fn new(settings: &Settings) -> Self {
        let automation_paths = settings
            .automations_path
            .iter()
            .cloned()
            .chain([settings.managed_automations_folder()])
            .collect();
        Self(Arc::new(ReloaderState {
            address: Address::new("reloader", 16),
            loaded_versions: Mutex::new(FileVersions::read(settings, &automation_paths)),
            automation_paths: Mutex::new(automation_paths),
            dotenv_at_start: FileVersion::of(Path::new(".env")),
            report: Mutex::default(),
            // CAESAR does not start unless these two are valid.
            accepted_at: Mutex::new(
                [FileKind::Policy, FileKind::Agents].map(|kind| (kind, SystemTime::now())).into(),
            ),
        }))
    }

    /// Also loads the triggers and the automations for the first time.
    pub fn child(&self, subsystems: Subsystems) -> Child {
        self.0.record_problems(FileKind::Triggers, subsystems.reload_triggers());
        self.0.reload_automations(&subsystems);
        let actor = ReloadActor { state: self.0.clone(), subsystems };
        Child::actor::<ReloadActor>(&self.0.address, actor).message_deadline(RELOAD_DEADLINE)
    }

    /// Reloads every file and plugin, and retries the parked actors.
    pub async fn reload(&self) -> Result<ReloadReport, CallError> {
        self.0.address.call(ReloadRequest::Everything, RELOAD_DEADLINE).await
    }

    /// Reloads only the automations.
    pub async fn reload_automations(&self) -> Result<(), CallError> {
        self.0.address.call(ReloadRequest::Automations, RELOAD_DEADLINE).await
    }

    /// What was wrong with the policy, the agents, the triggers and the automations when each was last read.
    pub fn report(&self) -> ReloadReport {
        self.0.report.lock().clone()
    }

    pub fn rejected_files(&self) -> Vec<RejectedFile> {
        let (mut report, accepted_at) = (self.report(), self.0.accepted_at.lock());
        let files = FileKind::ALL.map(|kind| RejectedFile {
            kind,
            problems: std::mem::take(report.problems_mut(kind)),
            accepted_at: accepted_at.get(&kind).copied(),
        });
        files.into_iter().filter(|file| !file.problems.is_empty()).collect()
    }
}

#[derive(Clone)]
struct ReloadActor {
    state: Arc<ReloaderState>,
    subsystems: Subsystems,
}

impl Actor for ReloadActor {
    type Args = Self;
    type Message = ReloadRequest;

    async fn start(actor: Self, context: &mut Context<Self>) -> Result<Self, Fault> {
        let (state, settings) = (actor.state.clone(), actor.subsystems.settings.clone());
        context.spawn(async move {
            loop {
                if watch::poll_for_change(
                    || state.current_versions(&settings),
                    || *state.loaded_versions.lock(),
                )
                .await
                {
                    // If the mailbox is full, the next poll asks again.
                    let _ = state.address.try_send(ReloadRequest::ChangedFiles);
                }
            }
        });
        Ok(actor)
    }

    async fn handle(&mut self, request: ReloadRequest, _: &mut Context<Self>) -> Result<(), Fault> {
        match request {
            ReloadRequest::Everything(reply) => {
                self.mark_versions_loaded();
                let _ = reply.send(self.reload_everything().await);
            }
            ReloadRequest::Automations(reply) => {
                let version = self.state.current_versions(&self.subsystems.settings).automations_hash;
                self.state.loaded_versions.lock().automations_hash = version;
                self.state.reload_automations(&self.subsystems);
                let _ = reply.send(());
            }
            ReloadRequest::ChangedFiles => self.reload_changed_files().await,
        }
        Ok(())
    }
}

impl ReloadActor {
    /// Takes the files' current versions as the loaded ones. Gives the previous versions, and then the current.
    fn mark_versions_loaded(&self) -> (FileVersions, FileVersions) {
        let current = self.state.current_versions(&self.subsystems.settings);
        (std::mem::replace(&mut *self.state.loaded_versions.lock(), current), current)
    }

    async fn reload_changed_files(&self) {
        let (previous, current) = self.mark_versions_loaded();
        // The agents decide which plugins are loaded and which triggers are valid.
        if current.agents != previous.agents {
            self.reload_everything().await;
            return;
        }
        if current.policy != previous.policy {
            self.state.record_problems(FileKind::Policy, self.subsystems.reload_policy());
        }
        if current.triggers != previous.triggers {
            self.state.record_problems(FileKind::Triggers, self.subsystems.reload_triggers());
        }
        // An automation may not have a trigger's id.
        if (current.automations_hash, current.triggers) != (previous.automations_hash, previous.triggers) {
            self.state.reload_automations(&self.subsystems);
        }
    }

    async fn reload_everything(&self) -> ReloadReport {
        self.state.record_problems(FileKind::Policy, self.subsystems.reload_policy());
        let (agent_problems, plugins) = self.subsystems.reload_agents_and_plugins().await;
        self.state.record_problems(FileKind::Agents, agent_problems);
        self.state.record_problems(FileKind::Triggers, self.subsystems.reload_triggers());
        self.state.reload_automations(&self.subsystems);
        self.subsystems.root.restart_parked();
        let mut report = self.state.report.lock().clone();

        report.plugins = plugins;
        if self.subsystems.settings.policy_path.is_none() {
            report.notes.push(NO_POLICY_NOTE.into());
        }
        if self.state.dotenv_at_start != FileVersion::of(Path::new(".env")) {
            report.notes.push(DOTENV_CHANGED_NOTE.into());
        }
        report
    }
}
