use std::path::Path;

use Ruling::{Allow, Confirm, Deny};
use caesar_types::{CallLimits, SceneEffect};
use serde_json::json;

use super::*;

fn policy(services: &str) -> Policy {
    Policy::parse(Path::new("policy.yaml"), &format!("allowed_services: [{services}]")).unwrap()
}

/// `group>entity@area`, with the group and the area optional.
fn reached(text: &str) -> ReachedEntity {
    let (text, area) =
        text.split_once('@').map_or((text, None), |(text, area)| (text, Some(area.to_owned())));
    let mut via: Vec<EntityId> = text.split('>').map(Into::into).collect();
    let entity_id = via.pop().unwrap();
    let is_entrance = is_entrance(&entity_id, entity_id.contains("garage").then_some("garage"));
    ReachedEntity {
        entity_id,
        via_groups: via,
        is_entrance,
        location: EntityLocation { area, ..EntityLocation::default() },
        scene_effect: None,
    }
}

fn rule(services: &str, policy_context: &PolicyContext, name: &str, entities: &str, data: Value) -> Ruling {
    let (domain, name) = name.split_once('.').unwrap();
    let call = ServiceCall::parse(&json!({"domain": domain, "service": name, "data": data})).unwrap();
    service(
        &policy(services),
        policy_context,
        &call,
        &entities.split_whitespace().map(reached).collect::<Vec<_>>(),
    )
    .ruling
}

#[test]
fn every_entity_must_be_covered() {
    let rules = "{service: light.turn_on, target: {entity_id: [light.hall_*, light.both]}}, \
                 {service: light.turn_on, target: {area_id: den}}, switch.*";
    for (name, entities, expected) in [
        ("light.turn_on", "light.hall_1 light.lamp@den", Allow),
        ("light.turn_on", "light.hall_1 light.lamp@attic", Deny),
        ("light.turn_on", "", Deny),
        ("light.turn_off", "light.hall_1", Deny),
        ("light.turn_on", "light.both>light.any", Allow),
        ("light.turn_on", "light.other>light.hall_1 light.other>light.hall_2", Allow),
        ("light.turn_on", "light.hall_group>light.any", Deny),
        ("homeassistant.turn_on", "light.hall_1 switch.any", Allow),
        ("homeassistant.turn_on", "light.hall_1 script.any", Deny),
        ("homeassistant.toggle", "cover.garage", Deny),
    ] {
        assert_eq!(
            rule(rules, &PolicyContext::UNLIMITED, name, entities, json!({})),
            expected,
            "{name} {entities}"
        );
    }
}

#[test]
fn data_must_fit_the_rule_that_covers_the_entity() {
    let rules = "{service: a.set, target: {entity_id: a.cool}, data: {t: {min: 15, max: 24}, mode: [heat], note: {}}}, \
                 {service: a.set, target: {entity_id: a.sauna}}";
    for (data, expected) in [
        (json!({"t": 24, "mode": "heat", "note": [1]}), Allow),
        (json!({"t": "15"}), Allow),
        (json!({"t": 24.1}), Deny),
        (json!({"t": "nan"}), Deny),
        (json!({"t": [20]}), Deny),
        (json!({"mode": "cool"}), Deny),
        (json!({"t_high": 90}), Deny),
    ] {
        assert_eq!(
            rule(rules, &PolicyContext::UNLIMITED, "a.set", "a.sauna a.cool", data.clone()),
            expected,
            "{data}"
        );
    }
}

#[test]
fn the_most_specific_rule_decides_about_approval() {
    let ask = |rules, entity| rule(rules, &PolicyContext::UNLIMITED, "lock.unlock", entity, json!({}));
    let careful_front =
        "lock.unlock, {service: lock.unlock, target: {entity_id: lock.front}, require_confirm: true}";
    let easy_shed = "{service: lock.unlock, require_confirm: true}, {service: lock.unlock, target: {entity_id: lock.shed}}";
    for rules in [careful_front, easy_shed] {
        assert_eq!([ask(rules, "lock.shed"), ask(rules, "lock.shed lock.front")], [Allow, Confirm]);
    }
    assert_eq!(
        ask("{service: lock.unlock, require_confirm: true}, lock.unlock, lock.*", "lock.shed"),
        Confirm
    );
}

#[test]
fn approval_is_not_shaken_off_by_a_wildcard_or_an_extra_key() {
    let crossed = "{service: lock.*, target: {area_id: hall}}, {service: lock.unlock, require_confirm: true}";
    assert_eq!(rule(crossed, &PolicyContext::UNLIMITED, "lock.unlock", "lock.a@hall", json!({})), Confirm);
    let bright = "a.on, {service: a.on, data: {level: {min: 50}}, require_confirm: true}";
    let ask = |data| rule(bright, &PolicyContext::UNLIMITED, "a.on", "a.x", data);
    assert_eq!([json!({"level": 10}), json!({"level": 90, "transition": 0})].map(ask), [Allow, Confirm]);
}

#[test]
fn opening_the_house_with_nobody_asking_needs_approval() {
    let run = PolicyContext { initiator: Some(String::from("t").into()), ..PolicyContext::UNLIMITED };
    let rules = "lock.*, cover.*, alarm_control_panel.*, {service: lock.unlock, target: {entity_id: lock.shed}, unattended: true}";
    for (name, entity, expected) in [
        ("lock.unlock", "lock.front", Confirm),
        ("lock.open", "lock.shed", Confirm),
        ("lock.unlock", "lock.shed", Allow),
        ("lock.lock", "lock.front", Allow),
        ("cover.set_cover_position", "cover.garage", Confirm),
        ("homeassistant.toggle", "cover.garage", Confirm),
        ("cover.open_cover", "cover.blind", Allow),
        ("alarm_control_panel.alarm_disarm", "alarm_control_panel.house", Confirm),
        ("alarm_control_panel.alarm_arm_night", "alarm_control_panel.house", Allow),
    ] {
        assert_eq!(rule(rules, &run, name, entity, json!({})), expected, "{name} {entity}");
        assert_eq!(rule(rules, &PolicyContext::UNLIMITED, name, entity, json!({})), Allow);
    }
}

#[test]
fn limits_narrow_and_never_widen() {
    let ask = |tools: Option<&str>, services: Option<&str>, name| {
        let limits = CallLimits {
            further_limits: None,
            tools: tools.map(|tool| vec![tool.into()]),
            services: services.map(|s| vec![s.parse().unwrap()]),
        };
        rule("a.on, a.off", &PolicyContext { limits, ..PolicyContext::UNLIMITED }, name, "a.x", json!({}))
    };
    assert_eq!(["a.on", "a.off"].map(|name| ask(Some("notify"), Some("a.on"), name)), [Allow, Deny]);
    assert_eq!([ask(None, Some("a.*"), "a.other"), ask(Some("notify"), None, "a.on")], [Deny; 2]);
}

#[test]
fn a_call_is_allowed_exactly_when_each_of_its_entities_is() {
    let mut random = fastrand::Rng::with_seed(7);
    let entities = ["a.p@hall", "a.q@hall", "a.r@den", "a.g>a.s", "a.t"];
    let targets = [
        ("entity_id: a.p", 0b00001),
        ("area_id: hall", 0b00011),
        ("area_id: den", 0b00100),
        ("entity_id: a.g", 0b01000),
    ];
    for _ in 0..300 {
        let chosen: Vec<_> = targets.iter().filter(|_| random.bool()).collect();
        let rules: Vec<_> =
            chosen.iter().map(|(target, _)| format!("{{service: a.on, target: {{{target}}}}}")).collect();
        let (covered, asked) = (chosen.iter().fold(0, |all, (_, bits)| all | bits), random.u8(1..32));
        let named: Vec<_> = (0..5).filter(|bit| asked >> bit & 1 == 1).map(|bit| entities[bit]).collect();
        let ruling = rule(&rules.join(","), &PolicyContext::UNLIMITED, "a.on", &named.join(" "), json!({}));
        assert_eq!(ruling == Allow, asked & !covered == 0, "{rules:?} {named:?}");
    }
}

#[test]
fn a_value_that_home_assistant_would_coerce_does_not_fall_to_the_laxer_rule() {
    let rules = "a.set, {service: a.set, data: {temperature: {min: 25}}, require_confirm: true}";
    let ask = |data| rule(rules, &PolicyContext::UNLIMITED, "a.set", "a.x", data);
    for hot in [
        json!(27),
        json!("2_7"),
        json!(" 27 "),
        json!("٢٧"),
        json!("2.7e1"),
        json!([27]),
        json!("inf"),
        json!(null),
    ] {
        assert_eq!(ask(json!({"temperature": hot})), Confirm, "{hot}");
    }
    assert_eq!([json!({"temperature": "21"}), json!({"target_temp_low": 27})].map(ask), [Allow, Confirm]);
}

#[test]
fn a_scene_is_judged_by_what_it_sets() {
    let policy = policy("scene.*, lock.lock, {service: lock.unlock, require_confirm: true}");
    let call = ServiceCall::parse(&json!({"domain": "scene", "service": "apply"})).unwrap();
    let ask = |effect| {
        let door = ReachedEntity { scene_effect: Some(effect), ..reached("lock.front") };
        service(&policy, &PolicyContext::UNLIMITED, &call, &[door]).ruling
    };
    let sets = |name: &str| SceneEffect::Service { name: name.into(), data: Default::default() };
    assert_eq!(
        [sets("lock.lock"), sets("lock.unlock"), sets("lock.open"), SceneEffect::Unknown].map(ask),
        [Allow, Confirm, Deny, Confirm]
    );
}

#[test]
fn turning_a_light_on_to_nothing_needs_the_approval_of_turning_it_off() {
    let rules = "light.turn_on, {service: light.turn_off, require_confirm: true}";
    let ask = |data| rule(rules, &PolicyContext::UNLIMITED, "light.turn_on", "light.a", data);
    assert_eq!(
        [json!({"brightness": 0}), json!({"brightness_pct": "0"}), json!({"brightness_step": -9})].map(ask),
        [Confirm; 3]
    );
    assert_eq!([json!({}), json!({"brightness_pct": 1})].map(ask), [Allow; 2]);
}
