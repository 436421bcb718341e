use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::{Daemon, Step, free_port, until};

#[tokio::test]
async fn up_in_an_empty_folder_sets_up_serves_and_says_what_is_next() {
    let daemon = Daemon::new().await.start_as(&["up"]).await;
    let said =
        until("it has reported", async || Some(daemon.read("out")).filter(|out| out.contains("caesar chat")))
            .await;
    assert!(said.contains("scripted on openai") && said.contains("set CAESAR_HA__URL"), "{said}");
    assert_eq!(daemon.call("calculator", json!({"expression": "2 ** 5"})).await["value"], 32);
    assert_eq!(daemon.get("/healthz").await.json, json!({"status": "ok", "version": "2.0.0"}));
}

#[tokio::test]
async fn init_keeps_secrets_private_and_never_loses_a_file() {
    let daemon = Daemon::new().await;
    assert_eq!(daemon.cli(&["init"]).await.0, 0);
    for name in [".env", "praetor.nkey", "triggers.yaml"] {
        assert_eq!(daemon.path(name).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    assert_eq!(daemon.cli(&["check"]).await.0, 0);

    daemon.write(".env", "# mine");
    assert_eq!((daemon.cli(&["init"]).await.0, daemon.read(".env").as_str()), (1, "# mine"));
    assert_eq!((daemon.cli(&["init", "--force"]).await.0, daemon.read(".env.old1").as_str()), (0, "# mine"));
}

#[tokio::test]
async fn check_is_offline_and_doctor_is_not() {
    let daemon =
        Daemon::new().await.set("HA__URL", format!("http://127.0.0.1:{}", free_port())).set("HA__TOKEN", "x");
    let daemon = daemon.policy("allowed_services: [scene.apply]").set("LLM__MODLE", "x");
    let (code, said) = daemon.cli(&["check"]).await;
    assert!(
        code == 0
            && said.contains("can reach any entity")
            && said.contains("did you mean CAESAR_LLM__MODEL?"),
        "{said}"
    );

    let (code, said) = daemon.cli(&["doctor", "--json"]).await;
    let report: Value = serde_json::from_str(&said).unwrap();
    let failed = report["findings"].as_array().unwrap().iter().filter(|finding| finding["level"] == "error");
    assert_eq!(
        (code, failed.map(|finding| &finding["subject"]).collect()),
        (1, vec![&json!("home assistant")])
    );
}

#[tokio::test]
async fn chat_status_and_audit_show_the_daemon() {
    let daemon = Daemon::new().await;
    let (code, said) = daemon.cli(&["status"]).await;
    assert!(code == 1 && said.contains("caesar up"), "{said}");
    assert_eq!(daemon.cli(&["no-such-command"]).await.0, 2);

    let daemon = daemon.start().await;
    assert_eq!(
        daemon.cli(&["chat", &daemon.model.cue([Step::say("a\u{1b}[2Jb")])]).await,
        (0, "a\\u001b[2Jb\n".into())
    );
    assert!(daemon.cli(&["status"]).await.1.contains("\n    legion.calculator "));
    assert!(daemon.cli(&["audit"]).await.1.contains(" → a\\u001b[2Jb  ["));
    let rows: Value =
        serde_json::from_str(&daemon.cli(&["audit", "--json", "--type", "chat"]).await.1).unwrap();
    assert_eq!(rows[0]["payload"]["reply"], "a\u{1b}[2Jb");
}

#[tokio::test]
async fn audit_follows_new_rows() {
    let daemon = Daemon::new().await.start().await;
    daemon.chat("first").await;
    let out = std::fs::File::create(daemon.path("followed")).unwrap();
    let mut follower =
        daemon.command(&["audit", "--follow", "--json", "--type", "chat"]).stdout(out).spawn().unwrap();
    until("it shows the old row", async || daemon.read("followed").find("first")).await;
    daemon.chat("second").await;
    until("it shows the new row", async || daemon.read("followed").find("second")).await;
    follower.kill().unwrap();
    follower.wait().unwrap();
    assert_eq!(daemon.read("followed").lines().count(), 2);
}
