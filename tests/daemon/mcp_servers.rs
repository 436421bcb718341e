//! Plugins that are reached by URL.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use axum::Json;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use serde_json::{Value, json};

use crate::support::{Daemon, serve};

#[tokio::test]
async fn the_first_call_after_a_servers_restart_is_made_once() {
    // The specification says 404 for a session that is gone, and older servers say 400.
    for refusal in [StatusCode::NOT_FOUND, StatusCode::BAD_REQUEST] {
        let (boots, calls) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
        let state = (boots.clone(), calls.clone());
        let answer = move |headers: HeaderMap, Json(request): Json<Value>| async move {
            let session = state.0.load(Relaxed).to_string();
            let result = match request["method"].as_str().unwrap() {
                "initialize" => json!({
                    "protocolVersion": "2025-06-18",
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "far", "version": "1"},
                }),
                _ if headers["mcp-session-id"] != session => return refusal.into_response(),
                "tools/list" => json!({"tools": [{"name": "count", "inputSchema": {"type": "object"}}]}),
                "tools/call" => {
                    json!({"content": [], "structuredContent": {"n": state.1.fetch_add(1, Relaxed) + 1}})
                }
                _ => return StatusCode::ACCEPTED.into_response(),
            };
            let body = json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
            ([("mcp-session-id", session)], Json(body)).into_response()
        };
        let url = serve(axum::Router::new().route("/mcp", axum::routing::post(answer))).await;
        let daemon = Daemon::new().await.policy("allowed_tools: [count]");
        let manifest = "worker_id = 'far'\nversion = '1'\nrequires_caesar = '>=2'\ncapabilities = ['count']";
        daemon.write("plugins/far/plugin.toml", &format!("{manifest}\nurl = '{url}/mcp'"));
        let daemon = daemon.start().await;
        daemon.actor("legion.far", "running").await;
        assert_eq!(daemon.call("count", json!({})).await, json!({"n": 1}));
        boots.fetch_add(1, Relaxed);
        assert_eq!(daemon.call("count", json!({})).await, json!({"n": 2}), "{refusal}");
        assert_eq!(calls.load(Relaxed), 2);
    }
}
