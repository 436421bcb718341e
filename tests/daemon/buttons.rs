//! Buttons on an automation's question, and on an approval.

use reqwest::Method;
use serde_json::json;

use crate::support::{Daemon, House, KID_ID, OWNER_ID, Step, Telegram, request};

async fn household(house: &House) -> (Daemon, Telegram) {
    let telegram = Telegram::start().await;
    let policy =
        "{allowed_tools: [notify], allowed_services: [{service: siren.sound, require_confirm: true}]}";
    let daemon = Daemon::new().await.at(house).policy(policy).telegram(&telegram);
    (daemon.callers(&[("kid", "child")]).set("CHANNELS__TELEGRAM__USERS__KID", KID_ID), telegram)
}

fn asking(data: &str) -> String {
    format!(
        "
- id: ask
  triggers: []
  actions:
  - {{action: caesar.notify, data: {{message: 'Close it?', {data}}}, response_variable: asked}}
  - {{action: caesar.notify, data: {{message: 'Got {{{{ asked.answer }}}} from {{{{ asked.by }}}}'}}}}
"
    )
}

async fn run(daemon: &Daemon, id: &str) {
    let reply = request(daemon.by("owner", Method::POST, &format!("/v1/automations/{id}/run"))).await;
    assert_eq!(reply.status, 202, "{reply:?}");
}

#[tokio::test]
async fn a_button_works_once_and_only_for_its_recipient_through_a_crash() {
    let house = House::start().await;
    let (daemon, telegram) = household(&house).await;
    let daemon = daemon.automations(&asking("to: [kid], buttons: [Close, Leave]")).start().await;
    run(&daemon, "ask").await;
    let question = telegram.await_message(KID_ID, "Close it?").await;
    daemon.await_rows("tool.called", 1).await;

    let daemon = daemon.crash_and_start().await;
    assert_eq!(telegram.press(OWNER_ID, &question, "Close").await, "That button is not known.");
    assert_eq!(telegram.press(KID_ID, &question, "Leave").await, "Leave");
    assert_eq!(telegram.press(KID_ID, &question, "Close").await, "That has already been answered.");
    daemon.await_rows("trigger.completed", 1).await;
    assert_eq!([telegram.texts(KID_ID), telegram.texts(OWNER_ID)], [["Close it?"], ["Got Leave from kid"]]);
    assert_eq!(request(daemon.http(Method::POST, "/v1/buttons/0").bearer_auth("guess")).await.status, 401);
}

#[tokio::test]
async fn a_question_that_nobody_answers_ends_with_none() {
    let house = House::start().await;
    let (daemon, telegram) = household(&house).await;
    let daemon = daemon.automations(&asking("buttons: [Close], timeout: {seconds: 2}")).start().await;
    run(&daemon, "ask").await;
    let question = telegram.await_message(OWNER_ID, "Close it?").await;
    telegram.await_message(OWNER_ID, "Got None from None").await;
    assert_eq!(telegram.press(OWNER_ID, &question, "Close").await, "It is too late to answer that.");
}

#[tokio::test]
async fn a_typed_label_answers_a_question() {
    let house = House::start().await;
    let (daemon, telegram) = household(&house).await;
    let daemon = daemon.automations(&asking("buttons: [Close, Leave]")).start().await;
    run(&daemon, "ask").await;
    daemon.await_rows("message.sent", 1).await;
    telegram.write(OWNER_ID, "close!");
    telegram.await_message(OWNER_ID, "Got Close from owner").await;
    assert!(daemon.model.requests().is_empty());
}

#[tokio::test]
async fn the_owner_approves_and_the_asker_and_their_model_learn_the_outcome() {
    let house = House::start().await;
    let (daemon, telegram) = household(&house).await;
    let (daemon, calls) = (daemon.start().await, house.calls.subscribe());
    let sound = Step::call("call_service", json!({"domain": "siren", "service": "sound"}));
    telegram.write(KID_ID, &daemon.model.cue([sound, Step::say("I have asked.")]));
    let question = telegram.await_message(OWNER_ID, "Call siren.sound, asked by kid").await;
    daemon.await_rows("message.sent", 2).await;

    telegram.write(OWNER_ID, "approve");
    telegram.await_message(OWNER_ID, "Hello.").await;
    assert_eq!(telegram.press(KID_ID, &question, "Approve").await, "That button is not known.");
    assert_eq!(calls.len(), 0, "neither a stray word nor the asker approves");

    telegram.press(OWNER_ID, &question, "Approve").await;
    telegram.await_message(KID_ID, "Approved and").await;
    telegram.write(KID_ID, "well?");
    telegram.await_message(KID_ID, "Hello.").await;
    assert!(daemon.model.requests().last().unwrap().to_string().contains("Approved and"));
    assert_eq!(calls.len(), 1);
}

#[tokio::test]
async fn an_automations_approval_names_it_and_can_be_denied() {
    let house = House::start().await;
    let (daemon, telegram) = household(&house).await;
    let file = "[{id: p, alias: Parcel, triggers: [], actions: [{action: siren.sound}]}]";
    let (daemon, calls) = (daemon.automations(file).start().await, house.calls.subscribe());
    run(&daemon, "p").await;
    let question = telegram.await_message(OWNER_ID, "asked by the automation Parcel").await;
    telegram.press(OWNER_ID, &question, "Deny").await;
    telegram.await_message(OWNER_ID, "Denied, so not done").await;
    daemon.await_rows("trigger.error", 1).await;
    assert_eq!(calls.len(), 0);
}
