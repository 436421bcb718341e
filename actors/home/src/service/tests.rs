use caesar_gate::{ResolvedCall, ServiceCall, ToolErrorKind};
use serde_json::{Value, json};

use super::resolve::resolve;
use super::verify_outcome::outcome;
use crate::EntityState;
use crate::mirror::test_house;

/// `sent | reached | unsendable_reason`, with `!` after an entrance.
fn resolved(name: &str, target: Value, data: Value) -> String {
    let (domain, service) = name.split_once('.').unwrap();
    let call =
        ServiceCall::parse(&json!({"domain": domain, "service": service, "target": target, "data": data}))
            .unwrap();
    let (resolution, _) = resolve(&test_house::house(), &call);
    let reached = resolution.reach.iter().map(|entity| {
        let path = entity
            .via_groups
            .iter()
            .chain([&entity.entity_id])
            .map(|id| id.as_str())
            .collect::<Vec<_>>()
            .join(">");
        if entity.is_entrance { path + "!" } else { path }
    });
    let unsendable_reason =
        resolution.unsendable_reason.map(|error| format!("{:?}", error.kind)).unwrap_or_default();
    format!(
        "{} | {} | {unsendable_reason}",
        resolution.call.entity_id.iter().map(|id| id.as_str()).collect::<Vec<_>>().join(" "),
        reached.collect::<Vec<_>>().join(" ")
    )
    .trim()
    .to_owned()
}

#[test]
fn a_target_stands_for_its_entities_in_the_services_domain() {
    for (name, target, expected) in [
        ("light.turn_on", json!({"area_id": "hall"}), "light.hall | light.hall |"),
        ("light.turn_on", json!({"area_id": "Living Room"}), "light.lamp | light.lamp |"),
        ("light.turn_on", json!({"label_id": "night"}), "light.lamp | light.lamp |"),
        ("light.turn_on", json!({"device_id": "hub"}), "light.lamp | light.lamp |"),
        (
            "light.turn_on",
            json!({"floor_id": "ground", "exclude": {"area_id": "den"}}),
            "light.hall | light.hall |",
        ),
        (
            "light.turn_on",
            json!({"entity_id": "light.both"}),
            "light.both | light.both>light.hall light.both>light.lamp |",
        ),
        (
            "light.turn_on",
            json!({"entity_id": "light.both", "exclude": {"area_id": "den"}}),
            "light.hall | light.both>light.hall |",
        ),
        ("lock.unlock", json!({"entity_id": "group.mixed"}), "lock.front | group.mixed>lock.front! |"),
        ("lock.unlock", json!({"entity_id": "ALL"}), "lock.front | lock.front! |"),
        ("homeassistant.turn_on", json!({"area_id": "hall"}), "light.hall | light.hall |"),
        (
            "scene.turn_on",
            json!({"entity_id": "scene.welcome"}),
            "scene.welcome | scene.welcome! light.hall lock.front! |",
        ),
        ("radio.ping", json!({"device_id": "bulb"}), "| light.lamp |"),
    ] {
        assert_eq!(resolved(name, target.clone(), json!({})), expected, "{name} {target}");
    }
}

#[test]
fn entities_named_in_the_data_are_reached_too() {
    assert_eq!(
        resolved("scene.apply", json!({}), json!({"entities": {" LOCK.front": "unlocked"}})),
        // Once for `scene.apply` itself, and once for the `lock.unlock` that it amounts to.
        "| lock.front! lock.front! |"
    );
    assert_eq!(
        resolved("radio.ping", json!({}), json!({"speaker_entity_id": ["All"], "mode": "all"})),
        "| all! |"
    );
}

#[test]
fn what_home_assistant_would_call_a_success_is_an_obstacle() {
    for (name, target, expected) in [
        ("light.turn_on", json!({"entity_id": "light.attic"}), "| light.attic | NotFound"),
        ("light.turn_on", json!({"entity_id": "lock.front"}), "| lock.front! | NotFound"),
        (
            "light.turn_on",
            json!({"entity_id": "light.hall", "area_id": "attic"}),
            "light.hall | light.hall | NotFound",
        ),
        ("light.turn_on", json!({"entity_id": "none"}), "|  | NotFound"),
        ("light.turn_on", json!({}), "|  | Invalid"),
        ("light.dance", json!({"entity_id": "light.hall"}), "light.hall | light.hall | NotFound"),
        (
            "switch.turn_on",
            json!({"entity_id": "switch.plug"}),
            "switch.plug | switch.plug | TargetUnavailable",
        ),
    ] {
        assert_eq!(resolved(name, target.clone(), json!({})), expected, "{name} {target}");
    }
}

#[tokio::test]
async fn near_names_come_only_from_what_the_model_may_see() {
    let home = test_house::home();
    let policy = std::sync::Arc::new(test_house::policy(""));
    assert!(home.no_such_entity("light.lam", &policy).await.message.contains("did you mean light.lamp"));
    assert_eq!(
        home.no_such_entity("lock.fron", &policy).await,
        ToolErrorKind::NotFound.because("there is no entity lock.fron")
    );
}

#[test]
fn the_outcome_is_what_was_seen() {
    use caesar_types::EntityOutcome::*;
    let state = |domain: &str, text: &str| -> EntityState {
        let mut words = text.split(' ');
        let state = json!({
            "entity_id": format!("{domain}.x"), "state": words.next(),
            "attributes": {"brightness": words.next().map(|n| n.parse::<u8>().unwrap()), "duration": "0:05:00"},
            "context": {"id": words.next().unwrap_or("")},
        });
        serde_json::from_value(state).unwrap()
    };
    for (name, data, before, after, expected) in [
        ("light.turn_on", json!({}), "off", "on", Changed),
        ("light.turn_on", json!({}), "on", "on", AlreadyAsRequested),
        ("light.turn_on", json!({}), "off", "off", NotConfirmed),
        ("light.turn_on", json!({}), "off", "unavailable", Unavailable),
        ("light.turn_on", json!({"brightness_pct": 50}), "on 128", "on 128", AlreadyAsRequested),
        ("light.turn_on", json!({"brightness_pct": 50}), "on 10", "on 128", Changed),
        ("light.turn_on", json!({"brightness_pct": 50}), "on 10", "on 10", NotConfirmed),
        ("light.turn_on", json!({"brightness": 0}), "on 10", "off", Changed),
        ("light.turn_on", json!({"flash": "short"}), "on", "on", Sent),
        ("light.turn_on", json!({"flash": "short"}), "off", "off", NotConfirmed),
        ("light.toggle", json!({}), "on", "on", NotConfirmed),
        ("lock.lock", json!({}), "unlocked", "jammed 0 ours", NotConfirmed),
        ("lock.lock", json!({}), "unlocked", "locking 0 ours", NotConfirmed),
        ("cover.close_cover", json!({}), "open", "closing", InProgress),
        ("alarm_control_panel.alarm_arm_away", json!({}), "arming", "arming", InProgress),
        ("alarm_control_panel.alarm_disarm", json!({}), "arming", "arming", NotConfirmed),
        ("cover.close_cover", json!({}), "opening", "opening", NotConfirmed),
        ("media_player.turn_on", json!({}), "standby", "standby", NotConfirmed),
        ("light.turn_on", json!({"effect": "disco"}), "off", "on 9 ours", NotConfirmed),
        ("timer.start", json!({"duration": "00:05:00"}), "idle", "active 0 ours", Changed),
        ("scene.turn_on", json!({}), "t1", "t2 0 ours", Started),
        ("number.set_value", json!({"value": 5}), "5.0", "5.0", AlreadyAsRequested),
        ("button.press", json!({}), "t1", "t2 0 ours", Changed),
        ("homeassistant.update_entity", json!({}), "5", "5", Sent),
        ("camera.snapshot", json!({}), "idle", "idle", Sent),
        ("media_player.play_media", json!({"announce": true}), "idle", "idle", Sent),
        ("button.press", json!({}), "t1", "t2 0 theirs", NotConfirmed),
    ] {
        let (domain, service) = name.split_once('.').unwrap();
        let call = ResolvedCall {
            domain: domain.into(),
            service: service.into(),
            entity_id: vec![],
            unsupported_entities: vec![],
            data: data.as_object().unwrap().clone(),
        };
        assert_eq!(
            outcome(&call, &state(domain, before), &state(domain, after), "ours"),
            expected,
            "{name} {before} {after}"
        );
    }
}
