use std::process::Command;

use serde_json::{Value, json};

use crate::provided;
use crate::server::Server;
use crate::support::{Daemon, HOOK_TOKEN, Step, free_port, request, until};

fn succeeds(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

#[tokio::test]
async fn the_api_description_and_the_alert_rules_are_valid() {
    let daemon = Daemon::new().await.start().await;
    daemon.write("openapi.json", &daemon.get("/openapi.json").await.text);
    succeeds(
        Command::new(provided("PYTHON"))
            .args(["-m", "openapi_spec_validator"])
            .arg(daemon.path("openapi.json")),
    );
    succeeds(Command::new("promtool").args(["test", "rules", "tests/fixtures/alerts.yml"]));
}

#[tokio::test]
async fn prometheus_scrapes_every_metric_that_the_dashboard_shows_and_alerts_on_a_quarantine() {
    let daemon =
        Daemon::new().await.policy("allowed_tools: [calculator]").set("SUPERVISION__MAX_RESTARTS", 0);
    let cue = daemon.model.cue([Step::call("calculator", json!({"expression": "1"})), Step::Echo]);
    let daemon =
        daemon.triggers(&[&format!("{{id: a, bearer_token: {HOOK_TOKEN}, prompt: {cue}}}")]).start().await;
    daemon.hook("a", json!({})).await;
    daemon.await_rows("trigger.completed", 1).await;
    daemon.post("/v1/actors/legion.calculator/kill", json!({})).await;
    daemon.write("metrics", &daemon.get("/metrics").await.text);
    succeeds(
        Command::new("promtool")
            .args(["check", "metrics"])
            .stdin(std::fs::File::open(daemon.path("metrics")).unwrap()),
    );

    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/prometheus-alerts.yml")],
        "scrape_configs": [{"job_name": "caesar", "static_configs": [{"targets": [daemon.url["http://".len()..]]}]}],
    });
    daemon.write("prometheus.yml", &config.to_string());
    let port = free_port();
    let flags = [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=tsdb",
        &format!("--web.listen-address=127.0.0.1:{port}"),
    ];
    let _prometheus =
        Server::listening(port, Command::new("prometheus").args(flags).current_dir(daemon.path(""))).await;
    let query = async |expression: &str| {
        request(
            crate::client()
                .get(format!("http://127.0.0.1:{port}/api/v1/query"))
                .query(&[("query", expression)]),
        )
        .await
        .json
    };
    let has_series = async |expression: &str| query(expression).await["data"]["result"].get(0).is_some();
    until("it alerts", async || has_series("ALERTS{alertname='CaesarActorQuarantined'}").await.then_some(()))
        .await;

    let dashboard: Value = serde_json::from_str(include_str!("../../deploy/grafana-dashboard.json")).unwrap();
    for panel in dashboard["panels"].as_array().unwrap() {
        let expression = panel["targets"][0]["expr"].as_str().unwrap();
        let metric = expression
            .split(['(', '[', '{', ' ', ')'])
            .find(|word| word.starts_with("caesar_") || word.starts_with("process_"));
        assert!(
            query(expression).await["status"] == "success" && has_series(metric.unwrap()).await,
            "{expression}"
        );
    }
}
