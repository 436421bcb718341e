//! Runs carry on after a crash.

use caesar_automation::Input;
use caesar_types::event::RunEnding;
use serde_json::json;

use crate::simulation::{Simulation, note, on_go};

/// Writes random steps. Each call has a value of its own, so that a repeat or a loss shows.
struct Generator {
    random: fastrand::Rng,
    calls: usize,
}

impl Generator {
    fn steps(&mut self, depth: u8) -> String {
        let steps: Vec<_> = (0..self.random.u8(1..4)).map(|_| self.step(depth)).collect();
        format!("[{}]", steps.join(", "))
    }

    fn step(&mut self, depth: u8) -> String {
        let seconds = self.random.u8(1..90);
        match self.random.u8(0..if depth == 0 { 6 } else { 12 }) {
            0..=2 => {
                self.calls += 1;
                note(&format!(
                    "call {} {{{{ trigger.to_state.state }}}} {{{{ repeat.index if repeat is defined }}}}",
                    self.calls
                ))
            }
            3 => format!("{{delay: {seconds}}}"),
            4 => {
                format!("{{wait_template: \"{{{{ is_state('sensor.go', 'never') }}}}\", timeout: {seconds}}}")
            }
            5 => format!("{{wait_for_trigger: {{trigger: time_pattern, seconds: /20}}, timeout: {seconds}}}"),
            6 => format!("{{repeat: {{count: 2, sequence: {}}}}}", self.steps(depth - 1)),
            7 => format!(
                "{{repeat: {{until: '{{{{ repeat.index > 1 }}}}', sequence: {}}}}}",
                self.steps(depth - 1)
            ),
            8 => format!("{{repeat: {{for_each: [a, b], sequence: {}}}}}", self.steps(depth - 1)),
            9 => format!(
                "{{parallel: [{{sequence: {}}}, {{sequence: {}}}]}}",
                self.steps(depth - 1),
                self.steps(depth - 1)
            ),
            10 => format!(
                "{{if: '{{{{ {seconds} is odd }}}}', then: {}, else: {}}}",
                self.steps(depth - 1),
                self.steps(depth - 1)
            ),
            _ => format!(
                "{{choose: {{conditions: '{{{{ {seconds} is odd }}}}', sequence: {}}}, default: {}}}",
                self.steps(depth - 1),
                self.steps(depth - 1)
            ),
        }
    }
}

#[test]
fn a_crash_at_any_point_loses_no_call_repeats_none_and_delays_none() {
    let mut crashes = 0;
    for seed in 0..25 {
        let steps = Generator { random: fastrand::Rng::with_seed(seed), calls: 0 }.steps(2);
        let run = |crash_point| {
            let mut home = Simulation::new(
                &on_go(&format!("actions: {steps}")),
                &[("sensor.go", "0"), ("sun.sun", "up")],
            );
            home.pass(1);
            home.points_until_crash = crash_point;
            home.set("sensor.go", "1");
            home.pass(7200);
            let mut calls: Vec<_> =
                home.calls.iter().map(|(time, input)| (*time, input.to_string())).collect();
            calls.sort();
            let endings: Vec<_> = home.finished.iter().map(|run| run.ending).collect();
            ((calls, endings), home.points_until_crash.is_none())
        };
        let (undisturbed, _) = run(None);
        assert_eq!(undisturbed.1, [RunEnding::Completed]);
        for (point, (outcome, _)) in
            (0..).map(|point| (point, run(Some(point)))).take_while(|(_, (_, crashed))| *crashed)
        {
            assert_eq!(outcome, undisturbed, "seed {seed}, crash at point {point}: {steps}");
            crashes += 1;
        }
    }
    assert!(crashes > 500, "{crashes}");
}

#[test]
fn variables_keep_their_types_through_a_crash() {
    let variables = "variables: {list: '{{ [1, 2.0] }}', text: '007', old: '{{ trigger.from_state.state }}'}";
    let show = note(
        "{{ [list, text, old, trigger.to_state.last_changed.minute, trigger.to_state.domain, \
         wait.completed] }}",
    );
    let mut home = Simulation::new(
        &on_go(&format!("{variables}, actions: [{{wait_template: '{{{{ true }}}}'}}, delay: 60, {show}]")),
        &[("sensor.go", "a")],
    );
    home.set("sensor.go", "b");
    home.kill();
    home.start();
    home.pass(60);
    assert_eq!(home.values()[0], json!([[1, 2.0], "007", "a", 0, "sensor", true]));
}

#[test]
fn queued_runs_keep_their_order() {
    let yaml = on_go(&format!(
        "mode: queued, max: 3, actions: [delay: 10, {}]",
        note("{{ trigger.to_state.state }}")
    ));
    let mut home = Simulation::new(&yaml, &[]);
    for state in ["a", "b", "c", "d"] {
        home.set("sensor.go", state);
        home.pass(1);
    }
    home.kill();
    home.start();
    home.pass(60);
    assert_eq!(
        (home.values(), home.times("%S"), home.dropped.len()),
        (json!(["a", "b", "c"]), ["10", "20", "30"].map(String::from).into(), 1)
    );
}

#[test]
fn a_wait_sees_a_change_that_came_while_stopped() {
    for wait in [
        "wait_template: \"{{ is_state('lock.door', 'locked') }}\"",
        "wait_for_trigger: {trigger: state, entity_id: lock.door, to: locked}",
    ] {
        let yaml = on_go(&format!("actions: [{{{wait}, timeout: 600}}, {}]", note("{{ wait.completed }}")));
        let mut home = Simulation::new(&yaml, &[("lock.door", "unlocked"), ("sun.sun", "up")]);
        home.set("sensor.go", "1");
        home.kill();
        home.pass(5);
        home.set("lock.door", "locked");
        home.start();
        assert_eq!(home.values(), json!([true]), "{wait}");
    }
}

#[test]
fn a_step_waits_for_home_assistant() {
    let mut home = Simulation::new(&on_go("actions: [delay: 10, action: test.note]"), &[]);
    home.set("sensor.go", "1");
    home.send(Input::Disconnected);
    home.pass(45);
    home.connect();
    assert_eq!(home.times("%S"), ["45"]);
}

#[test]
fn a_step_that_is_hours_late_is_told_of_and_runs_unless_it_has_a_max_late() {
    for (options, calls, warnings, ending) in
        [("{}", 1, 1, RunEnding::Completed), ("{max_late: '00:30'}", 0, 0, RunEnding::Missed)]
    {
        let mut home = Simulation::new(
            &on_go(&format!("caesar: {options}, actions: [delay: 10, action: test.note]")),
            &[],
        );
        home.set("sensor.go", "1");
        home.kill();
        home.pass(7200);
        home.start();
        assert_eq!(
            (home.calls.len(), home.warnings().len(), home.finished[0].ending),
            (calls, warnings, ending)
        );
    }
}

#[test]
fn a_delay_that_ends_one_branch_makes_no_other_branch_late() {
    let actions = "[parallel: [delay: 1, sequence: [{wait_template: \"{{ is_state('sensor.go', '2') }}\"}, action: test.note]]]";
    let mut home = Simulation::new(&on_go(&format!("caesar: {{max_late: 0}}, actions: {actions}")), &[]);
    home.set("sensor.go", "1");
    home.pass(7200);
    home.set("sensor.go", "2");
    assert_eq!((home.calls.len(), home.finished[0].ending), (1, RunEnding::Completed));
}
