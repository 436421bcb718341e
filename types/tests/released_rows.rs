//! `schema-6-rows.tsv` holds rows of every type, in each shape, as the release with schema 6 wrote them.
#![allow(clippy::unwrap_used)]

use caesar_types::{Event, EventType};
use serde_json::Value;

const ROWS: &str = include_str!("schema-6-rows.tsv");
const ADDED_SINCE: &[EventType] = &[
    EventType::MessageSent,
    EventType::MessageFailed,
    EventType::MessageAnswered,
    EventType::MessageIgnored,
    EventType::RunWarning,
    EventType::RunAskedModel,
    EventType::TriggerQuarantined,
    EventType::TriggerSwitched,
    EventType::TriggerHandedOver,
    EventType::ActorStopUnconfirmed,
    EventType::RetentionSweepSkipped,
];

/// Whether `new` has every field of `old`, at any depth, with the same value.
fn keeps(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|new| keeps(old, new)))
        }
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len() && old.iter().zip(new).all(|(old, new)| keeps(old, new))
        }
        _ => old == new,
    }
}

#[test]
fn every_released_row_is_read_and_would_be_written_with_the_same_fields() {
    let mut wrong = Vec::new();
    for (event_type, payload) in ROWS.lines().map(|line| line.split_once('\t').unwrap()) {
        let old: Value = payload.parse().unwrap();
        let event = Event::read(event_type, old.clone());
        let is_known = !matches!(event, Event::Other { .. });
        let (new_type, new) = event.into_columns();
        if !is_known || new_type != event_type || !keeps(&old, &new) {
            wrong.push(format!("{event_type} {old} {new}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn there_is_a_row_of_every_released_type() {
    for event_type in EventType::ALL.iter().filter(|event_type| !ADDED_SINCE.contains(event_type)) {
        assert!(
            ROWS.lines().any(|line| line.split('\t').next() == Some(event_type.name())),
            "{event_type:?}"
        );
    }
}
