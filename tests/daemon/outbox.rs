//! Messages are retried, never doubled, and fall back to the next channel.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{
    BOT_TOKEN, Daemon, KID_ID, OWNER_ID, SendFault, Step, Telegram, hook, notifying, until,
};

async fn with_telegram_only() -> (Daemon, Telegram) {
    let telegram = Telegram::start().await;
    (Daemon::new().await.policy("allowed_tools: [notify, schedule]").telegram(&telegram), telegram)
}

async fn notify(daemon: &Daemon, message: &str) -> Value {
    daemon.call("notify", json!({"message": message})).await
}

#[tokio::test]
async fn what_was_not_sent_waits_through_a_crash_and_goes_once_in_order() {
    let (daemon, telegram) = with_telegram_only().await;
    telegram.set_down(true);
    let daemon = daemon.start().await;
    for text in ["one", "two"] {
        assert!(notify(&daemon, text).await["warnings"][0].as_str().unwrap().contains("being retried"));
    }
    assert_eq!(daemon.get("/healthz").await.json["status"], "degraded");
    until("both are counted", async || daemon.metric("caesar_messages_waiting").await.filter(|&n| n == 2.0))
        .await;
    let printed = [daemon.cli(&["doctor"]).await.1, daemon.get("/v1/actors").await.text].concat();

    let daemon = daemon.stop(rustix::process::Signal::KILL).await;
    telegram.set_down(false);
    let daemon = daemon.start().await;
    daemon.await_rows("message.sent", 2).await;
    assert_eq!(telegram.texts(OWNER_ID), ["one", "two"]);
    assert_eq!(daemon.get("/healthz").await.json["status"], "ok");

    let all = [printed, daemon.read("log"), json!(daemon.rows("tool").await).to_string()].concat();
    assert!(all.contains("Bad Gateway") && !all.contains(&BOT_TOKEN[7..]), "{all}");
}

#[tokio::test]
async fn retry_after_is_waited_out() {
    let (daemon, telegram) = with_telegram_only().await;
    telegram.fail_next(SendFault::RetryAfter(1));
    let (daemon, began) = (daemon.start().await, Instant::now());
    assert!(notify(&daemon, "one").await["delivered_at"].is_string());
    assert!(began.elapsed() >= Duration::from_secs(1));
    assert_eq!(telegram.texts(OWNER_ID), ["one"]);
}

#[tokio::test]
async fn a_refusal_or_an_outage_falls_back_and_a_doubt_does_not() {
    let telegram = Telegram::start().await;
    let daemon = notifying().await.telegram(&telegram).start().await;
    telegram.fail_next(SendFault::Status(403));
    notify(&daemon, "refused").await;
    telegram.fail_next(SendFault::Status(500));
    notify(&daemon, "in doubt").await;
    assert_eq!(daemon.get("/healthz").await.json["status"], "degraded");
    assert_eq!(
        daemon.metric(r#"caesar_messages_total{channel="telegram",outcome="unknown"}"#).await,
        Some(1.0)
    );
    notify(&daemon, "usual").await;
    telegram.fail_next(SendFault::RetryAfter(600));
    notify(&daemon, "limited").await;

    assert_eq!(daemon.model.notifications(), ["refused", "limited"]);
    assert_eq!(telegram.texts(OWNER_ID), ["usual"]);
}

#[tokio::test]
async fn a_message_that_a_crash_cuts_short_is_reported_and_not_sent_again() {
    let (daemon, telegram) = with_telegram_only().await;
    telegram.fail_next(SendFault::Hang);
    let action = "actions: [{tool: notify, input: {message: once}}]";
    let daemon = daemon.triggers(&[&hook("tell", action)]).start().await;
    daemon.hook("tell", json!({})).await;
    telegram.await_message(OWNER_ID, "once").await;

    let daemon = daemon.crash_and_start().await;
    let failed = daemon.await_rows("message.failed", 1).await.remove(0);
    assert!(failed["error"].as_str().unwrap().contains("may not have arrived"), "{failed}");
    notify(&daemon, "later").await;
    assert_eq!(telegram.texts(OWNER_ID).iter().filter(|text| *text == "once").count(), 1);
}

#[tokio::test]
async fn a_reply_that_cannot_be_delivered_fails_its_run() {
    let (daemon, telegram) = with_telegram_only().await;
    telegram.fail_next(SendFault::Status(403));
    let daemon = daemon.triggers(&[&hook("brief", "prompt: p, deliver: true")]).start().await;
    daemon.hook("brief", json!({})).await;
    let failed = daemon.await_rows("trigger.error", 1).await[0].to_string();
    assert!(failed.contains("its reply") && failed.contains("started the bot"), "{failed}");
    assert_eq!(
        daemon.metric(r#"caesar_messages_total{channel="telegram",outcome="failed"}"#).await,
        Some(1.0)
    );
}

#[tokio::test]
async fn a_reply_goes_to_each_recipient_unless_the_run_has_written_to_them() {
    let (daemon, telegram) = with_telegram_only().await;
    let cue = daemon
        .model
        .cue([Step::call("notify", json!({"message": "own words", "to": ["kid"]})), Step::say("The brief.")]);
    let daemon = daemon.triggers(&[&hook("brief", &format!("prompt: {cue}, deliver: [owner, kid]"))]);
    let daemon =
        daemon.callers(&[("kid", "child")]).set("CHANNELS__TELEGRAM__USERS__KID", KID_ID).start().await;
    daemon.hook("brief", json!({})).await;
    daemon.await_rows("trigger.completed", 1).await;
    assert_eq!([telegram.texts(OWNER_ID), telegram.texts(KID_ID)], [["The brief."], ["own words"]]);
}

#[tokio::test]
async fn a_reminder_arrives_by_the_way_that_it_was_asked_for() {
    let telegram = Telegram::start().await;
    let daemon = notifying().await.telegram(&telegram).set("CHANNELS__ORDER", "ntfy").start().await;
    let remind = |text| json!({"prompt": daemon.model.cue([Step::say(text)]), "in_seconds": 1});
    telegram.write(
        OWNER_ID,
        &daemon.model.cue([Step::call("schedule", remind("The pasta.")), Step::say("I will.")]),
    );
    daemon.call("schedule", remind("The bins.")).await;

    telegram.await_message(OWNER_ID, "The pasta.").await;
    daemon.await_notification("The bins.").await;
    assert_eq!((telegram.sent().len(), daemon.model.notifications().len()), (2, 1));
}

#[tokio::test]
async fn with_no_channel_a_reminder_says_so_at_once() {
    let daemon = Daemon::new().await.policy("allowed_tools: [schedule]").start().await;
    let told = daemon.call("schedule", json!({"prompt": "Say hello.", "in_seconds": 600})).await;
    assert!(told["warning"].as_str().unwrap().contains("channel"), "{told}");
}

#[tokio::test]
async fn long_text_is_split_and_markup_stays_text() {
    let (daemon, telegram) = with_telegram_only().await;
    let daemon = daemon.start().await;
    let text = format!("<b>*a_b* {}", "🚪".repeat(3000));
    telegram.write(OWNER_ID, &daemon.model.cue([Step::say(&text)]));
    daemon.await_rows("message.sent", 1).await;
    assert_eq!((telegram.sent().len(), telegram.texts(OWNER_ID).concat()), (2, text));
}

#[tokio::test]
async fn a_wrong_setting_is_named_with_its_cure() {
    for (name, value, cure) in [
        ("CHANNELS__TELEGRAM__USERS__OWNER", "@me", "numeric id"),
        ("CHANNELS__TELEGRAM__USERS__NOBODY", "7", "CAESAR_SERVER__CALLERS__NOBODY__TOKEN"),
        ("CHANNELS__TELEGRAM__TOKEN", "1:a/../b", "a bot's token"),
        ("CHANNELS__APP__SERVICES__OWNER", "notify.mobile_app_pixel", "CAESAR_HA__URL"),
        ("CHANNELS__ORDER", "pigeon", "telegram"),
    ] {
        let (code, printed) = with_telegram_only().await.0.set(name, value).cli(&["check"]).await;
        assert!(code != 0 && printed.contains(name) && printed.contains(cure), "{printed}");
    }
}

#[tokio::test]
async fn doctor_says_how_to_mend_telegram() {
    for (name, value, finding) in [
        ("CHANNELS__TELEGRAM__USERS__OWNER", "42", "it can write to owner"),
        ("CHANNELS__TELEGRAM__USERS__OWNER", "7", "open @house_bot and press Start"),
        ("CHANNELS__TELEGRAM__TOKEN", "1:wrong", "check CAESAR_CHANNELS__TELEGRAM__TOKEN"),
    ] {
        let (daemon, telegram) = with_telegram_only().await;
        let (_, printed) = daemon.set(name, value).cli(&["doctor"]).await;
        assert!(printed.contains(finding) && telegram.sent().is_empty(), "{printed}");
    }
}
