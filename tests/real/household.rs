//! `examples/household`, from `generate` to a chat.

use std::process::Command;

use reqwest::Method;
use serde_json::json;

use crate::house::{self, BED};
use crate::support::{Step, request};

#[tokio::test]
async fn the_example_is_generated_edited_generated_again_and_used() {
    let daemon = house::daemon("").await;
    assert!(
        Command::new("cp")
            .args(["-r", "examples/household/."])
            .arg(daemon.path(""))
            .status()
            .unwrap()
            .success()
    );
    daemon.write(".env", &daemon.read("env"));
    assert_eq!(daemon.cli(&["generate", "--mode", "child"]).await.0, 1);
    assert_eq!(daemon.cli(&["generate"]).await.0, 0);
    let tutor = "household/agents/tutor_agent.py";
    daemon.write(
        tutor,
        &daemon.read(tutor).replace("return \"unknown\"", "print(\"asked\")\n        return \"seven\""),
    );
    daemon.write(
        "agents.yaml",
        &daemon
            .read("agents.yaml")
            .replace("[school_year]", "[school_year, pet]")
            .replace("  heating: {", "  pet: {scope: agent}\n  heating: {"),
    );
    daemon.write("prompts/tutor.md", "{{caller}} in {{room}}, year {{school_year}}, pet {{pet}}.");

    // From another folder, and twice: the second time has nothing to add.
    for changed in [2, 0] {
        let config = daemon.path("agents.yaml");
        let printed = daemon
            .command(&["generate", "--config", config.to_str().unwrap()])
            .current_dir(daemon.path("prompts"))
            .output()
            .unwrap();
        assert_eq!(
            String::from_utf8_lossy(&printed.stdout).matches("added to").count(),
            changed,
            "{printed:?}"
        );
    }
    for check in [
        &["ruff", "check", "--no-cache", "--select=E4,E9,F,B"][..],
        &["ruff", "format", "--check", "--line-length=120"],
        &["mypy", "--strict", "."],
    ] {
        let output =
            Command::new(check[0]).args(&check[1..]).current_dir(daemon.path("household")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    assert_eq!(daemon.cli(&["check"]).await.0, 0);

    let daemon = daemon.start().await;
    daemon.await_rows("plugin.load.succeeded", 1).await;
    let say = async |who: &str, agent: &str, text: &str| {
        let body = json!({"messages": [{"role": "user", "content": text}], "agent": agent});
        request(
            daemon
                .http(Method::POST, "/v1/chat")
                .bearer_auth(format!("replace-the-{who}s-token"))
                .json(&body),
        )
        .await
    };
    let stub = say("tablet", "", &daemon.model.cue([Step::call("timetable", json!({})), Step::Echo])).await;
    assert!(stub.text.contains("write it in tools.py"), "{stub:?}");
    assert!(daemon.model.requests()[0].to_string().contains("tablet in the house, year seven, pet unknown."));
    house::switch("light.turn_off", BED).await;
    say("tablet", "", "turn on the bed light").await;
    assert_eq!(house::state(BED).await, "on");
    assert_eq!(
        [say("kitchen", "boiler", "hello").await.status, say("owner", "boiler", "hello").await.status],
        [404, 200]
    );
    assert!(daemon.model.requests().last().unwrap().to_string().contains("whose mode is now heat"));

    daemon.cli(&["generate", "--force", "--mode", "child", "--agent", "tutor"]).await;
    assert!(!daemon.read(tutor).contains("seven") && daemon.read(&format!("{tutor}.old1")).contains("seven"));
}
