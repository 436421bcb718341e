//! An engine with all that the runner gives it: a clock, a house, a disk, and answers to its calls.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::sync::Arc;

use caesar_automation::*;
use caesar_config::triggers::TriggerFile;
use caesar_types::event::SuppressionReason;
use caesar_types::{ChangeContext, EntityState, Event, RunId};
use chrono::{DateTime, TimeDelta, Utc};
use chrono_tz::Tz;
use serde_json::{Value, json};

pub(crate) struct Amsterdam;

impl Registries for Amsterdam {
    fn time_zone(&self) -> Tz {
        Tz::Europe__Amsterdam
    }

    fn location(&self) -> Option<Location> {
        Some(Location { latitude: 52.37, longitude: 4.89, elevation: 0.0 })
    }
}

#[derive(Default)]
struct Disk {
    /// Each with the numbers of its calls that have an intent row.
    runs: BTreeMap<RunId, (SavedRun, Vec<u32>)>,
    memos: Memos,
}

/// The engine's process has been killed.
struct Crash;

pub(crate) struct Simulation {
    pub(crate) engine: Engine,
    pub(crate) now: DateTime<Utc>,
    /// A file of automations or, if it begins with `version`, a `triggers.yaml`.
    yaml: String,
    states: BTreeMap<String, Arc<EntityState>>,
    disk: Disk,
    is_running: bool,
    inputs: VecDeque<Input>,
    /// The process is killed at the point that finds this at zero, and starts again at once.
    pub(crate) points_until_crash: Option<usize>,
    /// When each call reached the house, and its input.
    pub(crate) calls: Vec<(DateTime<Utc>, Value)>,
    pub(crate) rows: Vec<Event>,
    pub(crate) finished: Vec<FinishedRun>,
    pub(crate) dropped: Vec<SuppressionReason>,
    pub(crate) questions: Vec<DelegatedRequest>,
    pub(crate) commits: usize,
}

pub(crate) fn parse(yaml: &str) -> AutomationFiles {
    AutomationFiles::parse(Path::new("automations.yaml"), yaml)
}

impl Simulation {
    pub(crate) fn new(yaml: &str, states: &[(&str, &str)]) -> Self {
        Self::starting_at("2026-06-01T12:00:00+02:00", yaml, states)
    }

    pub(crate) fn starting_at(time: &str, yaml: &str, states: &[(&str, &str)]) -> Self {
        let now = time.parse().unwrap();
        let mut simulation = Self {
            engine: Engine::new(LinkState::NotYetConnected, now, Memos::new()),
            now,
            yaml: yaml.into(),
            states: BTreeMap::new(),
            disk: Disk::default(),
            is_running: false,
            inputs: VecDeque::new(),
            points_until_crash: None,
            calls: Vec::new(),
            rows: Vec::new(),
            finished: Vec::new(),
            dropped: Vec::new(),
            questions: Vec::new(),
            commits: 0,
        };
        states.iter().for_each(|(entity_id, state)| simulation.set(entity_id, state));
        simulation.start();
        simulation
    }

    pub(crate) fn kill(&mut self) {
        self.is_running = false;
        self.inputs.clear();
    }

    /// Writes what a clean stop would.
    pub(crate) fn save_all(&mut self) {
        let unsaved = self.engine.take_pending_writes(true);
        self.commit(unsaved);
    }

    pub(crate) fn start(&mut self) {
        self.engine = Engine::new(LinkState::NotYetConnected, self.now, self.disk.memos.clone());
        self.is_running = true;
        self.load();
        self.engine.recover(self.disk.runs.values().cloned());
        self.connect();
    }

    pub(crate) fn edit(&mut self, yaml: &str) {
        self.yaml = yaml.into();
        self.load();
        self.send(Input::Tick);
    }

    fn load(&mut self) {
        if self.yaml.starts_with("version") {
            let file = TriggerFile::parse(Path::new("triggers.yaml"), &self.yaml).unwrap();
            return self.engine.load(
                file.triggers.iter().map(|trigger| Definition::from_trigger_entry(trigger).into()).collect(),
                |_| false,
            );
        }
        let files = parse(&self.yaml);
        assert_eq!(files.errors().map(ToString::to_string).collect::<Vec<_>>(), [""; 0]);
        self.engine.load(files.definitions().cloned().collect(), |_| false);
    }

    pub(crate) fn connect(&mut self) {
        self.send(Input::Connected {
            states: self.states.values().cloned().collect(),
            registries: Arc::new(Amsterdam),
        });
    }

    pub(crate) fn set(&mut self, entity_id: &str, state: &str) {
        self.put(EntityState { entity_id: entity_id.into(), state: state.into(), ..EntityState::default() });
    }

    pub(crate) fn put(&mut self, state: EntityState) {
        let state = self.stamp(state);
        self.send(Input::StateChanged(state));
    }

    /// Gives a state its times, and puts it in the house.
    fn stamp(&mut self, mut state: EntityState) -> Arc<EntityState> {
        state.last_updated = self.now.to_rfc3339();
        state.last_changed = match self.states.get(state.entity_id.as_str()) {
            Some(old) if old.state == state.state => old.last_changed.clone(),
            _ => state.last_updated.clone(),
        };
        let state = Arc::new(state);
        self.states.insert(state.entity_id.to_string(), state.clone());
        state
    }

    pub(crate) fn pass(&mut self, seconds: i64) {
        let end = self.now + TimeDelta::seconds(seconds);
        while let Some(time) = [self.engine.next_wake(), self.engine.next_save()].into_iter().flatten().min()
            && self.is_running
            && time <= end
        {
            self.now = self.now.max(time);
            self.send(Input::Tick);
        }
        self.now = end;
    }

    /// Gives the engine an input, and then all that follows from it.
    pub(crate) fn send(&mut self, input: Input) {
        self.inputs.push_back(input);
        while let Some(input) = self.inputs.pop_front().filter(|_| self.is_running) {
            self.engine.handle(self.now, input);
            if let Err(Crash) = self.carry_out_effects() {
                self.kill();
                self.start();
            }
        }
    }

    fn crash_point(&mut self) -> Result<(), Crash> {
        let crashes = self.points_until_crash == Some(0);
        self.points_until_crash = self.points_until_crash.and_then(|points| points.checked_sub(1));
        if crashes { Err(Crash) } else { Ok(()) }
    }

    fn carry_out_effects(&mut self) -> Result<(), Crash> {
        self.crash_point()?;
        let (effects, unsaved) = (self.engine.take_effects(), self.engine.take_pending_writes(false));
        self.commit(unsaved);
        let mut calls = Vec::new();
        for effect in effects {
            match effect {
                Effect::Call(request) => calls.push(request),
                Effect::Audit(row) => self.rows.push(row),
                Effect::RunFinished(run) => self.finished.push(run),
                Effect::FiringDropped { reason, .. } => self.dropped.push(reason),
                Effect::Delegate(_, question) => self.questions.push(question),
                other => panic!("{other:?}"),
            }
        }
        for request in calls {
            self.crash_point()?;
            self.perform(request);
            self.crash_point()?;
        }
        Ok(())
    }

    fn commit(&mut self, unsaved: PendingWrites) {
        self.commits += usize::from(!unsaved.is_empty());
        for run in unsaved.runs {
            let (_, sent) = self.disk.runs.remove(&run.id).unzip();
            let sent = sent
                .into_iter()
                .flatten()
                .filter(|number| number >= run.tracked_call_numbers.start())
                .collect();
            self.disk.runs.insert(run.id.clone(), (run, sent));
        }
        unsaved.removed_runs.iter().for_each(|id| _ = self.disk.runs.remove(id));
        for (key, value) in unsaved.memos {
            match value {
                Some(value) => self.disk.memos.insert(key, value),
                None => self.disk.memos.remove(&key),
            };
        }
    }

    /// `turn_on` and `turn_off` change their target, and `fail` fails. Any other call only succeeds.
    fn perform(&mut self, CallRequest { id, call, .. }: CallRequest) {
        let Some((saved, sent)) = self.disk.runs.get_mut(&id.run) else { return };
        assert!(
            saved.tracked_call_numbers.contains(&id.number),
            "a call came before the state that leads to it"
        );
        sent.push(id.number);
        let (Call::Service(input) | Call::Tool { input, .. } | Call::JobAction { event: input, .. }) = call
        else {
            panic!("{call:?}")
        };
        let context = ChangeContext { id: format!("call-{}", self.calls.len()), ..ChangeContext::default() };
        self.inputs.push_back(Input::CallSent(id.run.clone()));
        if let Some(state) = input["service"].as_str().and_then(|service| service.strip_prefix("turn_")) {
            let entity_id = input["target"]["entity_id"].as_str().unwrap().into();
            let state = self.stamp(EntityState {
                entity_id,
                state: state.into(),
                context: context.clone(),
                ..EntityState::default()
            });
            self.inputs.push_back(Input::StateChanged(state));
        }
        let outcome = if input["service"] == "fail" {
            CallOutcome::Failed("it failed".into())
        } else {
            CallOutcome::Done(json!({}))
        };
        self.inputs.extend([
            Input::CallNoLongerInFlight(id.run.clone(), Some(context.id)),
            Input::CallUpdate(id, outcome.into()),
        ]);
        self.calls.push((self.now, input));
    }

    /// The `value` in each call's data.
    pub(crate) fn values(&self) -> Value {
        self.calls.iter().map(|(_, input)| input["data"]["value"].clone()).collect()
    }

    /// When each call was made, on the house's clock.
    pub(crate) fn times(&self, format: &str) -> Vec<String> {
        self.calls
            .iter()
            .map(|(time, _)| time.with_timezone(&Amsterdam.time_zone()).format(format).to_string())
            .collect()
    }

    pub(crate) fn warnings(&self) -> Vec<&str> {
        self.rows
            .iter()
            .filter_map(|row| if let Event::RunWarning(row) = row { Some(&*row.warning) } else { None })
            .collect()
    }
}

/// An automation with these triggers, whose one step is a call.
pub(crate) fn on(triggers: &str) -> String {
    format!("{{id: it, triggers: [{triggers}], actions: {{action: test.note}}}}")
}

/// An automation that `sensor.go` sets off, with these further keys.
pub(crate) fn on_go(keys: &str) -> String {
    format!("{{id: it, triggers: {{trigger: state, entity_id: sensor.go}}, {keys}}}")
}

/// A step that shows up in [`Simulation::values`].
pub(crate) fn note(value: &str) -> String {
    format!("{{action: test.note, data: {{value: {}}}}}", json!(value))
}
