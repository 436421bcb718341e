//! Triggers on entities: `for`, and what changes while CAESAR is not looking.

use caesar_automation::Input;
use caesar_types::{EntityState, Event};

use crate::simulation::{Simulation, on};

const DOOR: &str = "binary_sensor.door";

/// The same rule as each of the three kinds of trigger that take `for`.
const OPEN_FOR_A_MINUTE: [&str; 3] = [
    "{trigger: state, entity_id: binary_sensor.door, to: '1', for: 60}",
    "{trigger: numeric_state, entity_id: binary_sensor.door, above: 0, for: {minutes: 1}}",
    "{trigger: template, value_template: \"{{ is_state('binary_sensor.door', '1') }}\", for: '00:01'}",
];

#[test]
fn a_for_begins_again_when_the_state_is_left() {
    for trigger in OPEN_FOR_A_MINUTE {
        let mut home = Simulation::new(&on(trigger), &[(DOOR, "0")]);
        for (state, seconds) in [("1", 59), ("0", 1), ("1", 600)] {
            home.set(DOOR, state);
            home.pass(seconds);
        }
        assert_eq!(home.times("%T"), ["12:02:00"], "{trigger}");
    }
}

#[test]
fn a_for_keeps_its_deadline_through_a_crash_unless_the_state_was_left() {
    for trigger in OPEN_FOR_A_MINUTE {
        for (state_meanwhile, expected) in [("1", &["12:01:00"][..]), ("0", &[])] {
            let mut home = Simulation::new(&on(trigger), &[(DOOR, "0")]);
            home.set(DOOR, "1");
            home.pass(20);
            home.kill();
            home.set(DOOR, state_meanwhile);
            home.pass(20);
            home.start();
            home.pass(600);
            assert_eq!(home.times("%T"), expected, "{trigger}");
        }
    }
}

#[test]
fn an_attribute_that_appears_during_a_crash_fires_afterwards() {
    let trigger = "{trigger: state, entity_id: binary_sensor.door, attribute: alarm}";
    let mut home = Simulation::new(&on(trigger), &[(DOOR, "0")]);
    home.pass(1);
    home.kill();
    let mut door = EntityState { entity_id: DOOR.into(), state: "0".into(), ..EntityState::default() };
    door.attributes.insert("alarm".into(), true.into());
    home.put(door);
    home.start();
    assert_eq!(home.times("%T"), ["12:00:01"]);
}

#[test]
fn a_for_does_not_fire_on_a_state_that_may_be_stale() {
    let mut home = Simulation::new(&on(OPEN_FOR_A_MINUTE[0]), &[(DOOR, "0")]);
    home.set(DOOR, "1");
    home.send(Input::Disconnected);
    home.pass(90);
    assert!(home.calls.is_empty());
    home.connect();
    assert_eq!(home.times("%T"), ["12:01:30"]);
}

#[test]
fn a_change_while_stopped_fires_once_if_recent_and_is_otherwise_reported() {
    for (seconds_since, expected) in [(60, (1, 0)), (7200, (0, 1))] {
        let mut home = Simulation::new(
            &on("{trigger: state, entity_id: binary_sensor.door, to: 'on'}"),
            &[(DOOR, "off"), ("sun.sun", "up")],
        );
        home.pass(1);
        home.kill();
        home.set(DOOR, "on");
        home.pass(seconds_since);
        for _ in 0..2 {
            home.start();
            home.kill();
        }
        let missed = home.rows.iter().filter(|row| matches!(row, Event::RunMissed(_))).count();
        assert_eq!((home.calls.len(), missed), expected);
    }
}

#[test]
fn what_is_already_so_when_an_automation_is_added_does_not_fire_it() {
    for trigger in OPEN_FOR_A_MINUTE {
        let mut home = Simulation::new(&on(trigger), &[(DOOR, "1")]);
        home.pass(600);
        assert!(home.calls.is_empty(), "{trigger}");
    }
}

#[test]
fn an_edit_elsewhere_leaves_a_for_running() {
    let door = on(OPEN_FOR_A_MINUTE[0]);
    let mut home = Simulation::new(&door, &[(DOOR, "0")]);
    home.set(DOOR, "1");
    home.pass(30);
    home.edit(&format!("[{{id: new, triggers: [], actions: []}}, {door}]"));
    home.pass(60);
    assert_eq!(home.times("%T"), ["12:01:00"]);
}

#[test]
fn a_sensor_that_changes_each_second_and_fires_nothing_is_seldom_written() {
    for trigger in [
        "{trigger: numeric_state, entity_id: sensor.power, above: 5000}",
        "{trigger: state, entity_id: sensor.power, to: unavailable}",
        "{trigger: state, entity_id: sensor.power, for: 600}",
        "{trigger: template, value_template: \"{{ states('sensor.power') | int is odd }}\", for: 600}",
    ] {
        let mut home = Simulation::new(&on(trigger), &[("sensor.power", "0")]);
        for second in 1..=3600 {
            home.set("sensor.power", &second.to_string());
            home.pass(1);
        }
        assert!(home.calls.is_empty() && home.commits <= 24, "{trigger}: {} commits", home.commits);
    }
}

/// One state a second, with a restart before each. `!` marks those at which the trigger fires.
#[test]
fn an_entry_of_triggers_yaml_fires_only_on_a_real_change() {
    for (keys, states) in [
        ("to: on", "on off on! on unavailable on unknown off unavailable on!"),
        ("to: on", "unavailable on!"),
        ("", "a b! b unavailable b a!"),
        ("to: unavailable", "on unavailable! on"),
        ("from: on, to: [off, idle]", "on off! idle on idle!"),
        ("to: 21", "20 21.0! 22"),
        ("above: 25", "26 27 25 25.5! 26 unknown 27 20 30!"),
        ("above: 0, below: 5", "9 3! 4 -1 2!"),
        ("to: on, for_seconds: 2", "off on on off on on on! on"),
        ("to: on, for_seconds: 2", "off on unavailable unavailable on on on! on"),
        ("to: on, for_seconds: 2", "off on unavailable unavailable off on on"),
        ("above: 25, for_seconds: 2", "20 26 27 28! 29"),
        ("from: home, for_seconds: 2", "home away work work! home away home home"),
    ] {
        let file =
            format!("version: 1\ntriggers: [{{id: a, actions: [tool: notify], entity_id: a.b, {keys}}}]");
        let mut home = Simulation::new(&file, &[]);
        for state in states.split(' ') {
            let calls_before = home.calls.len();
            home.kill();
            home.pass(1);
            home.set("a.b", state.trim_end_matches('!'));
            home.start();
            home.save_all();
            assert_eq!(home.calls.len() > calls_before, state.ends_with('!'), "{keys}: {state} in {states}");
        }
    }
}
