use serde_json::{Value, json};

use crate::house::{self, BED, linked};
use crate::provided;

fn on(entity_id: &str) -> Value {
    json!({"entity_id": entity_id})
}

#[tokio::test]
async fn a_chat_turns_on_a_light_and_leaves_its_rows() {
    house::switch("light.turn_off", BED).await;
    let daemon = house::daemon("allowed_services: [light.turn_on]").await.start().await;
    let result =
        daemon.call("call_service", json!({"domain": "light", "service": "turn_on", "entity_id": BED})).await;
    assert_eq!((&result["confirmed"], house::state(BED).await), (&json!(true), json!("on")));
    assert_eq!(daemon.rows("tool.intent").await[0]["input"]["entity_id"], json!([BED]));
    assert_eq!(daemon.rows("service.called").await[0]["decision"]["rule"], "light.turn_on");
}

#[tokio::test]
async fn the_outcome_is_what_really_happened() {
    house::switch("light.turn_off", BED).await;
    house::switch("lock.lock", "lock.front_door").await;
    let daemon = linked(
        house::daemon("allowed_services: [light.*, lock.*, climate.*, cover.*, scene.*, script.*]").await,
    )
    .await;
    for (service, entity_id, data, outcome) in [
        ("light.turn_on", BED, json!({"brightness_pct": 20}), "changed"),
        ("light.turn_on", BED, json!({}), "already_so"),
        ("light.turn_on", BED, json!({"brightness_pct": 20}), "already_so"),
        ("light.turn_on", BED, json!({"brightness_pct": 80}), "changed"),
        ("lock.unlock", "lock.front_door", json!({}), "changed"),
        ("lock.lock", "lock.poorly_installed_door", json!({}), "not_confirmed"),
        ("climate.set_temperature", "climate.heatpump", json!({"temperature": 19.5}), "changed"),
        ("cover.open_cover", "cover.hall_window", json!({}), "in_progress"),
        ("scene.turn_on", "scene.welcome", json!({}), "started"),
        ("script.turn_on", "script.open_garage", json!({}), "started"),
    ] {
        let reply = daemon.service(service, on(entity_id), data).await;
        assert_eq!(reply.json["entities"][0]["outcome"], outcome, "{service} {reply:?}");
    }
}

#[tokio::test]
async fn what_home_assistant_calls_a_success_is_not_one() {
    house::switch("input_boolean.turn_on", "input_boolean.plug_offline").await;
    let daemon = linked(house::daemon("allowed_services: [light.turn_on, switch.turn_on]").await).await;
    daemon.sees("switch.flaky_plug", "unavailable").await;
    for (service, target, data, status, detail) in [
        ("light.turn_on", on("light.bed"), json!({}), 404, "did you mean light.bed_light"),
        ("light.turn_on", on("fan.ceiling_fan"), json!({}), 404, "does not work on"),
        ("light.turn_on", json!({"area_id": "kichen"}), json!({}), 404, "did you mean kitchen"),
        ("light.turn_on", on(BED), json!({"brightness": "lots"}), 422, "Home Assistant refused"),
        ("switch.turn_on", on("switch.flaky_plug"), json!({}), 409, "unavailable"),
    ] {
        let reply = daemon.service(service, target, data).await;
        assert!(reply.status == status && reply.text.contains(detail), "{reply:?}");
    }
    house::switch("input_boolean.turn_off", "input_boolean.plug_offline").await;
}

#[tokio::test]
async fn a_call_that_fails_halfway_says_what_it_changed_and_codes_stay_out_of_the_log() {
    let daemon = linked(house::daemon("allowed_services: [climate.*, alarm_control_panel.*]").await).await;
    let both = json!({"entity_id": ["climate.ecobee", "climate.heatpump", "climate.hvac"]});
    let reply = daemon.service("climate.set_temperature", both, json!({"temperature": 17})).await;
    assert!(reply.status == 502 && reply.text.contains("climate.hvac changed"), "{reply:?}");

    let armed = daemon.service(
        "alarm_control_panel.alarm_arm_home",
        on("alarm_control_panel.security"),
        json!({"code": "1234"}),
    );
    assert_eq!(armed.await.status, 200);
    let rows = json!([daemon.rows("tool").await, daemon.rows("service").await]).to_string();
    assert!(rows.contains("[REDACTED]") && !rows.contains("\"1234\""));
}

#[tokio::test]
async fn no_indirect_route_gets_past_the_policy() {
    house::switch("lock.lock", "lock.front_door").await;
    let policy = "allowed_services:
      - {service: light.turn_on, target: {label_id: night, area_id: kitchen}}
      - {service: lock.unlock, target: {entity_id: lock.back_door}}
      - {service: scene.apply, target: {floor_id: upstairs}}";
    let daemon = linked(house::daemon(policy).await).await;
    for (service, target, data, status) in [
        ("light.turn_on", json!({"floor_id": "upstairs", "area_id": "Kitchen"}), json!({}), 200),
        ("light.turn_on", on("group.mixed"), json!({}), 200),
        ("homeassistant.turn_on", on(BED), json!({}), 200),
        ("light.turn_on", on("light.downstairs"), json!({}), 403),
        ("light.turn_on", on(BED), json!({"floor_id": "ground"}), 403),
        ("light.turn_on", on(" ALL"), json!({}), 403),
        ("light.turn_on", on("light.attic"), json!({}), 403),
        ("lock.unlock", on("group.mixed"), json!({}), 403),
        ("homeassistant.turn_on", on("scene.welcome"), json!({}), 403),
        ("homeassistant.turn_on", on("group.mixed"), json!({}), 403),
        ("homeassistant.toggle", on("cover.garage_door"), json!({}), 403),
        ("scene.apply", json!({}), json!({"entities": {BED: "on", "lock.front_door": "unlocked"}}), 403),
    ] {
        let reply = daemon.service(service, target.clone(), data).await;
        assert_eq!(reply.status, status, "{service} {target} {reply:?}");
    }
    assert_eq!(
        (house::state("lock.front_door").await, daemon.rows("policy.denied").await.len()),
        (json!("locked"), 9)
    );
}

#[tokio::test]
async fn the_model_sees_what_is_exposed_or_named_with_either_kind_of_token() {
    let policy = "allowed_services: [{service: lock.lock, target: {entity_id: lock.back_door}}]\nallowed_tools: [get_states, get_history]";
    for token in ["HA_TOKEN", "HA_GUEST_TOKEN"] {
        let daemon = linked(house::daemon(policy).await.set("HA__TOKEN", provided(token))).await;
        let locks = daemon.call("get_states", json!({"domain": "lock"})).await;
        assert_eq!((&locks["count"], &locks["states"][0]["area"]), (&json!(1), &json!("kitchen")));
        let prompt = daemon.model.requests()[0]["messages"][0]["content"].to_string();
        assert!(
            prompt.contains(BED) && prompt.contains("lock.back_door") && !prompt.contains("lock.front_door"),
            "{prompt}"
        );
        for tool in ["get_states", "get_history"] {
            assert!(daemon.call(tool, on("lock.front_door")).await.as_str().unwrap().contains("hidden"));
        }
        let devices = daemon.get("/v1/devices").await.text;
        assert!(devices.contains("camera.demo_camera") && !devices.contains("token"));
    }
}

#[tokio::test]
async fn history_and_service_responses_come_through() {
    let daemon = linked(
        house::daemon("allowed_services: [weather.get_forecasts]\nallowed_tools: [get_history]").await,
    )
    .await;
    let forecast = daemon
        .service("weather.get_forecasts", on("weather.demo_weather_south"), json!({"type": "daily"}))
        .await;
    assert!(forecast.json["response"]["weather.demo_weather_south"]["forecast"].is_array(), "{forecast:?}");

    house::switch("light.turn_on", BED).await;
    house::switch("light.turn_off", BED).await;
    crate::support::until("the recorder has both", async || {
        let history = daemon.call("get_history", on(BED)).await;
        let states: Vec<_> =
            history["entities"][0]["changes"].as_array()?.iter().map(|change| &change["state"]).collect();
        states.ends_with(&[&json!("on"), &json!("off")]).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_wrong_token_parks_the_link() {
    let daemon = house::daemon("").await.set("HA__TOKEN", "wrong").start().await;
    assert!(
        daemon.actor("home.link", "parked").await["last_error"]
            .as_str()
            .unwrap()
            .contains("CAESAR_HA__TOKEN")
    );
}

#[tokio::test]
async fn a_restart_of_home_assistant_is_waited_out_and_no_call_is_lost_in_it() {
    let daemon =
        house::daemon("allowed_services: [light.turn_on]").await.set("SUPERVISION__BACKOFF_MAX_SECONDS", 0.2);
    let daemon = linked(daemon).await;
    house::restart(&daemon).await;
    let first_taken = crate::support::until("a call is taken", async || {
        Some(daemon.service("light.turn_on", on(BED), json!({})).await).filter(|reply| reply.status != 503)
    });
    assert_eq!(
        (first_taken.await.json["confirmed"].take(), house::state(BED).await),
        (json!(true), json!("on"))
    );
    assert_eq!(daemon.actor("home.link", "running").await["restarts"], 0);
    assert_eq!(daemon.rows("ha.subscription.reconnected").await.len(), 1);
}
