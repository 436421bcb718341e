//! Automations by asking, importing them, trying them, and learning why one did not run.

use chrono::{TimeDelta, Utc};
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Daemon, House, Step, hook, notifying, request, until};

const POLICY: &str = "{allowed_tools: [notify, automation], readable: [sensor.freezer, binary_sensor.door], \
    allowed_services: [siren.sound, {service: light.turn_on, require_confirm: true}]}";
const FREEZER: &str = "
alias: Freezer
triggers: {trigger: numeric_state, entity_id: sensor.freezer, above: -12, for: {seconds: 1}}
actions: {action: caesar.notify, data: {message: 'Warm: {{ states | map(attribute=\"entity_id\") | join(\" \") }}'}}
";

async fn house() -> House {
    let house = House::start().await;
    for (entity_id, state) in
        [("sensor.freezer", "-18"), ("binary_sensor.door", "off"), ("sensor.diary", "private")]
    {
        house.put(entity_id, state);
    }
    house
}

async fn linked(daemon: Daemon, house: &House) -> Daemon {
    let daemon = daemon.at(house).policy(POLICY).start().await;
    daemon.actor("home.link", "running").await;
    daemon
}

/// Asks for a change, approves it, and gives what the approver was shown.
async fn change(daemon: &Daemon, input: Value) -> Value {
    let shown = daemon.call("automation", input).await;
    let mut approval = daemon.get("/v1/approvals").await.json[0].take();
    let id = approval["id"].as_str().unwrap_or_else(|| panic!("{shown}"));
    let approved = daemon.post(&format!("/v1/approvals/{id}/approve"), json!({})).await;
    assert_eq!(approved.status, 200, "{approved:?}");
    approval["preview"].take()
}

#[tokio::test]
async fn one_is_made_changed_paused_and_deleted_by_asking_and_sees_only_what_the_model_may() {
    let house = house().await;
    for (hours_ago, state) in
        [(200, "-18"), (50, "-5"), (49, "-18"), (30, "-9"), (29, "-18"), (3, "-1"), (2, "-18")]
    {
        house.record("sensor.freezer", Utc::now() - TimeDelta::hours(hours_ago), state);
    }
    let daemon = linked(notifying().await, &house).await;

    let preview = change(&daemon, json!({"action": "create", "yaml": format!("```yaml{FREEZER}```")})).await;
    assert_eq!(preview["title"], "Create the automation Freezer");
    let description = preview["description"].as_str().unwrap();
    assert!(
        description.starts_with("When sensor.freezer stays above -12 for 1 second\nSend the message"),
        "{description}"
    );
    assert!(description.contains("This would have run 3 times last week"), "{description}");
    assert_eq!(preview["change"], daemon.read("var/automations/freezer.yaml"));

    house.put("sensor.freezer", "-3");
    assert_eq!(daemon.await_notification("Warm: b").await, "Warm: binary_sensor.door sensor.freezer");
    let why = daemon.call("automation", json!({"action": "why", "id": "Freezer"})).await;
    assert_eq!(why["firings"][0]["trigger"], "sensor.freezer changed from -18 to -3");

    let preview =
        change(&daemon, json!({"action": "update", "id": "freezer", "yaml": FREEZER.replace("-12", "-10")}))
            .await;
    assert!(preview["change"].as_str().unwrap().contains("-  above: -12\n+  above: -10\n"), "{preview}");
    change(&daemon, json!({"action": "off", "id": "freezer"})).await;
    assert_eq!(daemon.call("automation", json!({"action": "list"})).await["automations"][0]["state"], "off");
    change(&daemon, json!({"action": "delete", "id": "freezer"})).await;
    assert_eq!(daemon.get("/v1/automations").await.json, json!([]));
}

#[tokio::test]
async fn a_models_mistake_is_named_at_once_and_asks_nobody() {
    let daemon =
        linked(notifying().await.automations("{id: mine, triggers: [], actions: []}"), &house().await).await;
    daemon.write("secrets.yaml", "code: hunter2");
    let door = "triggers: {trigger: state, entity_id: binary_sensor.door, to: open}";
    for (yaml, expected) in [
        ("alias: [", "line 1"),
        (&FREEZER.replace("above", "abve"), "did you mean above?"),
        (&FREEZER.replace("sensor.freezer", "sensor.frezer"), "did you mean sensor.freezer?"),
        (&FREEZER.replace("sensor.freezer", "sensor.diary"), "hidden from you"),
        (&FREEZER.replace("Freezer", "!secret code"), "cannot be used here"),
        (&FREEZER.replace("Freezer", "!include policy.yaml"), "cannot be used here"),
        (&FREEZER.replace("Freezer", "Mine"), "the id mine is taken"),
        (&format!("{{alias: A, {door}, actions: []}}"), "is never"),
        ("{alias: A, triggers: [], actions: {action: lock.unlock}}", "does not allow lock.unlock"),
        (
            "{alias: A, triggers: {trigger: event, event_type: call_service}, actions: []}",
            "cannot have an event trigger",
        ),
        ("{alias: A, triggers: {trigger: mqtt, topic: a}, actions: []}", "cannot have"),
    ] {
        let shown = daemon.call("automation", json!({"action": "create", "yaml": yaml})).await.to_string();
        assert!(shown.contains(expected) && !shown.contains("hunter2"), "{yaml}: {shown}");
    }
    let shown = daemon.call("automation", json!({"action": "delete", "id": "mine"})).await.to_string();
    assert!(shown.contains("changes only its own files"), "{shown}");
    assert_eq!(daemon.get("/v1/approvals").await.json, json!([]));
}

#[tokio::test]
async fn nothing_unattended_can_make_one_and_a_named_caller_has_only_their_own() {
    let make =
        json!({"action": "create", "id": "../../x", "yaml": format!("{FREEZER}caesar: {{asked_by: owner}}")});
    let daemon = notifying().await.callers(&[("kid", "child")]);
    let daemon =
        daemon.triggers(&[&hook("in", "actions: [{tool: automation, input: {action: 'off', id: in}}]")]);
    let daemon = daemon.at(&house().await).policy(POLICY).start().await;
    daemon.hook("in", json!({})).await;
    assert!(
        daemon.await_rows("trigger.error", 1).await[0]["error"].to_string().contains("only a person can")
    );

    let as_kid = async |input: Value| {
        let cue = daemon.model.cue([Step::call("automation", input), Step::Echo]);
        let chat = json!({"messages": [{"role": "user", "content": cue}]});
        request(daemon.by("kid", Method::POST, "/v1/chat").json(&chat)).await.text
    };
    let shown = as_kid(make).await;
    assert!(shown.contains("approval"), "{shown}");
    let id = request(daemon.by("owner", Method::GET, "/v1/approvals")).await.json[0]["id"].take();
    request(daemon.by("owner", Method::POST, &format!("/v1/approvals/{}/approve", id.as_str().unwrap())))
        .await;
    assert!(daemon.read("var/automations/x.yaml").contains("asked_by: kid"));
    assert!(as_kid(json!({"action": "why", "id": "in"})).await.contains("no automation with that id"));
    assert!(as_kid(json!({"action": "show", "id": "x"})).await.contains("above: -12"));
}

#[tokio::test]
async fn why_gives_the_path_or_the_failed_condition_also_for_triggers_and_after_a_crash() {
    let house = house().await;
    let automation = "{id: door, triggers: {trigger: state, entity_id: binary_sensor.door, to: 'on'}, \
        conditions: {condition: numeric_state, entity_id: sensor.freezer, above: -12}, \
        actions: [{if: \"{{ is_state('sensor.diary', 'open') }}\", then: [], else: {action: siren.sound}}]}";
    let entry = "{id: cool, entity_id: binary_sensor.door, to: 'on', cooldown_seconds: 600, actions: [{tool: calculator}]}";
    let daemon = linked(Daemon::new().await.automations(automation).triggers(&[entry]), &house).await;
    let why = async |daemon: &Daemon, id, wanted: &str| {
        until(wanted, async || {
            Some(daemon.cli(&["automations", "why", id]).await.1).filter(|text| text.contains(wanted))
        })
        .await
    };
    assert!(why(&daemon, "door", "No trigger has fired").await.contains("sensor.freezer      -18"));

    let open_and_shut = || ["on", "off"].map(|state| house.put("binary_sensor.door", state));
    open_and_shut();
    why(&daemon, "door", "sensor.freezer is -18, which is not above -12").await;
    house.put("sensor.freezer", "0");
    open_and_shut();
    assert!(why(&daemon, "door", ": it ran").await.contains("gave False (sensor.diary is private)"));
    why(&daemon, "cool", "it was cooling down").await;
    let shown = daemon.call("automation", json!({"action": "why", "id": "door"})).await.to_string();
    assert!(shown.contains("hidden from you") && !shown.contains("private"), "{shown}");

    daemon.await_rows("trigger.completed", 1).await;
    assert!(
        why(&daemon.crash_and_start().await, "door", "changed from off to on: it ran")
            .await
            .contains("siren.sound")
    );
}

#[tokio::test]
async fn a_file_is_tried_without_a_call_or_a_row() {
    let house = house().await;
    house.put("light.hall", "off");
    let mut calls = house.calls.subscribe();
    let daemon = linked(Daemon::new().await, &house).await;
    daemon.write("secrets.yaml", "pin: '4711'");
    daemon.write(
        "draft.yaml",
        "{alias: Draft, triggers: {trigger: state, entity_id: binary_sensor.door, to: 'on'}, actions: [
            {action: siren.sound, data: {tone: '{{ trigger.to_state.state }}', code: !secret pin}}, delay: 3600,
            wait_template: '{{ false }}', {action: light.turn_on, entity_id: light.hall}, {action: lock.unlock}]}",
    );
    let backtest = ["automations", "backtest", "--file", "draft.yaml", "--since", "2d", "--json"];
    let (code, printed) = daemon.cli(&backtest).await;
    assert!(code == 1 && printed.contains("has no history of binary_sensor.door"), "{printed}");
    daemon.await_rows("ha.subscription.opened", 1).await;
    let rows = daemon.sql("SELECT count(*) FROM audit_log").await;

    let (_, printed) =
        daemon.cli(&["automations", "run", "--file", "draft.yaml", "--dry-run", "--json"]).await;
    let steps = printed.parse::<Value>().unwrap()["steps"].take();
    let verdicts: Value = steps.as_array().unwrap().iter().map(|step| step["verdict"].clone()).collect();
    assert_eq!(verdicts, json!(["allowed", null, null, "needs_approval", "denied"]));
    assert_eq!(steps[0]["call"]["input"]["data"], json!({"tone": "on", "code": "[REDACTED]"}));

    for (hours_ago, state) in [(30, "on"), (29, "off"), (20, "on"), (19, "off"), (10, "on")] {
        house.record("binary_sensor.door", Utc::now() - TimeDelta::hours(hours_ago), state);
    }
    let (_, printed) = daemon.cli(&backtest).await;
    let report: Value = printed.parse().unwrap();
    // The first state fires nothing, and the third comes while the second still waits.
    assert_eq!((&report["run_count"], &report["not_run_count"]), (&json!(1), &json!(1)), "{printed}");
    assert!(!printed.contains("4711") && printed.contains("no history of light.hall"), "{printed}");
    assert_eq!(daemon.sql("SELECT count(*) FROM audit_log").await, rows);
    assert!(calls.try_recv().is_err());
}

#[tokio::test]
async fn importing_again_changes_only_what_changed_and_keeps_edits() {
    let house = house().await;
    let put = |name: &str, id: &str, entity_id: &str| {
        let action = json!({"action": "light.turn_off", "target": {"entity_id": entity_id}});
        house.put_automation(
            &format!("automation.{name}"),
            json!({"id": id, "triggers": [], "actions": [action]}),
        );
    };
    for (name, id) in [("a", "a"), ("b", "b"), ("c", "c"), ("d", "../../policy")] {
        put(name, id, "light.hall");
    }
    house.put_automation(
        "automation.e",
        json!({"id": "e", "triggers": [], "actions": {"set_conversation_response": "x"}}),
    );
    let daemon = Daemon::new().await.at(&house).policy(POLICY);
    let import = async || {
        let report: Value =
            daemon.cli(&["automations", "import", "--all", "--json"]).await.1.parse().unwrap();
        let outcomes: Value =
            report["automations"].as_array().unwrap().iter().map(|one| one["outcome"].clone()).collect();
        (outcomes, report["rules"].clone())
    };
    let rules = "allowed_services:\n  - {service: light.turn_off, target: {entity_id: [light.hall]}}\n";
    assert_eq!(import().await, (json!(["new", "new", "new", "new", "refused"]), json!(rules)));
    assert_eq!(
        (
            daemon.read("policy.yaml").as_str(),
            std::fs::read_dir(daemon.path("var/automations")).unwrap().count()
        ),
        (POLICY, 4)
    );

    let edited = ["b", "c"].map(|id| {
        let path = format!("var/automations/{id}.yaml");
        daemon.write(&path, &(daemon.read(&path) + "mode: restart\n").replace('\n', "\r\n"));
        (daemon.read(&path), path)
    });
    ["a", "b"].into_iter().for_each(|id| put(id, id, "light.porch"));
    assert_eq!(import().await.0, json!(["updated", "kept", "unchanged", "unchanged", "refused"]));
    assert!(edited.iter().all(|(text, path)| daemon.read(path) == *text));
    let (code, printed) = daemon.cli(&["automations", "import", "automation.aa"]).await;
    assert!(code == 1 && printed.contains("has no automation automation.aa"), "{printed}");
}
