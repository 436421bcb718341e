use serde_json::json;

use crate::support::{Daemon, until};

pub(crate) async fn finds_a_chat_that_shares_no_word(daemon: Daemon) -> Daemon {
    let daemon =
        daemon.policy("allowed_tools: [semantic_recall]").set("SEMANTIC__ENABLED", true).start().await;
    for text in
        ["Bins go out on Tuesday.", "Our dog likes carrots.", "Boiler pressure should stay near 1.4 bar."]
    {
        daemon.chat(text).await;
    }
    until("all are embedded", async || {
        (daemon.sql("SELECT count(*) FROM recall_vectors").await == 3).then_some(())
    })
    .await;
    let found = daemon.call("semantic_recall", json!({"query": "What does the puppy eat?"})).await;
    assert!(found["results"][0]["text"].as_str().unwrap().starts_with("Our dog"), "{found}");
    daemon
}

#[tokio::test]
async fn the_local_model_is_fetched_and_gives_its_published_vector() {
    let daemon = finds_a_chat_that_shares_no_word(Daemon::new().await).await;
    daemon.sql("INSERT INTO recall_chunks (audit_log_id, is_episode, text) VALUES (1, 1, 'This is an example sentence')").await;
    daemon.chat("wake the indexer").await;
    let select = "SELECT vector FROM recall_vectors JOIN recall_chunks ON id = chunk_id WHERE is_episode";
    let bytes: Vec<u8> = until("it is embedded", async || {
        sqlx::query_scalar(select).fetch_optional(&mut daemon.database().await).await.unwrap()
    })
    .await;
    let vector: Vec<_> = bytes.into_iter().map(|byte| f64::from(byte.cast_signed())).collect();
    let length = vector.iter().map(|x| x * x).sum::<f64>().sqrt();
    for (seen, published) in vector.iter().zip([0.0677, 0.0633, 0.0487]) {
        assert!((seen / length - published).abs() < 0.001, "{} for {published}", seen / length);
    }
}
