//! How soon the reflex understands, and how soon the first word of a stream comes.

use std::sync::Arc;
use std::time::Instant;

use caesar_reflex::{Entity, EntityIndex, Language, UtteranceContext};
use reqwest::Method;
use serde_json::json;

use crate::figures::{milliseconds, report};
use crate::support::{Daemon, Step, read_until};

pub(crate) async fn run(scale: usize) {
    reflex(5000 * scale);
    first_word(scale).await;
}

/// In this process, since around it there would be only the house's own time to measure.
fn reflex(entities: usize) {
    let thing = |n: usize| {
        let (domain, room) =
            (["light", "switch", "sensor", "cover", "media_player"][n % 5], format!("Room {}", n / 50));
        let (entity_id, name) = (format!("{domain}.e{n}"), format!("{room} Device {n}"));
        Entity {
            entity_id,
            name,
            area_id: Some(room.clone()),
            area_names: vec![room],
            floor_names: vec![format!("Floor {}", n / 1000)],
            ..Entity::default()
        }
    };
    let began = Instant::now();
    let house = Arc::new(EntityIndex::new(
        Arc::new(Language::parse(Language::ENGLISH).unwrap()),
        (0..entities).map(thing).collect(),
    ));
    report(
        &format!("indexing {entities} entities, after a change"),
        began.elapsed().as_secs_f64() * 1e3,
        "ms",
    );
    let situation = UtteranceContext { area_id: Some("Room 7"), ..UtteranceContext::default() };
    let times = (0..1000).map(|n| {
        let (room, device) = (n % 100, 5 * n);
        let (sentence, is_plain) = match n % 8 {
            0 => (format!("please turn off the lights in room {room}"), true),
            1 => (format!("set room {} device {device} to 40%", device / 50), true),
            2 => (format!("are the room {room} lights on?"), true),
            3 => ("turn on the lights".to_owned(), true),
            4 => ("set a pasta timer for an hour and a half".to_owned(), true),
            5 => (format!("dim the room {room} lights and close the covers in room {room}"), true),
            6 => ("could you turn the volume up a bit?".to_owned(), false),
            _ => ("turn on the attic lights at six".to_owned(), false),
        };
        let began = Instant::now();
        assert_eq!(house.understand(&sentence, &situation).is_some(), is_plain, "{sentence}");
        began.elapsed()
    });
    report("understanding a sentence, median of 1,000", milliseconds(times.collect(), 50), "ms");
}

async fn first_word(streams: usize) {
    let daemon = Daemon::new().await.start().await;
    let cue = daemon.model.cue([Step::Trickle("First", "")]);
    let body = json!({"messages": [{"role": "user", "content": cue}], "stream": true});
    let median = async |url: String| {
        let client = async || {
            let mut times = Vec::new();
            for _ in 0..300 {
                let (request, began) = (daemon.http_to(Method::POST, &url).json(&body), Instant::now());
                read_until(&mut request.send().await.unwrap(), "First").await;
                times.push(began.elapsed());
                tokio::time::sleep(std::time::Duration::from_millis(10)).await;
            }
            times
        };
        milliseconds(futures_util::future::join_all((0..streams).map(|_| client())).await.concat(), 50)
    };
    let added = median(format!("{}/v1/chat", daemon.url)).await
        - median(format!("{}/chat/completions", daemon.model.url)).await;
    report(&format!("added to the first word, {streams} streams at once"), added, "ms");
}
