use std::process::Command;

use reqwest::Method;
use serde_json::{Value, json};

use crate::house::{self, BED};
use crate::provided;
use crate::support::{Step, request, until};

#[tokio::test]
async fn the_official_clients_work() {
    let daemon = house::daemon("{allowed_tools: [calculator], allowed_services: [lock.unlock]}")
        .await
        .callers(&[])
        .start()
        .await;
    let cue = daemon.model.cue([Step::call("calculator", json!({"expression": "17 * 23"})), Step::Echo]);
    let mut script = Command::new(provided("PYTHON"));
    script.args(["tests/fixtures/clients.py", &daemon.url, "token-of-owner", &cue]);
    let output = tokio::task::spawn_blocking(move || script.output()).await.unwrap().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!([daemon.rows("tool.called").await.len(), daemon.rows("tool.denied").await.len()], [5, 1]);
}

#[tokio::test]
async fn a_sentence_typed_into_assist_switches_a_light() {
    let daemon = house::daemon("allowed_services: [light.turn_on]")
        .await
        .callers(&[("assist", "adult")])
        .start()
        .await;
    let entry =
        house::set_up("flow", json!("ollama"), json!({"url": daemon.url, "api_key": "token-of-assist"}))
            .await;
    house::set_up(
        "subentries/flow",
        json!([entry, "conversation"]),
        json!({"name": "CAESAR", "model": "caesar"}),
    )
    .await;
    until("the agent exists", async || {
        house::state("conversation.caesar").await.as_str().filter(|&state| state != "unavailable").map(drop)
    })
    .await;
    let mut pipeline = json!({
        "type": "assist_pipeline/pipeline/create", "name": "CAESAR", "language": "en",
        "conversation_engine": "conversation.caesar", "conversation_language": "en", "prefer_local_intents": false,
    });
    for unused in [
        "stt_engine",
        "stt_language",
        "tts_engine",
        "tts_language",
        "tts_voice",
        "wake_word_entity",
        "wake_word_id",
    ] {
        pipeline[unused] = Value::Null;
    }
    let pipeline = house::command(pipeline).await[0]["result"]["id"].take();

    let call = Step::call("call_service", json!({"domain": "light", "service": "turn_on", "entity_id": BED}));
    let by_model = format!("it is dark in here {}", daemon.model.cue([call, Step::say("There you are.")]));
    for (said, reply) in [("turn on the bed light", "Turned on Bed Light."), (&by_model, "There you are.")] {
        house::switch("light.turn_off", BED).await;
        let mut run = json!({"type": "assist_pipeline/run", "start_stage": "intent", "end_stage": "intent"});
        (run["pipeline"], run["input"]) = (pipeline.clone(), json!({"text": said}));
        let events = house::command(run).await;
        let spoken = events
            .iter()
            .find_map(|event| event.pointer("/event/data/intent_output/response/speech/plain/speech"));
        assert_eq!((spoken, house::state(BED).await), (Some(&json!(reply)), json!("on")), "{events:?}");
    }
    assert!(
        daemon
            .rows("chat.completed")
            .await
            .iter()
            .all(|row| row["caller"] == "assist" && row["source"] == "ollama")
    );
    request(house::rest(Method::DELETE, &format!("config/config_entries/entry/{entry}"))).await;
}

#[tokio::test]
async fn an_ai_task_gets_structured_data_about_a_cameras_picture() {
    let daemon = house::daemon("{}").await.start().await;
    let entry = house::set_up("flow", json!("ollama"), json!({"url": daemon.url})).await;
    house::set_up(
        "subentries/flow",
        json!([entry, "ai_task_data"]),
        json!({"name": "Tasks", "model": "caesar"}),
    )
    .await;
    until("the entity exists", async || {
        house::state("ai_task.tasks").await.as_str().filter(|&state| state != "unavailable").map(drop)
    })
    .await;
    let task = json!({
        "entity_id": "ai_task.tasks",
        "task_name": "count",
        "instructions": daemon.model.cue([Step::say("```json\n{\"cars\": 2}\n```")]),
        "structure": {"cars": {"selector": {"number": {}}, "required": true}},
        "attachments": [{"media_content_id": "media-source://camera/camera.demo_camera", "media_content_type": "image/jpeg"}],
    });
    let answer =
        request(house::rest(Method::POST, "services/ai_task/generate_data?return_response").json(&task))
            .await;
    request(house::rest(Method::DELETE, &format!("config/config_entries/entry/{entry}"))).await;
    assert_eq!(answer.json["service_response"]["data"], json!({"cars": 2}), "{answer:?}");
    let asked = daemon.model.requests()[0].to_string();
    assert!(asked.contains("data:image/jpeg;base64,/9j/") && asked.contains("cars"));
}
