use std::process::Command;

use serde_json::{Value, json};

use crate::house;
use crate::support::{Daemon, Step};

const PLUG: &str = "switch.flaky_plug";

#[tokio::test]
async fn a_goal_fails_while_its_plug_is_offline_and_completes_on_a_retry_once_it_is_back() {
    house::switch("input_boolean.turn_off", "input_boolean.plug_power").await;
    house::switch("input_boolean.turn_on", "input_boolean.plug_offline").await;
    let daemon = house::linked(house::daemon("allowed_services: [switch.turn_on]").await).await;
    let call =
        Step::call("call_service", json!({"domain": "switch", "service": "turn_on", "entity_id": PLUG}));
    let (cue, expect) = (daemon.model.cue([call, Step::say("It is on.")]), format!("{PLUG}=on"));
    let run = async |attempts| {
        let (code, printed) = daemon
            .cli(&["run", "--goal", &cue, "--expect", &expect, "--max-attempts", attempts, "--json"])
            .await;
        (code, printed.parse::<Value>().unwrap())
    };

    let (code, episode) = run("1").await;
    assert!(code == 1 && episode["reason"].as_str().unwrap().contains("it is \"unavailable\""), "{episode}");
    let plug_back_in = async {
        daemon.await_rows("goal.attempted", 2).await;
        house::switch("input_boolean.turn_off", "input_boolean.plug_offline").await;
    };
    let ((code, episode), ()) = tokio::join!(run("3"), plug_back_in);
    assert_eq!(
        (code, episode["attempts"].as_array().unwrap().len(), house::state(PLUG).await),
        (0, 2, json!("on"))
    );
}

#[tokio::test]
async fn a_scaffolded_environment_works_as_it_is() {
    let daemon = Daemon::new().await.policy("allowed_tools: [dial]");
    assert_eq!(daemon.cli(&["plugin", "new", "dial", "--kind", "environment"]).await.0, 0);
    assert!(
        Command::new("python3")
            .args(["-m", "unittest"])
            .current_dir(daemon.path("plugins/dial"))
            .output()
            .unwrap()
            .status
            .success()
    );
    let (_, info) = daemon.cli(&["plugin", "info", "dial"]).await;
    assert!(info.contains("bench") && info.contains("last_reading"), "{info}");
    let goal = format!(
        "set the dial to 7 {}",
        daemon.model.cue([Step::call("dial", json!({"to": 7})), Step::say("")])
    );
    for _ in 0..2 {
        assert_eq!(daemon.cli(&["run", "--plugin", "dial", "--goal", &goal]).await.0, 0);
    }
    assert!(daemon.model.requests().pop().unwrap().to_string().contains("last_reading"));
}
