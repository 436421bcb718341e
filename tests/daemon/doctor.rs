use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::support::{Daemon, House, serve};

#[tokio::test]
async fn it_makes_a_tool_turn_and_says_what_to_change() {
    let complete = async |Json(request): Json<Value>| {
        let call = json!({"id": "a", "function": {"name": "get_temperature", "arguments": "{\"room\": \"cellar\"}"}});
        let result = request["messages"][3]["content"].clone();
        let message =
            if result.is_null() { json!({"tool_calls": [call]}) } else { json!({"content": result}) };
        Json(json!({"choices": [{"message": message}]}))
    };
    let capable =
        serve(Router::new().route("/chat/completions", post(complete)).route("/models", get(async || "{}")))
            .await;
    let daemon = Daemon::new().await;
    let said = daemon.cli(&["doctor"]).await.1;
    assert!(said.contains("scripted did not call the tool; set CAESAR_LLM__MODEL"), "{said}");
    let said = daemon.set("LLM__OPENAI__BASE_URL", capable).cli(&["doctor"]).await.1;
    assert!(said.contains("scripted called a tool and used its result"), "{said}");
}

#[tokio::test]
async fn it_names_what_is_hidden_that_owners_usually_want() {
    let house = House::start().await;
    house.put("lock.front", "locked");
    house.put("sensor.mains", "400");
    let said = Daemon::new().await.at(&house).policy("readable: [lock.*]").cli(&["doctor"]).await.1;
    assert!(
        said.contains("cannot see: power (1, such as sensor.mains); to show any, add it to readable"),
        "{said}"
    );
}
