//! Automations that set each other off are stopped, and busy ones are not.

use caesar_automation::{AutomationState, Input, SwitchedBy};
use caesar_types::Event;

use crate::simulation::Simulation;

/// Two automations that undo each other, after a delay.
fn opponents(delay: u32, options: &str) -> String {
    let undo = |seen, service| {
        format!(
            "{{id: '{service}', caesar: {options}, mode: queued, triggers: {{trigger: state, entity_id: \
             light.hall, to: '{seen}'}}, \
          actions: [delay: {delay}, {{action: light.turn_{service}, target: {{entity_id: light.hall}}}}]}}"
        )
    };
    format!("[{}, {}]", undo("on", "off"), undo("off", "on"))
}

fn quarantined(home: &Simulation) -> usize {
    home.engine.automations().iter().filter(|summary| summary.state == AutomationState::Quarantined).count()
}

#[test]
fn a_fast_loop_and_a_slow_one_are_stopped_and_their_chain_is_named() {
    for delay in [0, 300] {
        let mut home = Simulation::new(&opponents(delay, "{}"), &[("light.hall", "off")]);
        home.set("light.hall", "on");
        home.pass(86_400);
        let Some(Event::TriggerQuarantined(row)) =
            home.rows.iter().find(|row| matches!(row, Event::TriggerQuarantined(_)))
        else {
            panic!("no row")
        };
        assert_eq!(row.cycle, ["off".into(), "on".into(), "off".into()]);
        assert!(home.calls.len() <= 26 && quarantined(&home) == 2, "{} calls", home.calls.len());
    }
}

#[test]
fn a_quarantine_outlasts_a_restart_and_is_lifted_by_the_owner_or_an_edit() {
    let mut home = Simulation::new(&opponents(0, "{}"), &[("light.hall", "off")]);
    home.set("light.hall", "on");
    home.kill();
    home.start();
    assert_eq!(quarantined(&home), 2);
    home.engine.switch(&"on".into(), true, SwitchedBy::Owner, true).unwrap();
    home.send(Input::Tick);
    assert_eq!(quarantined(&home), 1);
    home.edit(&opponents(1, "{}"));
    assert_eq!(quarantined(&home), 0);
}

#[test]
fn a_cycle_that_is_meant_goes_on() {
    for (delay, options) in [(1800, "{}"), (60, "{allow_loop: true}")] {
        let mut home = Simulation::new(&opponents(delay, options), &[("light.hall", "off")]);
        home.set("light.hall", "on");
        home.pass(100 * i64::from(delay));
        assert_eq!((home.calls.len(), quarantined(&home)), (100, 0));
    }
}

#[test]
fn a_busy_automation_is_no_loop() {
    let yaml = "{triggers: {trigger: state, entity_id: light.hall, to: 'on'}, actions: {action: \
        light.turn_off, target: {entity_id: light.hall}}}";
    let mut home = Simulation::new(yaml, &[("light.hall", "off")]);
    (0..1000).for_each(|_| home.set("light.hall", "on"));
    assert_eq!((home.calls.len(), quarantined(&home)), (1000, 0));
}
