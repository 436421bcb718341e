//! `caesar backup` and `caesar restore`.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{Daemon, notifying};

#[tokio::test]
async fn a_backup_of_a_running_daemon_is_restored_in_an_empty_folder() {
    let old = notifying().await.plugin("ping", "", "[sandbox]");
    let dotenv: String = old
        .env
        .iter()
        .filter(|(name, _)| !name.contains("PORT"))
        .map(|(name, value)| format!("{name}={value}\n"))
        .collect();
    let named = "CAESAR_AGENTS__PATH=agents.yaml\nCAESAR_PROACTIVE__AUTOMATIONS_PATH=rules\nCAESAR_METRICS__TOKEN_FILE=keys/metrics\n";
    let automation = |id| {
        format!(
            "{{id: {id}, triggers: [], actions: {{action: caesar.notify, data: {{message: !secret word}}}}}}"
        )
    };
    for (file, text) in [
        (".env", dotenv + named),
        ("keys/metrics", "0123456789-0123456789".into()),
        ("agents.yaml", "agents: {butler: {prompts: {system: prompts/butler.md}}}".into()),
        ("prompts/butler.md", "Be brief.".into()),
        ("rules/mine.yaml", automation("mine")),
        ("rules/secrets.yaml", "word: hello".into()),
        ("var/automations/asked.yaml", automation("asked").replace("!secret ", "")),
        ("var/plugins/ping/state", "kept".into()),
        ("var/plugins/ping/.cache/large", "left".into()),
        ("unrelated.txt", "left".into()),
    ] {
        old.write(file, &text);
    }
    std::os::unix::fs::symlink("nowhere", old.path("plugins/ping/link")).unwrap();
    let old = old.start().await;
    old.post("/v1/facts", json!({"key": "dog", "value": "Rex"})).await;
    old.chat("set a tea timer for an hour").await;
    let (new, archive) = (Daemon::new().await, old.path("copies/all.tar.gz").display().to_string());
    assert_eq!(old.cli(&["backup", "--to", &archive]).await.0, 0);
    assert_eq!(std::fs::metadata(&archive).unwrap().permissions().mode() & 0o077, 0);
    assert!(old.cli(&["backup", "--to", &archive]).await.1.contains("--overwrite"));
    assert_eq!(old.cli(&["restore", "--force", "--from", &archive]).await.0, 1, "it is running");

    assert!(
        new.cli(&["restore", "--from", old.path(".env").to_str().unwrap()])
            .await
            .1
            .contains("is not an archive")
    );
    new.write("policy.yaml", "{}");
    assert!(new.cli(&["restore", "--from", &archive]).await.1.contains("policy.yaml exists"));
    let (code, said) = new.cli(&["restore", "--force", "--from", &archive]).await;
    assert_eq!(
        (code, new.read("policy.yaml.old1"), new.read("var/plugins/ping/state")),
        (0, "{}".into(), "kept".into()),
        "{said}"
    );
    assert!(!new.path("unrelated.txt").exists() && !new.path("var/plugins/ping/.cache").exists());

    let new = new.start().await;
    new.actor("legion.ping", "running").await;
    let states: Vec<_> = new
        .get("/v1/automations")
        .await
        .json
        .as_array()
        .unwrap()
        .iter()
        .map(|one| one["state"].clone())
        .collect();
    assert_eq!(states, ["armed", "armed"]);
    assert!(new.get("/v1/facts").await.text.contains("Rex"));
    assert!(new.chat("how long is left on the tea timer?").await.text.contains("The tea timer has"));
}
