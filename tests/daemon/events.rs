//! No event of Home Assistant's is lost to a reload, a full disk or an odd entity.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use crate::support::{Daemon, House, notifying, until};

const RING: &str =
    "{id: ring, event_type: doorbell, actions: [{tool: calculator, input: {expression: '1'}}]}";
const DOOR: &str =
    "{id: door, entity_id: sensor.door, actions: [{tool: notify, input: {message: 'now {{ event.to }}'}}]}";

async fn watching(house: &House) -> Daemon {
    house.put("sensor.door", "0");
    let daemon = notifying().await.at(house).triggers(&[RING, DOOR]).start().await;
    until("the door is watched", async || (watches(&daemon).await == 1).then_some(())).await;
    daemon
}

async fn watches(daemon: &Daemon) -> i64 {
    daemon.sql("SELECT count(*) FROM memos WHERE topic = 'watch'").await
}

#[tokio::test(flavor = "multi_thread")]
async fn reloads_lose_no_event() {
    let house = House::start().await;
    let daemon = watching(&house).await;
    let events = async {
        for n in 1..=100 {
            house.put("sensor.door", &n.to_string());
            house.fire("doorbell", json!({"n": n}));
            sleep(Duration::from_millis(2)).await;
        }
    };
    let reloads = async || {
        for _ in 0..20 {
            assert_eq!(daemon.post("/v1/reload", json!({})).await.status, 200);
        }
    };
    tokio::join!(events, reloads(), reloads());
    daemon.await_rows("trigger.completed", 200).await;
    assert_eq!(daemon.model.notifications(), (1..=100).map(|n| format!("now {n}")).collect::<Vec<_>>());
}

#[tokio::test]
async fn events_during_a_full_disk_run_afterwards_in_order() {
    let house = House::start().await;
    let daemon = watching(&house).await;
    daemon
        .with_full_disk(async {
            for n in 1..=3 {
                house.put("sensor.door", &n.to_string());
            }
            until("a write has failed", async || {
                daemon.metric("caesar_database_up").await.filter(|&up| up == 0.0)
            })
            .await;
        })
        .await;
    daemon.await_notification("now 3").await;
    let mut seen = daemon.model.notifications();
    seen.retain(|message| message.starts_with("now"));
    assert_eq!(seen, ["now 1", "now 2", "now 3"]);
}

#[tokio::test]
async fn a_removed_entity_leaves_the_mirror_and_the_triggers() {
    let house = House::start().await;
    let daemon = watching(&house).await;
    house.remove("sensor.door");
    until("its watch is gone", async || (watches(&daemon).await == 0).then_some(())).await;
    assert_eq!(daemon.get("/v1/devices/sensor.door").await.status, 404);
}

#[tokio::test]
async fn an_attribute_that_is_nested_too_deep_spoils_nothing_else() {
    let house = House::start().await;
    let deep = (0..130).fold(json!(1), |inner, _| json!([inner]));
    house
        .put_raw(json!({"entity_id": "sensor.odd", "state": "7", "attributes": {"deep": deep, "unit": "W"}}));
    let daemon = watching(&house).await;
    let odd = daemon.get("/v1/devices/sensor.odd").await.json;
    assert_eq!((&odd["state"], &odd["attributes"]["unit"]), (&json!("7"), &json!("W")));
}
