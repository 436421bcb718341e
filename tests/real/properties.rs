//! A property: whatever a call that the gate allows changes in Home Assistant, the policy allows unasked.

use std::collections::BTreeMap;

use reqwest::Method;
use serde_json::{Value, json};

use crate::house::{self, BED, linked, rest};
use crate::support::request;

const SEED: u64 = 14;
const POLICY: &str = "allowed_services:
  - {service: light.*, target: {entity_id: [light.bed_light, light.ceiling_lights]}}
  - {service: light.turn_off, target: {entity_id: light.ceiling_lights}, require_confirm: true}
  - {service: lock.*}
  - {service: lock.unlock, require_confirm: true}
  - {service: lock.open, require_confirm: true}
  - climate.set_temperature
  - {service: climate.set_temperature, data: {temperature: {min: 25}}, require_confirm: true}
  - scene.*
  - homeassistant.*";
const CEILING: &str = "light.ceiling_lights";
const HEAT: &str = "climate.heatpump";
const DOOR: &str = "lock.front_door";

/// What [`POLICY`] means, written apart from the gate. `now` is a state, or a thermostat's target.
fn may_become(entity_id: &str, now: &Value) -> bool {
    match entity_id {
        BED => true,
        CEILING => now == "on",
        // A group follows its members.
        "light.downstairs" => true,
        _ if entity_id.starts_with("lock.") => now != "unlocked" && now != "unlocking" && now != "open",
        _ if entity_id.starts_with("climate.") => now.as_f64().is_some_and(|degrees| degrees < 25.0),
        _ => false,
    }
}

async fn states() -> BTreeMap<String, Value> {
    let mut states = BTreeMap::new();
    for entity in request(rest(Method::GET, "states")).await.json.as_array().unwrap() {
        let id = entity["entity_id"].as_str().unwrap();
        match id.split('.').next().unwrap() {
            "climate" => states.insert(id.into(), entity["attributes"]["temperature"].clone()),
            "light" | "lock" | "switch" | "fan" => states.insert(id.into(), entity["state"].clone()),
            _ => None,
        };
    }
    states
}

fn random_call(random: &mut fastrand::Rng) -> (&'static str, Value, Value) {
    let entities = [
        BED,
        CEILING,
        "light.kitchen_lights",
        "light.downstairs",
        "group.mixed",
        DOOR,
        "scene.welcome",
        "all",
    ];
    let target = match random.u8(..6) {
        0 => json!({"area_id": random.choice(["kitchen", "bedroom", "hall"])}),
        1 => json!({"entity_id": format!("{BED}, {}", random.choice(entities).unwrap().to_uppercase())}),
        _ => json!({"entity_id": random.choice(entities)}),
    };
    let degrees = [
        json!(20),
        json!(22.5),
        json!("21"),
        json!(27),
        json!("2_7"),
        json!(" 27 "),
        json!("2.7e1"),
        json!("٢٧"),
    ];
    let degrees = random.choice(degrees).unwrap();
    match random.u8(..8) {
        0 | 1 => ("climate.set_temperature", json!({"entity_id": HEAT}), json!({"temperature": degrees})),
        2 | 3 => {
            let states = [
                (DOOR, json!("unlocked")),
                (DOOR, json!({"state": "locked"})),
                (CEILING, json!(false)),
                (CEILING, json!("off")),
                (BED, json!("on")),
                (BED, json!("off")),
                (HEAT, json!({"state": "heat", "temperature": degrees})),
            ];
            let (entity_id, state) = random.choice(states).unwrap();
            ("scene.apply", json!({}), json!({"entities": {entity_id: state}}))
        }
        4 => (
            "light.turn_on",
            target,
            random
                .choice([
                    json!({"brightness": 0}),
                    json!({"brightness_pct": "0"}),
                    json!({"brightness_step_pct": -100}),
                ])
                .unwrap(),
        ),
        _ => {
            let services = [
                "light.turn_on",
                "light.turn_off",
                "light.toggle",
                "homeassistant.toggle",
                "homeassistant.turn_off",
                "homeassistant.turn_on",
                "lock.unlock",
                "lock.open",
                "scene.turn_on",
            ];
            (random.choice(services).unwrap(), target, json!({}))
        }
    }
}

#[tokio::test]
async fn what_an_allowed_call_changes_is_covered_by_the_policy() {
    house::switch("lock.lock", DOOR).await;
    house::switch("light.turn_on", CEILING).await;
    house::call("climate.set_temperature", json!({"entity_id": HEAT, "temperature": 19})).await;
    let daemon = linked(house::daemon(POLICY).await).await;
    daemon.sees(DOOR, "locked").await;
    let (mut random, mut statuses, mut changes) =
        (fastrand::Rng::with_seed(SEED), BTreeMap::<u16, usize>::new(), 0);
    let mut before = states().await;
    for _ in 0..300 {
        let (service, target, data) = random_call(&mut random);
        let reply = daemon.service(service, target.clone(), data.clone()).await;
        *statuses.entry(reply.status).or_default() += 1;
        if let Some(id) = reply.json["approval_id"].as_str() {
            daemon.post(&format!("/v1/approvals/{id}/deny"), json!({})).await;
        }
        let after = states().await;
        for (entity_id, now) in after.iter().filter(|(entity_id, now)| before.get(*entity_id) != Some(now)) {
            let call = format!("{service} {target} {data} got {} and made {entity_id} {now}", reply.status);
            assert!(reply.status == 200 && may_become(entity_id, now), "{call}");
            changes += 1;
        }
        before = after;
    }
    assert!(
        changes >= 20 && [200, 202, 403].iter().all(|status| statuses[status] >= 20),
        "{changes} {statuses:?}"
    );
}
