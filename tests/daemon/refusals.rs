//! A property: a request that got an error status never has an effect, and one that was accepted has one.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tokio::time::sleep;

use crate::support::{Daemon, Step, hook, notifying, until};

const SEED: u64 = 14;

/// Asks for one effect that carries `mark`, in one of four ways, and gives whether it was accepted.
async fn ask(daemon: &Daemon, way: u8, mark: String) -> bool {
    let status = match way {
        0 => daemon.hook("door", json!({"mark": mark})).await.status,
        1 => daemon.post("/v1/triggers/door/fire", json!({"mark": mark})).await.status,
        2 => daemon.post("/v1/facts", json!({"key": mark, "value": "v"})).await.status,
        _ => {
            // A chat that cannot act is still answered, so what counts is what the model was told.
            let steps = [Step::call("notify", json!({"message": mark})), Step::Echo];
            let reply = daemon.chat(&daemon.model.cue(steps)).await;
            return reply.status == 200
                && !reply.json["message"]["content"].as_str().unwrap().starts_with("error");
        }
    };
    status < 300
}

async fn effects(daemon: &Daemon) -> Vec<String> {
    let facts = daemon.get("/v1/facts").await.json;
    let facts = facts.as_array().unwrap().iter().map(|fact| fact["key"].as_str().unwrap().to_owned());
    facts.chain(daemon.model.notifications()).filter(|mark| mark.starts_with("mark")).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn what_was_refused_is_never_done() {
    let entry = hook("door", "actions: [{tool: notify, input: {message: '{{ event.mark }}'}}]");
    let daemon = notifying().await.triggers(&[&entry]).set("SUPERVISION__MAX_RESTARTS", 1000).start().await;
    let (mut random, mut accepted, mut refused) = (fastrand::Rng::with_seed(SEED), BTreeSet::new(), 0);
    for round in 0..12 {
        let marks: Vec<_> = (0..8).map(|n| (random.u8(0..4), format!("mark-{round}-{n}"))).collect();
        let asking = join_all(marks.iter().map(|(way, mark)| ask(&daemon, *way, mark.clone())));
        let answers = match round % 4 {
            0 => daemon.with_full_disk(asking).await,
            1 => {
                let victim = random.choice(["store.writer", "triggers.webhooks"]).unwrap();
                tokio::join!(asking, daemon.kill(victim)).0
            }
            2 => {
                let mut other = daemon.database().await;
                sqlx::raw_sql("BEGIN IMMEDIATE").execute(&mut other).await.unwrap();
                let unlock = async {
                    sleep(Duration::from_millis(random.u64(..300))).await;
                    drop(other);
                };
                tokio::join!(asking, unlock).0
            }
            _ => asking.await,
        };
        refused += answers.iter().filter(|is_accepted| !**is_accepted).count();
        accepted.extend(
            marks.into_iter().zip(answers).filter(|(_, is_accepted)| *is_accepted).map(|((_, mark), _)| mark),
        );
        until("the accepted work is done", async || {
            accepted.is_subset(&effects(&daemon).await.into_iter().collect()).then_some(())
        })
        .await;
    }
    // Runs of one trigger are made in order, so anything that was queued late has run before this one.
    assert!(ask(&daemon, 0, "mark-last".into()).await);
    daemon.await_notification("mark-last").await;
    accepted.insert("mark-last".into());
    let mut done = effects(&daemon).await;
    done.sort();
    assert_eq!(done, Vec::from_iter(accepted));
    assert!(refused >= 20, "only {refused} were refused");
}
