//! Backtests, dry runs and descriptions.

use std::sync::Arc;

use caesar_automation::{Backtest, Definition, DryRun, House};
use chrono::{DateTime, TimeDelta, Utc};

use crate::simulation::{Amsterdam, on, on_go, parse};

fn definition(yaml: &str) -> Arc<Definition> {
    parse(yaml).entries.remove(0).definition.unwrap()
}

fn empty_house() -> House {
    House::connected([], Arc::new(Amsterdam))
}

#[test]
fn a_backtest_has_the_sun_of_its_own_time_and_says_what_it_cannot_replay() {
    let definition = definition(&on("{trigger: sun, event: sunset}, {trigger: event, event_type: bell}"));
    for (day, hour) in [("2025-06-21T00:00:00Z", "20"), ("2025-12-21T00:00:00Z", "15")] {
        let start: DateTime<Utc> = day.parse().unwrap();
        let mut backtest = Backtest::new(&definition, empty_house(), Arc::default(), start);
        backtest.advance_clock_to(start + TimeDelta::days(3));
        let report = backtest.finish();
        assert_eq!(
            report.runs.iter().map(|run| run.at.format("%H").to_string()).collect::<Vec<_>>(),
            [hour; 3]
        );
        assert_eq!(report.notes, ["events are not in the history, so their triggers did not fire"]);
    }
}

#[test]
fn a_dry_run_of_an_endless_loop_ends_and_shows_steps_that_the_conditions_would_stop() {
    let endless =
        "conditions: '{{ 1 > 2 }}', actions: {repeat: {while: '{{ true }}', sequence: [delay: 60]}}";
    let mut run =
        DryRun::new(&definition(&on_go(endless)), empty_house(), Arc::default(), DateTime::default());
    assert!(run.next_delegated_request().is_none());
    let (trace, not_run_because) = run.finish();
    assert_eq!(trace.unwrap().steps[199].detail, "waits 1 minute");
    assert_eq!(not_run_because.unwrap(), "its conditions do not hold: {{ 1 > 2 }} gave False");
}

#[test]
fn a_description_has_every_trigger_condition_and_step() {
    let yaml = "
        triggers:
          - {trigger: state, entity_id: cover.garage, to: open, for: '01:30:00'}
          - {trigger: sun, event: sunset, offset: '-00:30:00'}
          - {trigger: time_pattern, minutes: /15}
        conditions: {condition: time, after: '22:00', weekday: [sat, sun]}
        actions:
          - if: {condition: numeric_state, entity_id: sensor.lux, below: 20}
            then: {action: cover.close_cover, entity_id: cover.garage}
            else: {action: lock.unlock, target: {entity_id: lock.shed}, data: {code: '1234'}}
          - {action: caesar.notify, data: {message: \"Done.\\nStop\"}}";
    let name_of = |entity_id: &str| (entity_id == "cover.garage").then(|| "Garage".to_owned());
    let lines = [
        "When Garage changes to open for 1 hour 30 minutes, or it is 30 minutes before sunset, or the minute is a \
         multiple of 15 and the second is 0",
        "Only if it is after 22:00:00 on Sat, Sun",
        "If sensor.lux is below 20:",
        "  Close Garage",
        "Otherwise:",
        "  Unlock lock.shed (code \"[REDACTED]\")",
        "Send the message \"Done.\\nStop\"",
    ];
    assert_eq!(definition(yaml).describe(&name_of).unwrap(), lines.join("\n"));
}
