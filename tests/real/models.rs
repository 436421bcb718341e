//! All three wire formats on real model servers, with a model that is just able to copy its examples.

use caesar_config::Settings;
use caesar_config::settings::Task;
use caesar_llm::{Gateway, Message, Request, Role, SystemPrompt, ToolDefinition};
use parking_lot::Mutex;
use serde_json::json;

use crate::house::{self, BED};
use crate::provided;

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
                Request { tools, sink: Some(&sink), ..Request::new(Task::Chat, &system, &messages) };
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
        assert!(cut.cut_off && cut.message.tool_uses.is_empty(), "{provider} at {url}: {cut:?}");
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
