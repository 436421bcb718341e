//! Shadow runs, their comparison with Home Assistant's, and the hand-over.

use caesar_automation::{Input, Subscription};
use caesar_types::{ChangeContext, EntityState, HomeEvent};
use serde_json::{Value, json};

use crate::simulation::{Simulation, note, on_go};

fn in_shadow(actions: &str) -> Simulation {
    let yaml = on_go(&format!("caesar: {{shadow: true, copy_of: automation.old}}, actions: [{actions}]"));
    let mut house = Simulation::new(&yaml, &[("sensor.go", "0"), ("automation.old", "on")]);
    let taken =
        ["automation_triggered", "call_service"].map(|name| (Subscription::Events(name.into()), Ok(())));
    house.send(Input::SubscriptionResults(taken.into()));
    house
}

/// The events of a run of the original that makes these calls.
fn run_original(house: &mut Simulation, calls: &[(&str, Value)]) {
    let context = ChangeContext { id: house.now.to_string(), ..ChangeContext::default() };
    let began = ("automation_triggered", json!({"entity_id": "automation.old", "source": "state"}));
    let calls = calls.iter().map(|(service, data)| {
        ("call_service", json!({"domain": "test", "service": service, "service_data": data}))
    });
    for (event_type, data) in std::iter::once(began).chain(calls) {
        let data = data.as_object().unwrap().clone();
        house.send(Input::Event(
            HomeEvent { event_type: event_type.into(), data, context: context.clone() }.into(),
        ));
    }
}

fn agreement(house: &Simulation) -> String {
    house.engine.automation("it").unwrap().shadow.unwrap().agreement.to_string()
}

#[test]
fn each_kind_of_difference_is_named_and_nothing_is_called_or_recorded() {
    let (a, b) = (("note", json!({"value": "a"})), ("note", json!({"value": "b"})));
    for (fires, calls, expected) in [
        (true, Some(vec![a.clone()]), "1 run, 1 the same"),
        (true, Some(vec![a.clone(), ("by_a_script", json!({}))]), "1 run, 1 the same"),
        (
            true,
            Some(vec![b]),
            r#"would have called test.note {"value":"a"}, and Home Assistant called test.note {"value":"b"}"#,
        ),
        (
            true,
            Some(vec![a.clone(), a.clone()]),
            r#"Home Assistant called test.note {"value":"a"}, and CAESAR would not"#,
        ),
        (true, None, "CAESAR would have run it, and Home Assistant did not"),
        (false, Some(vec![a]), "Home Assistant ran it, and CAESAR would not have"),
    ] {
        let mut house = in_shadow(&note("a"));
        if fires {
            house.set("sensor.go", "1");
        }
        calls.inspect(|calls| run_original(&mut house, calls));
        house.pass(10);
        house.kill();
        house.start();
        assert!(agreement(&house).contains(expected), "{}", agreement(&house));
        assert!(house.calls.is_empty() && house.rows.is_empty() && house.finished.is_empty());
    }
}

#[test]
fn exactly_one_engine_runs_it_at_each_point_of_a_hand_over_even_after_a_crash() {
    let mark = |house: &mut Simulation, is_adopted| {
        house.engine.set_adopted(&"it".into(), is_adopted).unwrap();
        house.send(Input::Tick);
    };
    for crashes in [false, true] {
        let mut house = in_shadow(&note("a"));
        // Adopt, switch the original on behind CAESAR's back, adopt again, and release.
        for (index, step) in ["mark", "off", "on", "off", "on", "unmark"].into_iter().enumerate() {
            match step {
                "mark" | "unmark" => mark(&mut house, step == "mark"),
                state => house.set("automation.old", state),
            }
            if crashes {
                house.kill();
                house.start();
            }
            house.calls.clear();
            house.set("sensor.go", &format!("{}", index + 1));
            house.pass(1);
            assert_eq!(house.calls.len(), usize::from(step == "off"), "after step {index}");
            let problem = house.engine.automation("it").unwrap().shadow.unwrap().problem();
            assert_eq!(problem.is_some(), matches!(step, "mark" | "on"));
        }
    }
}

#[test]
fn a_change_that_the_original_took_just_before_the_hand_over_is_not_run_again_after_a_crash() {
    let yaml = "{id: it, caesar: {shadow: true, copy_of: automation.old}, actions: {action: test.note},
        triggers: {trigger: state, entity_id: sensor.go, to: '1'}}";
    for (has_original_run, calls) in [(true, 0), (false, 1)] {
        let mut house = Simulation::new(yaml, &[("sensor.go", "0"), ("automation.old", "on")]);
        house.engine.set_adopted(&"it".into(), true).unwrap();
        house.save_all();
        house.kill();
        house.set("sensor.go", "1");
        let attributes =
            json!({"last_triggered": has_original_run.then_some(house.now)}).as_object().unwrap().clone();
        house.put(EntityState {
            entity_id: "automation.old".into(),
            state: "off".into(),
            attributes,
            ..Default::default()
        });
        house.pass(5);
        house.start();
        assert_eq!(house.calls.len(), calls);
    }
}
