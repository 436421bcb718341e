//! A named caller cannot crowd out the owner.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use reqwest::Method;
use serde_json::json;

use crate::support::{Daemon, Reply, Step, notifying, request};

async fn say(daemon: &Daemon, caller: &str, text: String) -> Reply {
    let turn = json!({"messages": [{"role": "user", "content": text}]});
    request(daemon.by(caller, Method::POST, "/v1/chat").json(&turn)).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_guests_chats_and_bytes_are_capped_and_the_owner_is_answered() {
    // The guest may have half of 16 chats, and 4 MiB.
    for (padding, admitted) in [(0, 8), (1_000_000, 4)] {
        let daemon =
            Daemon::new().await.callers(&[("guest", "guest")]).set("SERVER__MAX_CHATS", 16).start().await;
        let cue = daemon.model.cue([Step::say("Late.").held()]);
        let mut turns: FuturesUnordered<_> = FuturesUnordered::new();
        for count in 1..=admitted {
            turns.push(say(&daemon, "guest", format!("{cue} {}", "x".repeat(padding))));
            tokio::select! {
                early = turns.next() => panic!("{early:?}"),
                _ = daemon.model.await_requests(count) => {}
            }
        }
        assert_eq!(say(&daemon, "guest", format!("hi {}", "x".repeat(padding))).await.status, 429);
        assert_eq!(say(&daemon, "owner", format!("hi {}", "x".repeat(padding))).await.status, 200);
        daemon.model.release();
        assert!(turns.all(async |reply| reply.status == 200).await);
    }
}

#[tokio::test]
async fn a_guest_gets_five_approvals_and_the_owner_still_gets_one() {
    let daemon = notifying().await.policy("allowed_tools: [{tool: calculator, require_confirm: true}]");
    let daemon = daemon.callers(&[("guest", "guest")]).start().await;
    let mut waiting = Vec::new();
    for (n, caller) in ["guest"; 6].into_iter().chain(["owner"]).enumerate() {
        let cue =
            daemon.model.cue([Step::call("calculator", json!({"expression": n.to_string()})), Step::Echo]);
        waiting.push(say(&daemon, caller, cue).await.text.contains("not done yet"));
    }
    assert_eq!(waiting, [true, true, true, true, true, false, true]);
}
