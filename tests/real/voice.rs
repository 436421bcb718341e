//! Speaking to a satellite, through Home Assistant's conversation API, and in other languages.

use reqwest::Method;
use serde_json::{Value, json};

use crate::house::{self, BED};
use crate::support::{Daemon, Step, request, until};

const SATELLITE: &str = "assist_satellite.voice";
const POLICY: &str = "
allowed_services: [light.*, lock.*, media_player.*, climate.*, assist_satellite.announce]
allowed_tools: [get_states, schedule]";

/// The line that the manual gives for the agent's prompt.
fn prompt_line() -> &'static str {
    include_str!("../../docs/clients.md")
        .lines()
        .map(str::trim)
        .find(|line| line.starts_with("caesar: device="))
        .unwrap()
}

async fn said_in(daemon: &Daemon, language: &str, area: Option<&str>, text: &str) -> Value {
    let chat = json!({"messages": [{"role": "user", "content": text}], "language": language, "area": area});
    daemon.post("/v1/chat", chat).await.json
}

#[tokio::test]
async fn a_satellites_room_reaches_the_reflex_and_the_model_and_its_timer_rings_there_after_a_crash() {
    let satellite = house::set_up("flow", json!("satellite"), json!({})).await;
    let entity = house::command(json!({"type": "config/entity_registry/get", "entity_id": SATELLITE})).await;
    let device_id = &entity[0]["result"]["device_id"];
    house::command(
        json!({"type": "config/device_registry/update", "device_id": device_id, "area_id": "bedroom"}),
    )
    .await;
    house::switch("light.turn_off", BED).await;
    let daemon = house::linked(house::daemon(POLICY).await).await;
    let ollama = house::set_up("flow", json!("ollama"), json!({"url": daemon.url})).await;
    let agent = json!({"name": "Rooms", "model": "caesar", "prompt": prompt_line()});
    house::set_up("subentries/flow", json!([ollama, "conversation"]), agent).await;
    until("the agent exists", async || {
        house::state("conversation.rooms").await.as_str().filter(|&state| state != "unavailable").map(drop)
    })
    .await;
    let say = async |text: &str| {
        let sentence = json!({"text": text, "agent_id": "conversation.rooms", "device_id": device_id, "conversation_id": "talk"});
        let mut answer = request(house::rest(Method::POST, "conversation/process").json(&sentence)).await;
        answer
            .json
            .pointer_mut("/response/speech/plain/speech")
            .map(Value::take)
            .unwrap_or(answer.text.into())
    };

    assert_eq!(say("turn on the lights").await, "Turned on Bed Light.");
    assert_eq!(say("turn it off").await, "Turned off Bed Light.");
    say(&daemon.model.cue([Step::say("Hello.")])).await;
    assert!(daemon.model.requests()[0].to_string().contains("The person is in Bedroom"));
    assert_eq!(say("set a tea timer for 3 seconds").await, "Started the tea timer, with 3 seconds to go.");
    let daemon = daemon.crash_and_start().await;
    let ended = daemon.await_rows("trigger.completed", 1).await;
    let heard = request(house::rest(Method::GET, &format!("states/{SATELLITE}"))).await.json;
    for entry in [ollama, satellite] {
        request(house::rest(Method::DELETE, &format!("config/config_entries/entry/{entry}"))).await;
    }
    assert_eq!(heard["attributes"]["said"], "Time is up on the tea timer.", "{ended:?}");
}

#[tokio::test]
async fn another_language_is_read_by_home_assistant_and_carried_out_through_the_gate() {
    house::switch("light.turn_off", BED).await;
    house::switch("cover.close_cover", "cover.garage_door").await;
    let daemon = house::linked(house::daemon(POLICY).await).await;
    for (language, area, said, reply) in [
        ("de", None, "schalte Bed Light ein", "Bed Light: Ein."),
        ("de-AT", None, "ist Bed Light an?", "Bed Light: Ein."),
        ("fr", Some("Kitchen"), "éteins la lumière", "Kitchen Lights: Éteint."),
        ("de", None, "öffne Garage Door", "I could not do that: the policy does not allow cover.open_cover"),
        ("en-GB", Some("bedroom"), "lights off", "Turned off Bed Light."),
    ] {
        let answer = said_in(&daemon, language, area, said).await;
        assert!(answer["message"]["content"].as_str().unwrap().starts_with(reply), "{said}: {answer}");
    }
    for left_to_the_model in ["schalte Bed Light nicht ein", "Licht an", "Bed Light an?"] {
        said_in(&daemon, "de", None, left_to_the_model).await;
        assert_eq!(house::state(BED).await, "off", "{left_to_the_model}");
    }
    assert_eq!(house::state("cover.garage_door").await, "closed");
    assert_eq!(daemon.rows("service.called").await.len(), 3);
}

#[tokio::test]
async fn steps_and_two_commands_work_on_real_devices() {
    house::call("light.turn_on", json!({"entity_id": BED, "color_temp_kelvin": 4000, "brightness_pct": 50}))
        .await;
    house::call("media_player.volume_set", json!({"entity_id": "media_player.walkman", "volume_level": 0.5}))
        .await;
    let daemon = house::linked(house::daemon(POLICY).await).await;
    let attribute = async |id: &str, name: &str| {
        request(house::rest(Method::GET, &format!("states/{id}"))).await.json["attributes"][name].take()
    };

    daemon.chat("make the bed light warmer and turn the walkman up by 20 percent").await;
    assert_eq!(
        [attribute(BED, "color_temp_kelvin").await, attribute("media_player.walkman", "volume_level").await],
        [json!(3500), json!(0.7)]
    );
    let refused = daemon.chat("turn off the bed light and open the garage").await;
    assert!(refused.text.contains("I did none of that: the policy does not allow"), "{refused:?}");
    assert_eq!((house::state(BED).await, daemon.rows("policy.denied").await.len()), (json!("on"), 1));

    assert!(
        daemon
            .chat("turn off the bed light in one second")
            .await
            .text
            .contains("I will see to Bed Light in 1 second.")
    );
    daemon.sees(BED, "off").await;
    assert!(daemon.model.requests().is_empty());
}
