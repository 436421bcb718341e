//! Times of day, patterns, the sun, and clocks that change.

use crate::simulation::{Simulation, on};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

fn firings(start: &str, seconds: i64, trigger: &str, format: &str) -> Vec<String> {
    let mut home = Simulation::starting_at(start, &on(trigger), &[]);
    home.pass(seconds);
    home.times(format)
}

#[test]
fn a_time_fires_on_its_weekdays_by_the_houses_clock() {
    let trigger = "{trigger: time, at: ['07:30', '22:00:15'], weekday: [mon, sat]}";
    assert_eq!(
        firings("2026-06-01T12:00:00+02:00", 7 * DAY, trigger, "%a %T"),
        ["Mon 22:00:15", "Sat 07:30:00", "Sat 22:00:15", "Mon 07:30:00"]
    );
}

#[test]
fn a_pattern_fills_its_smaller_units_with_zero_and_its_larger_with_any() {
    for (fields, seconds, expected) in [
        ("minutes: /20", HOUR, &["12:20:00", "12:40:00", "13:00:00"][..]),
        ("hours: /6", 13 * HOUR, &["18:00:00", "00:00:00"]),
        ("minutes: 5", 2 * HOUR, &["12:05:00", "13:05:00"]),
        ("hours: 13, minutes: /45, seconds: 7", DAY, &["13:00:07", "13:45:07"]),
    ] {
        assert_eq!(
            firings(
                "2026-06-01T12:00:01+02:00",
                seconds,
                &format!("{{trigger: time_pattern, {fields}}}"),
                "%T"
            ),
            expected
        );
    }
}

#[test]
fn a_time_that_the_clock_skips_is_skipped_and_one_that_it_repeats_is_repeated() {
    let trigger = "{trigger: time, at: '02:30'}";
    assert_eq!(
        firings("2026-03-28T00:00:00+01:00", 3 * DAY, trigger, "%d %R%z"),
        ["28 02:30+0100", "30 02:30+0200"]
    );
    assert_eq!(
        firings("2026-10-25T00:00:00+02:00", 2 * DAY, trigger, "%d %R%z"),
        ["25 02:30+0200", "25 02:30+0100", "26 02:30+0100"]
    );
}

#[test]
fn a_delay_is_a_length_of_time_whatever_the_clock_does() {
    let yaml = "{triggers: {trigger: time, at: '01:30'}, actions: [delay: '01:00', action: test.note]}";
    let mut home = Simulation::starting_at("2026-03-29T00:00:00+01:00", yaml, &[]);
    home.pass(6 * HOUR);
    assert_eq!(home.times("%R"), ["03:30"]);
}

#[test]
fn the_sun_rises_and_sets_when_home_assistant_says() {
    for (day, trigger, expected) in [
        // Home Assistant's times for Amsterdam, in UTC.
        ("2026-03-20", "{trigger: sun, event: sunrise}", "05:43:31"),
        ("2026-06-21", "{trigger: sun, event: sunrise}", "03:18:25"),
        ("2026-06-21", "{trigger: sun, event: sunset, offset: '-00:30'}", "19:36:05"),
        ("2026-10-25", "{trigger: sun, event: sunset}", "16:24:27"),
        ("2026-12-21", "{trigger: sun, event: sunrise, offset: '01:15'}", "09:03:32"),
    ] {
        let mut home = Simulation::starting_at(&format!("{day}T00:00:00Z"), &on(trigger), &[]);
        home.pass(DAY);
        let expected: chrono::DateTime<chrono::Utc> = format!("{day}T{expected}Z").parse().unwrap();
        let errors: Vec<_> =
            home.calls.iter().map(|(time, _)| (*time - expected).num_seconds().abs()).collect();
        assert!(matches!(errors[..], [0..=10]), "{day} {trigger}: {errors:?}");
    }
}

#[test]
fn a_sun_condition_can_span_the_night() {
    let yaml = "{triggers: {trigger: time_pattern, hours: /4}, conditions: {condition: sun, after: sunset, \
        before: sunrise}, actions: {action: test.note}}";
    let mut home = Simulation::starting_at("2026-12-21T12:00:01+01:00", yaml, &[]);
    home.pass(DAY);
    assert_eq!(home.times("%H"), ["20", "00", "04", "08"]);
}

#[test]
fn a_time_from_an_entity_follows_that_entity() {
    let trigger = "{trigger: time, at: {entity_id: sensor.alarm, offset: '-00:10'}}";
    let mut home = Simulation::new(&on(trigger), &[]);
    for time in ["2026-06-01T13:00:00+02:00", "2026-06-01T14:00:00+02:00"] {
        let alarm = serde_json::json!({"entity_id": "sensor.alarm", "state": time,
            "attributes": {"device_class": "timestamp"}});
        home.put(serde_json::from_value(alarm).unwrap());
    }
    home.pass(2 * DAY);
    assert_eq!(home.times("%d %R"), ["01 13:50"]);
}

#[test]
fn a_time_that_passes_while_stopped_is_caught_up_once_if_it_was_recent() {
    for (seconds_stopped, expected) in [(HOUR + 300, &["13:05"][..]), (3 * HOUR, &[])] {
        let mut home = Simulation::new(&on("{trigger: time, at: '13:00'}"), &[]);
        home.pass(10);
        home.kill();
        home.pass(seconds_stopped - 10);
        for _ in 0..2 {
            home.start();
            home.pass(60);
            home.kill();
        }
        assert_eq!(home.times("%R"), expected);
    }
}
