use reqwest::Method;
use serde_json::json;

use crate::support::{Daemon, free_port, request};

#[tokio::test]
async fn bad_bodies_get_a_clear_status_and_reach_no_model() {
    let daemon = Daemon::new().await.start().await;
    let said = |content: &str| json!({"messages": [{"role": "user", "content": content}]}).to_string();
    let deep =
        format!(r#"{{"messages": [{{"role": "assistant", "tool_uses": [{{"input": {}"#, "[".repeat(100_000));
    for (body, status) in [
        (String::new(), 422),
        (r#"{"messages": []}"#.into(), 422),
        (said("hi").replace("user", "emperor"), 422),
        (deep, 422),
        (said(&"x".repeat(3 << 20)), 413),
    ] {
        let reply = request(daemon.http(Method::POST, "/v1/chat").body(body)).await;
        assert!(reply.status == status && reply.json["detail"].is_string(), "{reply:?}");
    }
    for (path, status) in [("/v1/nothing", 404), ("/v1/chat", 405), ("/v1/devices", 503)] {
        let reply = daemon.get(path).await;
        assert!(reply.status == status && reply.json["detail"].is_string(), "{reply:?}");
    }
    assert!(daemon.model.requests().is_empty());
}

#[tokio::test]
async fn tokens_guard_the_api_and_the_metrics_and_stay_out_of_the_log() {
    let daemon =
        Daemon::new().await.set("SERVER__TOKEN", "api-secret").set("METRICS__TOKEN", "metrics-secret");
    let daemon = daemon.set("LOG__LEVEL", "trace").start().await;
    for (path, token, status) in [
        ("/v1/actors", "", 401),
        ("/v1/actors", "metrics-secret", 401),
        ("/v1/actors", "api-secret", 200),
        ("/v1/nothing", "", 401),
        ("/metrics", "", 401),
        ("/metrics", "metrics-secret", 200),
        ("/healthz", "", 200),
    ] {
        assert_eq!(
            request(daemon.http(Method::GET, path).bearer_auth(token)).await.status,
            status,
            "{path} {token}"
        );
    }
    assert_eq!(daemon.cli(&["chat", "hi"]).await, (0, "Hello.\n".into()));
    assert!(!daemon.read("log").contains("-secret"));
}

#[tokio::test]
async fn with_no_token_only_local_pages_and_addresses_are_served() {
    let daemon = Daemon::new().await.start().await;
    for (header, value, status) in [
        ("host", "localhost:1", 200),
        ("host", "[::1]:1", 200),
        ("host", "rebound.example", 403),
        ("host", "127.0.0.1.example", 403),
        ("origin", daemon.url.as_str(), 200),
        ("origin", "http://page.example", 403),
        ("origin", "null", 403),
    ] {
        assert_eq!(
            request(daemon.http(Method::GET, "/v1/actors").header(header, value)).await.status,
            status,
            "{value}"
        );
    }
    let (code, said) = daemon.cli(&["praetor", "serve", "--host", "0.0.0.0"]).await;
    assert!(code == 1 && said.contains("CAESAR_SERVER__TOKEN"));
}

#[tokio::test]
async fn while_home_assistant_is_down_the_rest_works_and_policy_still_speaks_first() {
    let daemon =
        Daemon::new().await.set("HA__URL", format!("http://127.0.0.1:{}", free_port())).set("HA__TOKEN", "x");
    let daemon = daemon.policy("allowed_services: [light.turn_on]").start().await;
    assert_eq!(daemon.actor("home.link", "waiting").await["restarts"], 0);
    assert_eq!(daemon.get("/healthz").await.json["status"], "degraded");
    assert_eq!(daemon.chat("hi").await.status, 200);
    for (service, status) in [("turn_on", 503), ("turn_off", 403)] {
        let call = json!({"domain": "light", "service": service, "entity_id": "light.a"});
        assert_eq!(daemon.post("/v1/devices/services", call).await.status, status);
    }
    assert!(daemon.rows("tool.intent").await.is_empty());
}
