//! What a plugin's resolvers and an access check add to a turn.

use std::time::Instant;

use reqwest::Method;
use serde_json::json;

use crate::figures::{milliseconds, report};
use crate::support::{Daemon, request};

pub(crate) async fn run(scale: usize) {
    let names: Vec<_> = (0..3 * scale).map(|n| format!("r{n}")).collect();
    let resolvers: serde_json::Value = names.iter().map(|name| (name, json!({}))).collect();
    let agents = json!({"plain": {}, "guarded": {"protected": true, "prompts": {"system": "p.md"}}});
    let daemon = Daemon::new().await.agents(&json!({"resolvers": resolvers, "agents": agents}).to_string());
    daemon.write("p.md", &names.iter().map(|name| format!("{{{{{name}}}}} ")).collect::<String>());
    let daemon = daemon
        .plugin("house", "", &format!("[provides]\naccess = true\nresolvers = {names:?}"))
        .start()
        .await;
    let mut times = [Vec::new(), Vec::new()];
    for round in 0..2000 {
        let (agent, began) = (["plain", "guarded"][round % 2], Instant::now());
        let body = json!({"messages": [{"role": "user", "content": "hello"}], "agent": agent});
        let chat = daemon.http(Method::POST, "/v1/chat").header("x-allow", "true").header("x-value", "v");
        assert_eq!(request(chat.json(&body)).await.status, 200);
        times[round % 2].push(began.elapsed());
    }
    let [plain, guarded] = times.map(|times| milliseconds(times, 50));
    report(&format!("{} resolvers and an access check add, median", names.len()), guarded - plain, "ms");
}
