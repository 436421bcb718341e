use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Daemon, HOOK_TOKEN, Step, request, until};

const ENVIRONMENT: &str = "call_timeout_seconds = 1
[provides]
environment = true
[zones]
default = ['porch', 'hall', 'attic']
[blackboard]
slots = ['note']";

fn walk(moves: &str) -> Step {
    Step::call("gridworld_move", json!({"moves": moves.split(' ').collect::<Vec<_>>()}))
}

fn the_whole_way() -> Step {
    walk("right right right right down down down down")
}

async fn grid() -> Daemon {
    Daemon::new().await.policy("allowed_tools: [gridworld_move, calculator]")
}

async fn json_of(daemon: &Daemon, line: &[&str]) -> (i32, Value) {
    let (code, printed) = daemon.cli(&[line, &["--json"]].concat()).await;
    (code, printed.lines().next().unwrap_or_default().parse().unwrap_or_else(|_| panic!("{printed}")))
}

#[tokio::test]
async fn a_goal_is_retried_with_feedback_until_the_world_shows_it_with_or_without_a_daemon() {
    let mut daemon = grid().await;
    let (half, talk) = (
        daemon.model.cue([walk("right right down"), Step::say("Done!")]),
        daemon.model.cue([Step::say("Done!")]),
    );
    let whole = daemon.model.cue([the_whole_way(), Step::say("")]);
    for _ in 0..2 {
        let (code, episode) =
            json_of(&daemon, &["run", "--plugin", "gridworld", "--goal", &half, "--max-attempts", "2"]).await;
        assert_eq!(
            (code, &episode["fitness"]["success"], &episode["fitness"]["progress"]),
            (1, &json!(0.0), &json!(0.625))
        );
        let asked = daemon.model.requests().pop().unwrap();
        assert!(
            asked["messages"][1].to_string().contains("You are at x=2, y=0")
                && asked["tools"].as_array().unwrap().len() == 1
        );
        assert_eq!(
            daemon
                .read(&format!("var/episodes/{}.json", episode["goal_id"].as_str().unwrap()))
                .parse::<Value>()
                .unwrap(),
            episode
        );
        for (cue, code) in [(&talk, 1), (&whole, 0)] {
            assert_eq!(daemon.cli(&["run", "--plugin", "gridworld", "--goal", cue, "--rlm"]).await.0, code);
        }
        let (_, replayed) =
            json_of(&daemon, &["replay", episode["attempts"][0]["decision_id"].as_str().unwrap()]).await;
        assert_eq!((&replayed["diverged"], &replayed["reply"]), (&json!(false), &json!("Done!")));
        daemon.write("none.yaml", "");
        let whole_goal = episode["attempts"][0]["decision_id"].as_str().unwrap().trim_end_matches("+1");
        assert_eq!(
            json_of(&daemon, &["replay", whole_goal, "--policy", "none.yaml"]).await.1["diverged"],
            true
        );
        if daemon.rows("goal.ended").await.len() == 3 {
            daemon = daemon.start().await;
        }
    }
    daemon.chat("hello").await;
    assert!(!daemon.model.requests().pop().unwrap().to_string().contains("gridworld"));
    assert_eq!(
        [
            daemon.cli(&["run", "--goal", "a"]).await.0,
            daemon.cli(&["run", "--goal", "a", "--plugin", "b"]).await.0
        ],
        [2, 1]
    );
}

#[tokio::test]
async fn each_budget_ends_a_goal() {
    let daemon = grid().await.start().await;
    let (endless, stuck) = (daemon.model.cue([walk("up")]), daemon.model.cue([Step::say("").held()]));
    for (goal, limit, spent, requests) in
        [(&endless, ("max_tokens", 40), "tokens", 3), (&stuck, ("max_seconds", 1), "time", 4)]
    {
        let episode = daemon
            .post("/v1/goals", json!({"plugin": "gridworld", "goal": goal, limit.0: limit.1}))
            .await
            .json;
        assert!(
            episode["reason"].as_str().unwrap().starts_with(&format!("it ran out of {spent}")),
            "{episode}"
        );
        assert_eq!(daemon.model.requests().len(), requests);
    }
}

#[tokio::test]
async fn a_verifier_that_crashes_hangs_or_answers_junk_never_passes_a_goal() {
    let daemon = Daemon::new().await.plugin("world", "", ENVIRONMENT).start().await;
    for goal in ["abort", "hang", "the reply is no next action"] {
        let episode = daemon.post("/v1/goals", json!({"plugin": "world", "goal": goal})).await.json;
        assert_eq!(
            (&episode["outcome"], &episode["fitness"]["success"]),
            (&json!("fail"), &json!(0.0)),
            "{episode}"
        );
        assert!(episode["reason"].as_str().unwrap().starts_with("the verifier failed"), "{episode}");
    }
}

#[tokio::test]
async fn a_verifier_can_delegate_to_an_agent_or_a_model() {
    let daemon = Daemon::new()
        .await
        .plugin("world", "", ENVIRONMENT)
        .agents("agents: {a: {}, expert: {model: big}}")
        .start()
        .await;
    let goal = daemon.model.cue([Step::say("delegate")]);
    for (to, models) in
        [(json!("expert"), "scripted big"), (json!("other"), "scripted other"), (json!(null), "scripted")]
    {
        let episode = daemon
            .post("/v1/goals", json!({"plugin": "world", "goal": goal, "max_attempts": 2, "delegate_to": to}))
            .await
            .json;
        let used: Vec<_> = episode["attempts"]
            .as_array()
            .unwrap()
            .iter()
            .map(|one| one["model"].as_str().unwrap())
            .collect();
        assert_eq!(used.join(" "), models);
    }
}

#[tokio::test]
async fn one_goal_holds_a_zone_and_the_next_finds_what_it_left() {
    let daemon =
        Daemon::new().await.plugin("ping", "", ENVIRONMENT).policy("allowed_tools: [ping]").start().await;
    daemon.call("ping", json!({"do": "env"})).await;
    let token = daemon.read("plugins/ping/env.json").parse::<Value>().unwrap()["CAESAR_PLUGIN_TOKEN"].take();
    let context = async |method, path: String, body: Value| {
        request(
            daemon
                .http(method, &format!("/plugin/goals/{path}"))
                .bearer_auth(token.as_str().unwrap())
                .json(&body),
        )
        .await
    };
    let (slow, quick) =
        (daemon.model.cue([Step::say("complete").held()]), daemon.model.cue([Step::say("complete")]));
    let goal = async |text: &str, zone: &str, seconds: u32| {
        daemon
            .post("/v1/goals", json!({"plugin": "ping", "goal": text, "zone": zone, "max_seconds": seconds}))
            .await
            .json
    };
    let told = || daemon.model.requests().pop().unwrap()["messages"][1].to_string();
    let meanwhile = async {
        let id = daemon.await_rows("goal.started", 1).await[0]["goal_id"].as_str().unwrap().to_owned();
        daemon.model.await_requests(3).await;
        assert_eq!(
            context(Method::POST, format!("{id}/blackboard/note"), json!("wet paint")).await.status,
            200
        );
        assert_eq!(context(Method::POST, format!("{id}/blackboard/other"), json!(1)).await.status, 404);
        let long = json!("x".repeat(16 << 10));
        assert_eq!(context(Method::POST, format!("{id}/blackboard/note"), long).await.status, 422);
        for (name, half_life_seconds) in [("smoke", 3600.0), ("flash", 0.001)] {
            let signal = json!({"name": name, "strength": 1, "half_life_seconds": half_life_seconds});
            assert_eq!(context(Method::POST, format!("{id}/signals"), signal).await.status, 200);
        }
        assert_eq!(context(Method::GET, id.clone(), json!(null)).await.json["budget"]["attempts_left"], 3);
        assert!(
            goal(&quick, "porch", 1).await["reason"]
                .as_str()
                .unwrap()
                .contains("another goal held the zone porch")
        );
        assert_eq!(goal(&quick, "hall", 60).await["outcome"], "complete");
        assert!(
            told().contains("smoke") && !told().contains("flash") && !told().contains("wet paint"),
            "{}",
            told()
        );
        goal(&quick, "attic", 60).await;
        assert!(!told().contains("smoke"));
        for count in 2..=257 {
            let signal = json!({"name": count.to_string(), "strength": 1, "half_life_seconds": 3600});
            let status = context(Method::POST, format!("{id}/signals"), signal).await.status;
            assert_eq!(status, if count <= 256 { 200 } else { 409 });
        }
        daemon.model.release();
        id
    };
    let (first, id) = tokio::join!(goal(&slow, "porch", 60), meanwhile);
    assert_eq!((&first["outcome"], &first["fitness"]["style"]), (&json!("complete"), &json!(0.5)));
    goal(&quick, "porch", 60).await;
    assert!(told().contains("wet paint"));
    assert_eq!(context(Method::GET, id, json!(null)).await.status, 404);
}

#[tokio::test]
async fn a_triggers_goal_that_had_acted_is_not_run_again_after_a_crash() {
    let daemon = grid().await;
    let cue = daemon.model.cue([the_whole_way(), Step::say("").held()]);
    let hook =
        json!({"id": "hook", "bearer_token": HOOK_TOKEN, "goal": {"text": cue, "plugin": "gridworld"}});
    let daemon = daemon.triggers(&[&hook.to_string()]).start().await;
    daemon.hook("hook", json!({})).await;
    daemon.model.await_requests(2).await;
    let daemon = daemon.crash_and_start().await;
    daemon.await_rows("trigger.interrupted", 1).await;
    let id = daemon.rows("goal.started").await[0]["goal_id"].take();
    let episode: Value = daemon.read(&format!("var/episodes/{}.json", id.as_str().unwrap())).parse().unwrap();
    assert_eq!((&episode["outcome"], &episode["unfinished"]), (&json!("fail"), &json!(true)));

    daemon.model.release();
    daemon.hook("hook", json!({})).await;
    until("it completes", async || {
        daemon.rows("trigger.completed").await.pop()?["goal_id"].as_str().map(drop)
    })
    .await;
}

#[tokio::test]
async fn evolve_promotes_the_better_strategy_refuses_a_worse_one_and_skips_a_damaged_file() {
    let daemon = grid().await.start().await;
    let (good, bad) =
        (daemon.model.cue([the_whole_way(), Step::say("")]), daemon.model.cue([walk("down"), Step::say("")]));
    let evolve = async |guidance: &str| {
        let line =
            ["evolve", "--plugin", "gridworld", "--goal", "Walk.", "--min-episodes", "3", "--mutations", "1"];
        json_of(&daemon, &[&line[..], &["--guidance", guidance]].concat()).await.1["environments"][0].take()
    };
    let policy = daemon.read("policy.yaml");
    let first = evolve(&good).await;
    assert_eq!((&first["promoted"], &first["best"]["guidance"]), (&json!(true), &json!(good)), "{first}");
    let second = evolve(&bad).await;
    assert_eq!(
        (&second["promoted"], &second["best"], second["standings"].as_array().unwrap().len()),
        (&json!(false), &first["best"], 3)
    );

    let seeded = ["run", "--plugin", "gridworld", "--goal", "Walk.", "--seed-archive"];
    assert_eq!([daemon.cli(&seeded).await.0, daemon.cli(&seeded[..5]).await.0], [0, 1]);
    daemon.write("var/episodes/torn.json", "{\"goal_id\": ");
    let (code, printed) = daemon.cli(&["evolve"]).await;
    assert!(code == 0 && printed.contains("torn.json") && printed.contains("100%"), "{printed}");

    let daemon = daemon.plugin("world", "", ENVIRONMENT);
    daemon.cli(&["reload"]).await;
    let (asked, (code, printed)) = (
        daemon.model.requests().len(),
        daemon.cli(&["evolve", "--plugin", "world", "--goal", "a", "--mutations", "1"]).await,
    );
    assert!(code == 1 && printed.contains("not simulated"), "{printed}");
    assert_eq!((daemon.model.requests().len(), daemon.read("policy.yaml")), (asked, policy));
}

#[tokio::test]
async fn a_goal_that_needs_an_approval_stops_and_says_so() {
    let daemon = Daemon::new()
        .await
        .policy("allowed_tools: [{tool: gridworld_move, require_confirm: true}]")
        .start()
        .await;
    let cue = daemon.model.cue([the_whole_way(), Step::Echo]);
    let episode = daemon.post("/v1/goals", json!({"plugin": "gridworld", "goal": cue})).await.json;
    assert!(episode["reason"].as_str().unwrap().starts_with("a call waits for the approval"), "{episode}");
    assert_eq!(daemon.rows("approval.requested").await.len(), 1);
}
