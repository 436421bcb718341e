//! All four wire formats on real model servers, with a model that is just able to copy its examples.

use caesar_config::Settings;
use caesar_config::settings::ModelTask;
use caesar_llm::{Gateway, Message, Request, Role, StopReason, SystemPrompt, ToolDefinition};
use parking_lot::Mutex;
use serde_json::json;

use crate::house::{self, BED};
use crate::provided;
use crate::support::{Daemon, House, PIXEL, notifying, request};

fn servers() -> [(&'static str, String); 5] {
    let (ollama, llama) = (provided("OLLAMA_URL"), provided("LLAMA_URL"));
    [
        ("OLLAMA", ollama.clone()),
        ("OPENAI", format!("{ollama}/v1")),
        ("ANTHROPIC", ollama),
        ("OPENAI", format!("{llama}/v1")),
        ("ANTHROPIC", llama),
    ]
}

#[tokio::test]
async fn a_real_model_turns_on_a_real_light() {
    for (provider, url) in servers() {
        house::switch("light.turn_off", BED).await;
        let daemon = house::daemon("allowed_services: [light.turn_on]").await.set("LLM__PROVIDER", provider);
        let daemon = daemon
            .set(&format!("LLM__{provider}__BASE_URL"), &url)
            .set("LLM__MODEL", "smollm2")
            .set("LLM__MAX_TOKENS", 96);
        let daemon = house::linked(daemon).await;
        let (code, said) = daemon.cli(&["chat", "turn on the bed_light light"]).await;
        assert_eq!((code, house::state(BED).await), (0, json!("on")), "{provider} at {url}: {said}");
    }
}

#[tokio::test]
async fn text_and_calls_stream_and_a_cut_off_call_is_dropped() {
    let schema = json!({
        "type": "object",
        "properties": {"expression": {"type": "string"}},
        "required": ["expression"],
    });
    let tools = [ToolDefinition { name: "calculator", description: "Does sums.", input_schema: &schema }];
    let system = SystemPrompt { stable: "You are a helpful assistant.".into(), volatile: String::new() };
    for (provider, url) in servers() {
        let ask = async |text: &str, tools: &[ToolDefinition<'_>], max_tokens: &str| {
            let base_url = format!("CAESAR_LLM__{provider}__BASE_URL");
            let variables = [
                (&*base_url, &*url),
                ("CAESAR_LLM__MODEL", "smollm2"),
                ("CAESAR_LLM__MAX_TOKENS", max_tokens),
            ];
            let (messages, pieces) = ([Message::new(Role::User, text)], Mutex::new(Vec::new()));
            let sink = |piece: &str| pieces.lock().push(piece.to_owned());
            let request =
                Request { tools, sink: Some(&sink), ..Request::new(ModelTask::Chat, &system, &messages) };
            let completion =
                Gateway::new(Settings::from_variables(variables).unwrap().llm).complete(request).await;
            (completion.unwrap_or_else(|error| panic!("{provider} at {url}: {error}")), pieces.lock().clone())
        };
        let (words, pieces) = ask("What is a lamp?", &[], "24").await;
        assert!(
            pieces.len() > 1 && pieces.concat() == words.message.content,
            "{provider} at {url}: {pieces:?}"
        );
        assert!(words.usage.input_tokens > 0 && words.usage.output_tokens > 0, "{provider} at {url}");

        let (call, _) = ask("what is 17 * 23?", &tools, "96").await;
        assert_eq!(call.message.tool_uses[0].input, json!({"expression": "17 * 23"}), "{provider} at {url}");
        let (cut, _) = ask("what is 17 * 23?", &tools, "22").await;
        assert!(
            cut.stop_reason == StopReason::HitTokenLimit && cut.message.tool_uses.is_empty(),
            "{provider} at {url}: {cut:?}"
        );
    }
}

#[tokio::test]
async fn ollama_embeds() {
    let daemon = crate::support::Daemon::new().await.set("SEMANTIC__PROVIDER", "ollama");
    crate::memory::finds_a_chat_that_shares_no_word(
        daemon.set("LLM__OLLAMA__BASE_URL", provided("OLLAMA_URL")),
    )
    .await;
}

#[tokio::test]
async fn the_responses_api_turns_on_a_real_light() {
    for url in [provided("OLLAMA_URL"), provided("LLAMA_URL")] {
        house::switch("light.turn_off", BED).await;
        let daemon =
            house::daemon("allowed_services: [light.turn_on]").await.set("LLM__OPENAI__API", "responses");
        let daemon = daemon.set("LLM__OPENAI__BASE_URL", format!("{url}/v1")).set("LLM__MODEL", "smollm2");
        let daemon = house::linked(daemon.set("LLM__MAX_TOKENS", 96).set("REFLEX__ENABLED", false)).await;
        let (code, said) = daemon.cli(&["chat", "turn on the bed_light light"]).await;
        assert_eq!((code, house::state(BED).await), (0, json!("on")), "{url}: {said}");
    }
}

#[tokio::test]
async fn a_model_without_vision_says_so() {
    // Ollama's other routes drop the picture, and have no way to ask whether the model can see.
    let can_tell =
        |(provider, url): &(&str, String)| *provider == "OLLAMA" || url.starts_with(&provided("LLAMA_URL"));
    for (provider, url) in servers().into_iter().filter(can_tell) {
        let daemon = Daemon::new().await.set("LLM__PROVIDER", provider).set("LLM__MODEL", "smollm2");
        let daemon =
            daemon.set(&format!("LLM__{provider}__BASE_URL"), &url).set("LLM__MAX_TOKENS", 16).start().await;
        let reply = daemon
            .post("/api/chat", json!({"messages": [{"role": "user", "content": "What?", "images": [PIXEL]}]}))
            .await;
        assert_eq!(
            (reply.status, &reply.json["error"]),
            (422, &json!("This language model cannot see pictures.")),
            "{provider} at {url}: {reply:?}"
        );
    }
}

#[tokio::test]
async fn the_prompt_with_all_its_tools_suits_a_small_model() {
    let large = House::start().await;
    let domains = ["light", "switch", "cover", "sensor", "lock", "camera", "calendar", "weather"];
    for (n, domain) in domains.iter().cycle().take(5000).enumerate() {
        let attributes = json!({"friendly_name": format!("Upstairs thing {n}"), "state_class": "total"});
        large.put_raw(json!({"entity_id": format!("{domain}.energy_thing_{n}"), "state": "on", "attributes": attributes}));
    }
    let rig = notifying().await.set("HA__URL", provided("HA_URL")).set("HA__TOKEN", provided("HA_TOKEN"));
    for (daemon, limit) in [(rig, 4000), (notifying().await.at(&large), 6000)] {
        let daemon = house::linked(daemon.policy(house::STARTER_POLICY)).await;
        daemon.chat("Good day.").await;
        let sent = daemon.model.requests().remove(0);
        let content = format!("{}{}", sent["messages"][0]["content"].as_str().unwrap(), sent["tools"]);
        let counting = crate::client()
            .post(format!("{}/tokenize", provided("LLAMA_URL")))
            .json(&json!({"content": content}));
        let (tokens, tools) = (
            request(counting).await.json["tokens"].as_array().unwrap().len(),
            sent["tools"].as_array().unwrap().len(),
        );
        println!("{tokens} tokens, with {tools} tools");
        assert!(tokens < limit && tools >= 15, "{tokens} tokens, {tools} tools: {content}");
    }
}
