//! Home Assistant's intents, as its recogniser gives them for other languages.

use caesar_reflex::{RecognisedIntent, UtteranceContext};
use serde_json::json;

use crate::house::{House, describe};

#[test]
fn an_intent_is_planned_only_if_its_target_and_every_slot_are_clear() {
    let house = House::sample();
    for (intent, slots, meaning) in [
        ("HassTurnOn", json!({"name": "Porch"}), "light.turn_on light.porch"),
        ("HassTurnOn", json!({"name": "Movie Night"}), "scene.turn_on scene.movie"),
        ("HassTurnOff", json!({"name": "Front Door"}), "lock.unlock lock.front"),
        (
            "HassTurnOff",
            json!({"domain": "light", "area": "Office"}),
            "light.turn_off light.office,light.desk",
        ),
        (
            "HassTurnOn",
            json!({"domain": "cover", "device_class": ["blind"]}),
            "cover.open_cover cover.left,cover.right",
        ),
        (
            "HassLightSet",
            json!({"name": "Porch", "brightness": 40.0}),
            r#"light.turn_on light.porch {"brightness_pct":40}"#,
        ),
        (
            "HassSetVolumeRelative",
            json!({"area": "Kitchen", "volume_step": "up"}),
            "media_player.volume_up media_player.kitchen",
        ),
        ("HassGetState", json!({"name": "Oven", "state": "on"}), "get_states switch.oven"),
        (
            "HassTurnOff",
            json!({"domain": "lock"}),
            "say That would open Front Door and Back Door Deadbolt. Are you sure?",
        ),
        ("HassTurnOn", json!({"name": "Ceiling Light"}), "nothing"),
        ("HassTurnOn", json!({"name": "Hidden Lamp"}), "nothing"),
        ("HassTurnOn", json!({"area": "Kitchen"}), "nothing"),
        ("HassTurnOn", json!({"domain": "light", "area": "Attic"}), "nothing"),
        ("HassTurnOn", json!({"name": "Porch", "minutes": 5}), "nothing"),
    ] {
        let recognised = RecognisedIntent {
            intent: intent.into(),
            slots: serde_json::from_value(slots.clone()).unwrap(),
            has_question_mark: false,
        };
        assert_eq!(
            describe(house.index.plan_recognised(&recognised, &UtteranceContext::default())),
            meaning,
            "{intent} {slots}"
        );
    }
}
