//! Automations in the daemon: their files, routes and commands, the gate, and CAESAR's own steps.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Daemon, HOOK_TOKEN, House, Step, notifying, until};

/// An automation that the webhook of its id sets off.
fn hooked(id: &str, keys: &str) -> String {
    format!(
        "- {{id: {id}, caesar: {{bearer_token: {HOOK_TOKEN}}}, triggers: {{trigger: webhook, webhook_id: \
         {id}}}, {keys}}}\n"
    )
}

fn say(message: &str) -> String {
    format!("{{action: caesar.notify, data: {{message: \"{message}\"}}}}")
}

async fn waiting_runs(daemon: &Daemon, count: usize) -> Vec<Value> {
    until("the runs wait", async || {
        daemon.get("/v1/runs").await.json.as_array().filter(|runs| runs.len() == count).cloned()
    })
    .await
}

async fn state(daemon: &Daemon, id: &str) -> Value {
    daemon.get(&format!("/v1/automations/{id}")).await.json["state"].take()
}

#[tokio::test]
async fn a_run_keeps_its_definition_and_its_variables_through_an_edit_and_a_crash() {
    let house = House::start().await;
    house.put("sensor.go", "no");
    let version = |word: &str| {
        hooked(
            "door",
            &format!(
                "actions: [wait_template: \"{{{{ is_state('sensor.go', 'yes') }}}}\", {}]",
                say(&format!("{word} {{{{ trigger.json.who }}}}"))
            ),
        )
    };
    let daemon = notifying().await.at(&house).automations(&version("old")).start().await;
    daemon.hook("door", json!({"who": "first"})).await;
    waiting_runs(&daemon, 1).await;
    assert_eq!(daemon.metric("caesar_automation_runs_waiting{automation=\"door\"}").await, Some(1.0));
    daemon.write("automations.yaml", &version("new"));
    assert_eq!(daemon.cli(&["reload"]).await.0, 0);

    let daemon = daemon.stop(Signal::KILL).await;
    house.put("sensor.go", "yes");
    let daemon = daemon.start().await;
    daemon.await_rows("trigger.completed", 1).await;
    daemon.hook("door", json!({"who": "second"})).await;
    daemon.await_rows("trigger.completed", 2).await;
    assert_eq!(daemon.model.notifications(), ["old first", "new second"]);
    assert_eq!(daemon.sql("SELECT count(*) FROM run_states").await, 0);
}

#[tokio::test]
async fn the_commands_run_cancel_and_switch_an_automation() {
    let file = "- {id: 'a/b c', mode: parallel, triggers: [], conditions: '{{ false }}', actions: {delay: \
        999, alias: Rest}}";
    let daemon = Daemon::new().await.automations(file).start().await;
    for count in 1..=2 {
        assert_eq!(daemon.cli(&["automations", "run", "a/b c"]).await.0, 0);
        waiting_runs(&daemon, count).await;
    }
    assert_eq!(daemon.cli(&["automations", "runs", "a/b c"]).await.1.matches("Rest").count(), 2);
    let first = waiting_runs(&daemon, 2).await.remove(0);
    let cancel = ["automations", "cancel", first["id"].as_str().unwrap()];
    assert_eq!([daemon.cli(&cancel).await.0, daemon.cli(&cancel).await.0], [0, 1]);
    assert_eq!(daemon.cli(&["automations", "off", "a/b c"]).await.1, "a/b c is off.\n");
    assert_eq!(daemon.rows("trigger.cancelled").await.len(), 2);

    let daemon = daemon.crash_and_start().await;
    assert!(daemon.cli(&["automations", "list"]).await.1.contains(" off "));
    assert_eq!(daemon.cli(&["automations", "on", "a/b c"]).await.1, "a/b c is armed.\n");
    assert_eq!(daemon.post("/v1/automations/nothing/on", json!({})).await.status, 404);
}

#[tokio::test]
async fn a_bad_edit_is_reported_and_leaves_the_earlier_version_in_force() {
    let (good, other) =
        (hooked("door", &format!("actions: {}", say("open"))), hooked("other", "actions: []"));
    let daemon = notifying().await.automations(&format!("{other}{good}")).start().await;
    daemon.write("automations.yaml", &format!("{other}{}", good.replace("data", "dta")));
    let (code, output) = daemon.cli(&["reload"]).await;
    assert!(code == 1 && output.contains("line 2") && output.contains("did you mean data?"), "{output}");
    assert_eq!([state(&daemon, "door").await, state(&daemon, "other").await], ["rejected", "armed"]);
    assert_eq!(daemon.get("/healthz").await.json["status"], "degraded");
    daemon.hook("door", json!({})).await;
    daemon.await_notification("open").await;
}

#[tokio::test]
async fn a_denied_step_fails_and_check_names_the_rule_that_would_allow_it() {
    let house = House::start().await;
    house.put("light.hall", "off");
    let file = hooked("lamp", "actions: {action: light.turn_on, target: {entity_id: light.hall}}")
        + &hooked("shout", "actions: {event: alarm}");
    let daemon = notifying().await.at(&house).automations(&file).start().await;
    for id in ["lamp", "shout"] {
        daemon.hook(id, json!({})).await;
    }
    for row in daemon.await_rows("trigger.error", 2).await {
        assert!(row["error"].as_str().unwrap().contains("denied"), "{row}");
    }
    let failures = "caesar_automation_runs_total{automation=\"lamp\",outcome=\"error\"}";
    assert_eq!(daemon.metric(failures).await, Some(1.0));
    let (_, output) = daemon.cli(&["check"]).await;
    assert!(
        output.contains("- {service: light.turn_on, target: {entity_id: [light.hall]}}")
            && output.contains("allowed_events would allow it: - alarm"),
        "{output}"
    );
}

#[tokio::test]
async fn a_step_waits_for_its_approval_through_a_crash() {
    let house = House::start().await;
    let mut calls = house.calls.subscribe();
    let daemon = notifying().await.at(&house).policy(
        "{allowed_tools: [notify], allowed_services: [{service: siren.sound, require_confirm: true}]}",
    );
    let daemon = daemon
        .automations(&hooked("alarm", &format!("actions: [action: siren.sound, {}]", say("sounded"))))
        .start()
        .await;
    daemon.hook("alarm", json!({})).await;
    let approval = until("it asks", async || daemon.get("/v1/approvals").await.json.get(0).cloned()).await;
    until("the wait is on disk", async || {
        (daemon.sql("SELECT count(*) FROM run_states WHERE state LIKE '%approval_id\":\"%'").await == 1)
            .then_some(())
    })
    .await;

    let daemon = daemon.crash_and_start().await;
    daemon.actor("home.link", "running").await;
    assert!(calls.is_empty());
    let (code, output) = daemon.cli(&["approvals", "approve", approval["id"].as_str().unwrap()]).await;
    assert_eq!(code, 0, "{output}");
    daemon.await_notification("sounded").await;
    assert!(calls.try_recv().is_ok() && calls.is_empty());
}

#[tokio::test]
async fn a_model_and_a_tool_are_steps_with_responses_and_cost_nothing_if_the_conditions_fail() {
    let daemon = notifying().await;
    let cue = daemon.model.cue([Step::say(r#"{"litres": 21}"#)]);
    let structure = "{type: object, properties: {litres: {type: number}}, required: [litres]}";
    let steps = format!(
        "conditions: '{{{{ trigger.json.dry }}}}', actions: [
          {{action: caesar.ask, data: {{prompt: {cue}, structure: {structure}}}, response_variable: advice}},
          {{action: caesar.tool, response_variable: sum,
            data: {{tool: calculator, input: {{expression: '{{{{ advice.data.litres }}}} * 2'}}}}}},
          {}]",
        say("Water: {{ sum.value | int }}")
    );
    let daemon = daemon.automations(&hooked("garden", &steps)).start().await;
    daemon.hook("garden", json!({"dry": false})).await;
    daemon.await_rows("trigger.cancelled", 1).await;
    assert!(daemon.model.requests().is_empty());
    daemon.hook("garden", json!({"dry": true})).await;
    assert_eq!(daemon.await_notification("").await, "Water: 42");
}

#[tokio::test]
async fn what_a_step_schedules_keeps_the_automations_limits_too() {
    let daemon = notifying().await;
    let later = daemon.model.cue([Step::call("notify", json!({"message": "escaped"})), Step::Echo]);
    let asks =
        daemon.model.cue([Step::call("schedule", json!({"prompt": later, "in_seconds": 1})), Step::Echo]);
    let steps =
        format!("actions: {{action: caesar.ask, data: {{prompt: {asks}, tools: [schedule, notify]}}}}");
    let automation = hooked("ask", &steps).replace("caesar: {", "caesar: {tools: [schedule], ");
    let daemon = daemon.automations(&automation).start().await;
    daemon.hook("ask", json!({})).await;
    let denied = daemon.await_rows("tool.denied", 1).await;
    assert_eq!(denied[0]["reason"], "notify is not among the tools of this run");
}

#[tokio::test]
async fn a_call_whose_outcome_is_unknown_is_not_repeated_and_the_run_goes_on() {
    let daemon = notifying().await;
    let cue = daemon.model.cue([Step::call("notify", json!({"message": "once"})), Step::Echo.held()]);
    let steps = format!(
        "actions: [{{action: caesar.ask, data: {{prompt: {cue}, tools: [notify]}}}}, {}]",
        say("after")
    );
    let daemon = daemon.automations(&hooked("ask", &steps)).start().await;
    daemon.hook("ask", json!({})).await;
    daemon.model.await_requests(2).await;
    let daemon = daemon.crash_and_start().await;
    daemon.await_notification("after").await;
    daemon.await_notification("not sent again").await;
    assert_eq!(daemon.model.notifications().iter().filter(|text| *text == "once").count(), 1);
}

#[tokio::test]
async fn automations_that_run_each_other_are_quarantined_until_switched_on() {
    let start = |id, other| {
        format!(
            "- {{id: {id}, mode: parallel, max: 99, triggers: [], actions: {{action: automation.trigger, \
             target: {{entity_id: automation.{other}}}}}}}\n"
        )
    };
    let daemon = notifying().await.policy("{allowed_tools: [notify], allowed_services: ['automation.*']}");
    let daemon = daemon
        .at(&House::start().await)
        .automations(&(start("ping", "pong") + &start("pong", "ping")))
        .start()
        .await;
    daemon.post("/v1/automations/ping/run", json!({})).await;
    daemon.await_notification("ping → pong → ping").await;
    assert_eq!(daemon.get("/healthz").await.json["status"], "degraded");
    for id in ["ping", "pong"] {
        assert_eq!(state(&daemon, id).await, "quarantined");
        daemon.cli(&["automations", "on", id]).await;
    }
    assert_eq!(daemon.get("/healthz").await.json["status"], "ok");
}

#[tokio::test]
async fn secrets_includes_and_blueprints_are_read_and_no_secret_is_shown() {
    let daemon = notifying().await.automations("- !include parts/door.yaml");
    daemon.write("secrets.yaml", &format!("door_token: {HOOK_TOKEN}"));
    daemon.write(
        "parts/door.yaml",
        "{id: door, caesar: {bearer_token: !secret door_token}, use_blueprint: \
        {path: say.yaml, input: {text: hello}}}",
    );
    daemon.write(
        "blueprints/automation/say.yaml",
        "blueprint: {name: Say, domain: automation, input: {text: {}, hook: {default: door}}}
triggers: {trigger: webhook, webhook_id: !input hook}
actions: [{action: caesar.notify, data: {message: !input text}}, delay: 999]",
    );
    let daemon = daemon.start().await;
    daemon.hook("door", json!({})).await;
    daemon.await_notification("hello").await;
    assert!(!daemon.get("/v1/automations").await.json.to_string().contains(HOOK_TOKEN));
    assert_eq!(
        daemon.sql(&format!("SELECT count(*) FROM definitions WHERE source LIKE '%{HOOK_TOKEN}%'")).await,
        0
    );
}

#[tokio::test]
async fn the_dashboard_lists_an_automation_as_text_and_runs_it() {
    let daemon = Daemon::new().await.set("DASHBOARD__TOKEN", crate::support::DASHBOARD_TOKEN);
    let daemon = daemon.automations("{id: a, alias: <b>Hall, triggers: [], actions: []}").start().await;
    let visitor = daemon.log_in().await;
    assert!(daemon.visit(&visitor, "automations").await.text.contains("&lt;b&gt;Hall"));
    daemon.submit(&visitor, "automations", &[("id", "a")]).await;
    daemon.await_rows("trigger.completed", 1).await;
}

#[tokio::test]
async fn a_misspelt_dry_run_starts_no_run() {
    let daemon = Daemon::new().await.automations("{id: a, triggers: [], actions: []}").start().await;
    for (query, body) in [
        ("", json!({"dryRun": true})),
        ("", json!({"Dry-run": true})),
        ("", json!({"yaml": "[]"})),
        ("?dryrun=1", json!({})),
        ("?dry_run=yes", json!({})),
    ] {
        assert_eq!(daemon.post(&format!("/v1/automations/a/run{query}"), body).await.status, 422, "{query}");
    }
    assert!(daemon.rows("trigger.fired").await.is_empty());
}
