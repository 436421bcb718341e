use reqwest::Method;
use serde_json::{Value, json};

use crate::house::{self, BED};
use crate::support::{Step, request};

const KITCHEN: &str = "light.kitchen_lights";
const LOCK: &str = "lock.front_door";

fn service(name: &str, entity_id: &str, data: Value) -> (String, Value) {
    let (domain, service) = name.split_once('.').unwrap();
    (
        "call_service".into(),
        json!({"domain": domain, "service": service, "entity_id": entity_id, "data": data}),
    )
}

#[tokio::test]
async fn it_restores_what_it_may_and_says_why_not_of_the_rest() {
    let policy = "{allowed_tools: [undo], allowed_services: [light.*, lock.lock, button.press]}";
    let daemon = house::linked(house::daemon(policy).await).await;
    house::call(
        "light.turn_on",
        json!({"entity_id": [BED, KITCHEN], "brightness": 77, "hs_color": [30, 60]}),
    )
    .await;
    house::switch("lock.unlock", LOCK).await;
    daemon.sees(LOCK, "unlocked").await;
    let calls = vec![
        service("light.turn_on", BED, json!({"brightness": 200, "color_temp_kelvin": 3000})),
        service("light.turn_off", BED, json!({})),
        service("light.turn_on", KITCHEN, json!({"brightness": 10})),
        service("lock.lock", LOCK, json!({})),
        service("button.press", "button.push", json!({})),
    ];
    daemon.chat(&daemon.model.cue([Step::Call(calls), Step::say("Good night.")])).await;
    house::switch("light.turn_off", KITCHEN).await;
    daemon.sees(KITCHEN, "off").await;

    let undone = daemon.call("undo", json!({})).await;
    assert_eq!(undone["restored"], json!([BED]), "{undone}");
    let light = request(house::rest(Method::GET, &format!("states/{BED}"))).await.json["attributes"].take();
    assert_eq!((&light["brightness"], &light["hs_color"]), (&json!(77), &json!([30.0, 60.0])));
    for (entity_id, reason) in
        [(KITCHEN, "changed since"), (LOCK, "does not allow lock.unlock"), ("button.push", "bring back")]
    {
        assert!(undone["not_restored"][entity_id].as_str().unwrap().contains(reason), "{undone}");
    }
    assert_eq!([house::state(KITCHEN).await, house::state(LOCK).await], ["off", "locked"]);
}

#[tokio::test]
async fn nobody_can_undo_what_is_not_theirs_to_see() {
    let daemon = house::daemon("{allowed_tools: [undo], allowed_services: [light.*]}")
        .await
        .callers(&[("guest", "guest")]);
    let daemon = daemon.start().await;
    let ask = async |caller: &str, text: &str| {
        request(
            daemon
                .by(caller, Method::POST, "/v1/chat")
                .json(&json!({"messages": [{"role": "user", "content": text}]})),
        )
        .await
    };
    let undo = async |caller, input| {
        ask(caller, &daemon.model.cue([Step::call("undo", input), Step::Echo])).await.text
    };
    house::switch("light.turn_off", BED).await;
    let decision = json!({"decision_id": ask("owner", "turn on the bed light").await.json["decision_id"]});
    assert!(undo("guest", json!({})).await.contains("has changed nothing"));
    assert!(undo("guest", decision.clone()).await.contains("no such decision"));
    assert_eq!(house::state(BED).await, "on");
    undo("owner", decision).await;
    assert_eq!(house::state(BED).await, "off");
}
