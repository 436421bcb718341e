//! Conversations by Telegram.

use serde_json::{Value, json};

use crate::support::{Daemon, House, KID_ID, OWNER_ID, Step, Telegram, hook, until};

async fn household() -> (Daemon, Telegram) {
    let telegram = Telegram::start().await;
    let daemon = Daemon::new().await.policy("allowed_tools: [notify]").telegram(&telegram);
    (daemon.callers(&[("kid", "child")]).set("CHANNELS__TELEGRAM__USERS__KID", KID_ID), telegram)
}

fn last_request(daemon: &Daemon) -> String {
    daemon.model.requests().last().map(Value::to_string).unwrap()
}

#[tokio::test]
async fn each_person_has_their_own_chat_and_strangers_and_groups_have_none() {
    let (daemon, telegram) = household().await;
    let daemon = daemon.start().await;
    telegram.write(999, "let me in");
    telegram.write_with(OWNER_ID, json!({"text": "in a group", "chat": {"id": -5, "type": "group"}}));
    telegram.write_with(OWNER_ID, json!({"date": "odd"}));
    for (count, (user, text)) in
        [(OWNER_ID, "a present"), (KID_ID, "homework"), (OWNER_ID, "and?")].into_iter().enumerate()
    {
        telegram.write(user, text);
        daemon.await_rows("message.sent", count + 1).await;
    }

    let request = last_request(&daemon);
    assert!(request.contains("a present") && !request.contains("homework"), "{request}");
    let chats = daemon.rows("chat.completed").await;
    assert_eq!(
        (chats.len(), &chats[1]["caller"], &chats[1]["source"]),
        (3, &json!("kid"), &json!("telegram"))
    );
    assert!(daemon.read("log").contains("USERS__<CALLER>=999"));
    assert_eq!((daemon.rows("message.ignored").await.len(), telegram.sent().len()), (2, 3));
}

#[tokio::test]
async fn a_message_is_answered_once_through_a_crash_and_never_acts_twice() {
    let (house, (daemon, telegram)) = (House::start().await, household().await);
    let daemon = daemon.at(&house).policy("allowed_services: [siren.sound]").start().await;
    let (calls, sound) = (house.calls.subscribe(), json!({"domain": "siren", "service": "sound"}));
    telegram.repeat_updates();
    telegram.write(KID_ID, &daemon.model.cue([Step::say("Thought about it.").held()]));
    telegram
        .write(OWNER_ID, &daemon.model.cue([Step::call("call_service", sound), Step::say("Done.").held()]));
    daemon.model.await_requests(3).await;

    let daemon = daemon.crash_and_start().await;
    daemon.model.release();
    daemon.await_rows("message.sent", 2).await;
    let daemon = daemon.crash_and_start().await;
    telegram.write(KID_ID, "last");
    daemon.await_rows("message.sent", 3).await;
    assert_eq!(telegram.texts(KID_ID), ["Thought about it.", "Hello."]);
    assert!(matches!(&telegram.texts(OWNER_ID)[..], [only] if only.contains("interrupted")));
    assert_eq!(calls.len(), 1);
}

#[tokio::test]
async fn a_reply_continues_from_the_message_that_it_answers() {
    let (daemon, telegram) = household().await;
    let tell = hook("garage", "actions: [{tool: notify, input: {message: 'The {{ event.what }} is open.'}}]");
    let daemon = daemon.triggers(&[&tell]).start().await;
    let mut sent = Vec::new();
    for what in ["garage", "gate"] {
        daemon.hook("garage", json!({"what": what})).await;
        sent.push(telegram.await_message(OWNER_ID, what).await);
    }
    daemon.await_rows("message.sent", 2).await;

    telegram.write_with(OWNER_ID, json!({"text": "why?", "reply_to_message": sent[0]}));
    telegram.await_message(OWNER_ID, "Hello.").await;
    let request = last_request(&daemon);
    assert!(
        request.contains("The garage is open.") && request.contains("the automation garage"),
        "{request}"
    );
    assert!(!request.contains("The gate is open."));
}

#[tokio::test]
async fn a_stale_order_is_asked_about_first() {
    let (daemon, telegram) = household().await;
    let (daemon, an_hour_ago) = (daemon.start().await, chrono::Utc::now().timestamp() - 3600);
    for (order, label) in [("open the door", "No"), ("lock the door", "Yes")] {
        telegram.write_with(OWNER_ID, json!({"text": order, "date": an_hour_ago}));
        let question = telegram.await_message(OWNER_ID, order).await;
        assert!(daemon.model.requests().is_empty());
        telegram.press(OWNER_ID, &question, label).await;
    }
    telegram.await_message(OWNER_ID, "Hello.").await;
    let request = last_request(&daemon);
    assert!(request.contains("lock the door") && !request.contains("open the door"), "{request}");
}

#[tokio::test]
async fn a_photo_reaches_the_model_and_not_the_log() {
    let (daemon, telegram) = household().await;
    let daemon = daemon.start().await;
    telegram.write_with(
        OWNER_ID,
        json!({"caption": "who?", "photo": [{"file_id": "small"}, {"file_id": "large"}]}),
    );
    telegram.await_message(OWNER_ID, "Hello.").await;
    assert!(last_request(&daemon).contains(";base64,"));
    assert!(daemon.rows("chat.completed").await[0].to_string().len() < 2000);

    telegram.write_with(OWNER_ID, json!({"photo": [{"file_id": "gone"}]}));
    telegram.await_message(OWNER_ID, "could not get that photo").await;
    telegram.write_with(OWNER_ID, json!({"voice": {"file_id": "large"}}));
    telegram.await_message(OWNER_ID, "text and photos").await;
    assert_eq!(daemon.model.requests().len(), 1);
}

#[tokio::test]
async fn a_flood_is_limited_and_delays_nobody_else() {
    let (daemon, telegram) = household().await;
    let daemon = daemon.start().await;
    let slow = daemon.model.cue([Step::say("At last.").held()]);
    (0..500).for_each(|_| telegram.write(KID_ID, &slow));
    telegram.write(OWNER_ID, "hello");
    telegram.await_message(OWNER_ID, "Hello.").await;
    telegram.await_message(KID_ID, "too many messages").await;

    daemon.model.release();
    let waiting = "SELECT count(*) FROM inbox WHERE content NOT NULL";
    until("the inbox is empty", async || (daemon.sql(waiting).await == 0).then_some(())).await;
    assert_eq!(daemon.model.requests().len(), 21);
}
