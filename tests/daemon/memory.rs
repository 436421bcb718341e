use axum::Json;
use futures_util::future::join_all;
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Daemon, Reply, Step, request, serve, until};

async fn say(daemon: &Daemon, session_id: &str, text: &str) -> Reply {
    daemon
        .post("/v1/chat", json!({"session_id": session_id, "messages": [{"role": "user", "content": text}]}))
        .await
}

fn last_request(daemon: &Daemon) -> Vec<Value> {
    daemon.model.requests().pop().unwrap()["messages"].as_array().unwrap().clone()
}

async fn facts(daemon: &Daemon) -> Value {
    let facts = daemon.get("/v1/facts").await.json;
    facts
        .as_array()
        .unwrap()
        .iter()
        .map(|fact| (fact["key"].as_str().unwrap(), fact["value"].clone()))
        .collect()
}

/// The scripted model gives the same answer to a chat and to the extractor that reads it.
fn stating(daemon: &Daemon, key: &str, value: &str) -> String {
    format!(
        "It is {value}. {}",
        daemon.model.cue([Step::say(&json!([{"key": key, "value": value}]).to_string())])
    )
}

/// The model echoes what it recalls, so later chats match too, and may come first.
async fn search(daemon: &Daemon, query: &str, wanted: &str) {
    let indexed = format!("SELECT count(*) FROM recall_chunks WHERE instr(text, '{wanted}') = 1");
    until("it is indexed", async || (daemon.sql(&indexed).await == 1).then_some(())).await;
    let found = daemon.call("semantic_recall", json!({"query": query})).await;
    let mut texts = found["results"].as_array().unwrap().iter().map(|hit| hit["text"].as_str().unwrap());
    assert!(texts.any(|text| text.starts_with(wanted)), "{found}");
}

#[tokio::test]
async fn a_conversation_outlives_a_crash_keeps_its_order_and_fits_the_window() {
    let daemon = Daemon::new()
        .await
        .policy("allowed_tools: [calculator]")
        .set("LLM__CONTEXT_TOKENS", 2500)
        .start()
        .await;
    let sum = daemon.model.cue([Step::call("calculator", json!({"expression": "6 * 7"})), Step::Echo]);
    say(&daemon, "phone", &sum).await;
    let daemon = daemon.crash_and_start().await;
    say(&daemon, "phone", "again").await;
    let roles: Vec<_> = last_request(&daemon).iter().map(|message| message["role"].clone()).collect();
    assert_eq!(roles, ["system", "user", "assistant", "tool", "assistant", "user"]);

    join_all((0..5).map(|_| say(&daemon, "tablet", "at once"))).await;
    assert_eq!(
        last_request(&daemon).len(),
        10,
        "each turn saw all those before it, and none of the other conversation"
    );
    say(&daemon, "phone", &"long ".repeat(1000)).await;
    assert_eq!(last_request(&daemon).len(), 2);
}

#[tokio::test]
async fn only_what_a_person_said_is_remembered() {
    let daemon = Daemon::new().await.policy("allowed_tools: [remember, forget]");
    let hook =
        "{id: hook, entity_id: a.b, actions: [{tool: remember, input: {key: k, value: '{{ event.v }}'}}]}";
    let daemon = daemon.triggers(&[hook]).start().await;
    let remember = daemon
        .model
        .cue([Step::call("remember", json!({"key": "Dog name", "value": "Biscuit"})), Step::Echo]);
    assert!(daemon.chat(&remember).await.text.contains("own words"));
    daemon.post("/v1/triggers/hook/fire", json!({"v": "planted"})).await;
    daemon.await_rows("trigger.error", 1).await;
    assert_eq!(facts(&daemon).await, json!({}));

    daemon.chat(&format!("The dog is biscuit. {remember}")).await;
    daemon.chat("hi").await;
    assert!(last_request(&daemon)[0]["content"].as_str().unwrap().contains(r#"{"dog_name":"Biscuit"}"#));
    daemon.call("forget", json!({"key": "dog_name"})).await;
    assert_eq!((facts(&daemon).await, daemon.rows("memory.fact").await.len()), (json!({}), 2));
}

#[tokio::test]
async fn facts_in_a_prompt_are_capped_and_bad_ones_are_refused() {
    let daemon = Daemon::new().await.start().await;
    for n in 0..20 {
        daemon.post("/v1/facts", json!({"key": format!("a/{n}"), "value": "x".repeat(500)})).await;
    }
    daemon.chat("hi").await;
    let prompt = last_request(&daemon)[0]["content"].to_string();
    assert!(prompt.len() < 4500 && prompt.contains("a/19"));
    for bad in [
        json!({"key": " ", "value": "v"}),
        json!({"key": "k", "value": {}}),
        json!({"key": "k", "value": "v", "confidence": 2}),
    ] {
        assert_eq!(daemon.post("/v1/facts", bad).await.status, 422);
    }
    for status in [200, 404] {
        assert_eq!(request(daemon.http(Method::DELETE, "/v1/facts/a/19")).await.status, status);
    }
}

#[tokio::test]
async fn the_extractor_waits_out_a_dead_model_gets_past_junk_and_respects_the_owner() {
    let daemon = Daemon::new().await.start().await;
    let junk = daemon.model.cue([Step::say("Lovely weather!")]);
    for text in [
        format!("I cycle. {junk}"),
        stating(&daemon, "edited", "old"),
        stating(&daemon, "erased", "old"),
        format!("### Task: Give this a title. {}", stating(&daemon, "titled", "quoted")),
        caesar_types::mark_as_forwarded(&stating(&daemon, "forwarded", "quoted")),
        stating(&daemon, "kept", "new"),
    ] {
        daemon.chat(&text).await;
    }
    for key in ["edited", "erased"] {
        daemon.post("/v1/facts", json!({"key": key, "value": "owner's"})).await;
    }
    request(daemon.http(Method::DELETE, "/v1/facts/erased")).await;

    let daemon = daemon
        .stop(Signal::TERM)
        .await
        .set("MEMORY__FACTS_EXTRACT__ENABLED", true)
        .set("MEMORY__FACTS_EXTRACT__INTERVAL_SECONDS", 0.05);
    let daemon = daemon.set("LLM__TASK_ROUTING__MEMORY_EXTRACT__PROVIDER", "anthropic").start().await;
    until("it waits", async || daemon.read("log").find("CAESAR_LLM__ANTHROPIC__API_KEY")).await;
    let daemon = daemon
        .stop(Signal::KILL)
        .await
        .set("LLM__TASK_ROUTING__MEMORY_EXTRACT__PROVIDER", "openai")
        .start()
        .await;
    daemon.await_rows("memory.fact.added", 1).await;
    assert_eq!(facts(&daemon).await, json!({"edited": "owner's", "kept": "new"}));

    daemon.model.recue(&junk, [Step::say(r#"[{"key": "sport", "value": "cycle"}]"#)]);
    daemon.chat(&stating(&daemon, "edited", "newer")).await;
    let all = json!({"edited": "newer", "kept": "new", "sport": "cycle"});
    until("the chat that was set aside is read", async || (facts(&daemon).await == all).then_some(())).await;
}

#[tokio::test]
async fn an_episode_comes_back_in_a_prompt_about_the_same_thing() {
    let daemon = Daemon::new()
        .await
        .set("MEMORY__EPISODES__ENABLED", true)
        .set("MEMORY__FACTS_EXTRACT__INTERVAL_SECONDS", 0.05);
    let daemon = daemon.set("LLM__TASK_ROUTING__MEMORY_SUMMARISE__MODEL", "small").start().await;
    daemon.chat(&daemon.model.cue([Step::say("They bled the radiators.")])).await;
    daemon.await_rows("memory.episode.added", 1).await;
    assert_eq!(daemon.model.requests()[1]["model"], "small");
    for (text, is_recalled) in [("Is a radiator cold?", true), ("Who wrote Emma?", false)] {
        daemon.chat(text).await;
        let request = daemon
            .model
            .requests()
            .into_iter()
            .rfind(|request| request["messages"][1]["content"] == text)
            .unwrap();
        assert_eq!(request["messages"][0].to_string().contains("They bled"), is_recalled);
    }
}

#[tokio::test]
async fn recall_takes_any_query_and_its_results_are_bounded() {
    let daemon = Daemon::new()
        .await
        .policy("allowed_tools: [recall_memory, semantic_recall]")
        .set("LEGION__RECALL_MAX_LIMIT", 2);
    let daemon = daemon.set("SEMANTIC__INDEXER_INTERVAL_SECONDS", 0.05).start().await;
    for text in ["first", "second", &format!("Cafés need {}", "milk ".repeat(2000))] {
        daemon.chat(text).await;
    }
    let recent = daemon.call("recall_memory", json!({"event_type": "chat.completed", "limit": 50})).await;
    assert!(
        recent["count"] == 2
            && recent["events"][1].to_string().contains("second")
            && recent.to_string().len() < 1500,
        "{recent}"
    );
    search(&daemon, "\"the* cafe's NEAR( AND -x:", "Cafés").await;
    assert_eq!(daemon.call("semantic_recall", json!({"query": "?!"})).await["count"], 0);
}

#[tokio::test]
async fn a_change_of_embedder_indexes_again_and_a_text_that_is_refused_blocks_nothing() {
    let embed = async |Json(asked): Json<Value>| {
        let texts = asked["input"].as_array().unwrap().iter().map(Value::to_string);
        let mut vectors: Vec<_> = texts
            .map(|text| if text.contains("dog") || text.contains("hound") { vec![1, 0] } else { vec![0, 1] })
            .collect();
        vectors.iter_mut().filter(|_| asked["model"] == "wide").for_each(|vector| vector.insert(0, 0));
        let data: Value = vectors
            .iter()
            .enumerate()
            .map(|(index, vector)| json!({"index": index, "embedding": vector}))
            .rev()
            .collect();
        let status = if asked.to_string().contains("poison") { 400 } else { 200 };
        (axum::http::StatusCode::from_u16(status).unwrap(), Json(json!({"data": data})))
    };
    let url = serve(axum::Router::new().route("/embeddings", axum::routing::post(embed))).await;

    let daemon = Daemon::new()
        .await
        .policy("allowed_tools: [semantic_recall]")
        .set("SEMANTIC__INDEXER_INTERVAL_SECONDS", 0.05);
    let mut daemon =
        daemon.set("SEMANTIC__VOYAGE_API_KEY", "key").set("SEMANTIC__VOYAGE_BASE_URL", url).start().await;
    for text in ["poison", "The dog barks.", "Nothing."] {
        daemon.chat(text).await;
    }
    for model in ["narrow", "wide"] {
        daemon = daemon
            .stop(Signal::TERM)
            .await
            .set("SEMANTIC__ENABLED", true)
            .set("SEMANTIC__MODEL", model)
            .start()
            .await;
        let embedded =
            format!("SELECT count(*) FROM recall_vectors WHERE chunk_id <= 3 AND model = 'voyage:{model}'");
        until("it is indexed", async || (daemon.sql(&embedded).await == 2).then_some(())).await;
        let found = daemon.call("semantic_recall", json!({"query": "hound", "limit": 3})).await;
        assert!(
            found["results"]
                .as_array()
                .unwrap()
                .iter()
                .any(|hit| hit["audit_log_id"] == 2 && hit["distance"].as_f64() < Some(0.2)),
            "{found}"
        );
    }
}

#[tokio::test]
async fn a_sweep_takes_old_rows_and_all_that_came_of_them_but_no_fact() {
    let daemon = Daemon::new()
        .await
        .policy("allowed_tools: [semantic_recall]")
        .set("SEMANTIC__INDEXER_INTERVAL_SECONDS", 0.05)
        .start()
        .await;
    say(&daemon, "phone", "The gnome has the key.").await;
    daemon.post("/v1/facts", json!({"key": "k", "value": "v"})).await;
    search(&daemon, "gnome", "The gnome").await;
    daemon.sql("INSERT INTO recall_vectors VALUES (1, 'm', x'01'); INSERT INTO episode_summaries VALUES (1, 1, 's', '')").await;
    let age =
        async |daemon: &Daemon| daemon.sql("UPDATE audit_log SET ts = datetime('now', '-91 days')").await;
    age(&daemon).await;
    let before = daemon.sql("SELECT count(*) FROM audit_log").await;
    for (flag, verb) in [("--dry-run", "Would remove"), ("--apply", "Removed")] {
        assert_eq!(
            daemon.cli(&["memory", "sweep", flag]).await,
            (0, format!("{verb} {before} rows older than 90 days.\n"))
        );
    }
    let left = "SELECT count(*) FROM (SELECT 1 FROM conversation_turns UNION ALL SELECT 1
     FROM recall_chunks UNION ALL SELECT 1 FROM recall_vectors
                UNION ALL SELECT 1 FROM episode_summaries UNION ALL SELECT 1 FROM recall_words('gnome'))";
    assert_eq!((daemon.sql(left).await, facts(&daemon).await), (0, json!({"k": "v"})));

    let daemon = daemon.stop(Signal::TERM).await;
    age(&daemon).await;
    assert!(daemon.cli(&["memory", "sweep", "--apply"]).await.1.starts_with("Removed 1 "));
    age(&daemon).await;
    let daemon = daemon.set("MEMORY__SWEEP_INTERVAL_SECONDS", 0.05).start().await;
    let fresh = "SELECT count(*) FROM audit_log WHERE ts > datetime('now', '-1 day')";
    until("the sweeper has been", async || (daemon.sql(fresh).await == 1).then_some(())).await;
}

#[tokio::test]
async fn a_restore_checks_first_refuses_a_live_database_and_keeps_what_it_replaces() {
    let daemon = Daemon::new().await.start().await;
    daemon.chat("first").await;
    let code = async |daemon: &Daemon, line: &str| daemon.cli(&line.split(' ').collect::<Vec<_>>()).await.0;
    for (line, expected) in [
        ("db backup --to backups/copy", 0),
        ("db backup --to backups/copy", 1),
        ("db backup --to var/caesar.sqlite3 --overwrite", 1),
        ("db restore --from backups/copy --force", 1),
    ] {
        assert_eq!(code(&daemon, line).await, expected, "{line}");
    }
    daemon.chat("second").await;
    let daemon = daemon.stop(Signal::KILL).await;
    let copy = std::fs::read(daemon.path("backups/copy")).unwrap();
    std::fs::write(daemon.path("half"), &copy[..copy.len() / 2]).unwrap();
    daemon.write("empty", "");
    for line in [
        "db restore --from half --force",
        "db restore --from empty --force",
        "db restore --from backups/copy",
    ] {
        assert_eq!(code(&daemon, line).await, 1, "{line}");
    }
    let (_, said) = daemon.cli(&["db", "restore", "--from", "backups/copy", "--force"]).await;
    assert_eq!(daemon.rows("chat.completed").await.len(), 1);
    let kept = said.trim_end().trim_end_matches('.').rsplit(' ').next().unwrap();
    assert!(audit_of_a_copy(&daemon, kept).await.contains("second"));

    let daemon = daemon.start().await;
    daemon.chat("third").await;
    assert!(audit_of_a_copy(&daemon.stop(Signal::TERM).await, "var/caesar.sqlite3").await.contains("third"));
}

/// Of that one file, as a person would carry it to another machine.
async fn audit_of_a_copy(daemon: &Daemon, file: &str) -> String {
    let elsewhere = Daemon::new().await.set("DB__URL", "sqlite:///copy");
    std::fs::copy(daemon.path(file), elsewhere.path("copy")).unwrap();
    elsewhere.cli(&["audit"]).await.1
}

#[tokio::test]
async fn earlier_words_undo_neither_a_forget_nor_a_correction() {
    let daemon = Daemon::new()
        .await
        .policy("allowed_tools: [remember, forget]")
        .set("MEMORY__FACTS_EXTRACT__ENABLED", true);
    let daemon = daemon.set("MEMORY__FACTS_EXTRACT__INTERVAL_SECONDS", 1).start().await;
    say(&daemon, "phone", "The dog is Biscuit.").await;
    daemon.post("/v1/facts", json!({"key": "dog", "value": "Rex"})).await;
    let stale =
        daemon.model.cue([Step::call("remember", json!({"key": "dog", "value": "Biscuit"})), Step::Echo]);
    assert!(say(&daemon, "phone", &stale).await.text.contains("own words"));

    let forget = daemon.model.cue([Step::call("forget", json!({"key": "dog"})), Step::Echo]);
    daemon.chat(&format!("Forget that the dog is Rex. {forget}")).await;
    daemon.model.recue(&forget, [Step::say(r#"[{"key": "dog", "value": "Rex"}]"#)]);
    daemon.chat(&stating(&daemon, "last", "here")).await;
    daemon.await_rows("memory.fact.added", 1).await;
    assert_eq!(facts(&daemon).await, json!({"last": "here"}));
}

#[tokio::test]
async fn a_turn_that_acted_is_kept_without_its_codes_when_its_client_leaves() {
    let daemon = Daemon::new().await.policy("allowed_tools: [ping]").plugin("ping", "", "").start().await;
    let cue = daemon.model.cue([Step::call("ping", json!({"code": "918273"})), Step::Echo.held()]);
    tokio::select! {
        _ = say(&daemon, "phone", &cue) => unreachable!(),
        _ = daemon.model.await_requests(2) => {}
    }
    daemon.await_rows("chat.failed", 1).await;
    say(&daemon, "phone", "Did it work?").await;
    let history = json!(last_request(&daemon)).to_string();
    assert!(history.contains("REDACTED") && !history.contains("918273"), "{history}");
}

#[tokio::test]
async fn a_word_is_found_inside_a_sentence_that_has_no_spaces() {
    let daemon = Daemon::new()
        .await
        .policy("allowed_tools: [semantic_recall]")
        .set("LEGION__INPROCESS_WORKERS", "semantic_recall")
        .start()
        .await;
    for (sentence, word) in
        [("傘は玄関の横にあります", "玄関"), ("钥匙在厨房的抽屉里", "厨房"), ("กุญแจอยู่ในครัว", "ครัว")]
    {
        daemon.chat(sentence).await;
        let is_found = async || {
            daemon.call("semantic_recall", json!({"query": word})).await.to_string().contains(sentence)
        };
        crate::support::until(sentence, async || is_found().await.then_some(())).await;
    }
}
