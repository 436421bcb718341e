use serde_json::json;

use crate::house::{self, BED};
use crate::support::{Step, request};

const POLICY: &str = "
allowed_services: [light.*, cover.*, fan.*, climate.*, media_player.*, vacuum.*, valve.*, lock.lock, todo.*]
allowed_tools: [get_states]";

#[tokio::test]
async fn plain_commands_work_on_real_devices_with_no_model() {
    house::command(
        json!({"type": "config/entity_registry/update", "entity_id": BED, "aliases": [null, "Night Owl"]}),
    )
    .await;
    let list = house::set_up("flow", json!("local_todo"), json!({"todo_list_name": "Shopping List"})).await;
    let daemon = house::linked(house::daemon(POLICY).await).await;
    for (said, reply) in [
        ("turn off the night owl", "Turned off Bed Light."),
        ("is the bedroom light on?", "No, Bed Light is off."),
        ("set the lights upstairs to 40%", "Set Bed Light to 40%."),
        ("make the bed light blue", "Set Bed Light to blue."),
        ("close the garage", "Closed Garage Door."),
        ("is the garage open?", "No, Garage Door is closed."),
        ("lock the back door", "Locked Back Door."),
        ("unlock the back door", "I could not do that: the policy does not allow lock.unlock"),
        ("set the bedroom fan to 100 percent", "Set Ceiling Fan to 100%."),
        ("set the bedroom to 19 degrees", "Set HeatPump to 19°."),
        ("how warm is the bedroom?", "HeatPump is 25°."),
        ("pause the walkman", "Paused Walkman."),
        ("set the walkman volume to 30", "Set the volume of Walkman to 30%."),
        ("start demo vacuum 0 ground floor", "Started Demo vacuum 0 ground floor."),
        ("add Oat milk to my shopping list", "Added Oat milk to Shopping List."),
        ("what's on the shopping list?", "Shopping List has Oat milk."),
        ("cross Oat milk off the shopping list", "Ticked off Oat milk on Shopping List."),
    ] {
        let answer = daemon.chat(said).await.json;
        assert!(
            answer["message"]["content"].as_str().unwrap().starts_with(reply) && answer["model"] == "reflex",
            "{said}: {answer}"
        );
    }
    assert!(daemon.model.requests().is_empty());
    request(house::rest(reqwest::Method::DELETE, &format!("config/config_entries/entry/{list}"))).await;

    let decision = daemon.rows("chat.completed").await[0]["decision_id"].take();
    daemon.write("none.yaml", "");
    assert!(
        daemon
            .cli(&["replay", decision.as_str().unwrap(), "--policy", "none.yaml"])
            .await
            .1
            .contains("It diverged")
    );
}

#[tokio::test]
async fn the_reflex_keeps_to_an_agents_limits_stays_out_of_an_answer_and_can_be_switched_off() {
    house::switch("light.turn_off", BED).await;
    let agents = "agents: {reader: {tools: [get_states]}, doer: {services: [light.turn_off]}}";
    let daemon = house::linked(house::daemon(POLICY).await.agents(agents)).await;
    let say = async |agent: &str, text: &str| {
        daemon
            .post(
                "/v1/chat",
                json!({"messages": [{"role": "user", "content": text}], "agent": agent, "session_id": "s"}),
            )
            .await
            .json
    };
    assert!(say("reader", "bed light on").await.to_string().contains("not among the services"));
    assert_eq!(say("", "bed light off").await["agent"], "doer");
    assert_eq!(say("", "bed light on").await["model"], "scripted");
    say("doer", &daemon.model.cue([Step::say("What shall I write down?")])).await;
    assert_eq!(say("doer", "bed light off").await["model"], "scripted");
    assert_eq!(house::state(BED).await, "off");

    let daemon = house::linked(house::daemon(POLICY).await.set("REFLEX__ENABLED", false)).await;
    assert_eq!(daemon.chat("turn on the bed light").await.json["model"], "scripted");
}

#[tokio::test]
async fn a_language_file_takes_the_place_of_english() {
    let daemon =
        crate::house::daemon("allowed_services: [light.*]").await.set("REFLEX__LANGUAGE_PATH", "pirate.yaml");
    daemon.write("pirate.yaml", &caesar_reflex::Language::ENGLISH.replace("turn: turn|", "turn: hoist|"));
    let daemon = crate::house::linked(daemon).await;
    daemon.chat("hoist on the bed light").await;
    assert_eq!((daemon.rows("service.called").await.len(), daemon.model.requests().len()), (1, 0));
}
