//! Facts, conversations and retention, on a real database.

use std::time::Duration;

use caesar_config::Settings;
use caesar_gate::{Caller, Origin};
use caesar_llm::Gateway;
use caesar_store::{Change, NewAuditRow, Store, Tx, timestamp};
use caesar_supervisors::{RestartPolicy, Supervisor, Tree};
use caesar_types::{Audience, AuditId, Event, Message, Role, Source};
use chrono::{TimeDelta, Utc};
use tempfile::TempDir;

use crate::facts::{self, SetFact};
use crate::retention::check_for_oversized_sweep;
use crate::{Fact, Memory, SaveTurn};

async fn open() -> (Memory, (Tree, TempDir)) {
    let folder = TempDir::new().unwrap();
    let mut settings = Settings::from_variables([("CAESAR_LLM__PROVIDER", "ollama")]).unwrap();
    settings.database.path = folder.path().join("db");
    let (store, _) = Store::open(&settings.database).await.unwrap();
    let root = Supervisor::new("root").with(store.writer());
    let tree = Tree::start(&root, RestartPolicy::default(), drop).await.unwrap();
    (Memory::new(&settings, &store, &Gateway::new(settings.llm.clone())), (tree, folder))
}

fn fact(key: &str, value: &str) -> Fact {
    Fact { key: key.into(), value: value.into(), confidence: None }
}

/// Adds 30 rows to the log for each of the last 92 days.
struct OldRows;

impl Change for OldRows {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        for days_ago in (0..92).rev().flat_map(|days| [days; 30]) {
            let insert =
                sqlx::query("INSERT INTO audit_log (ts, event_type, payload) VALUES (?, 'test', '{}')");
            insert.bind(timestamp(Utc::now() - TimeDelta::days(days_ago))).execute(&mut *tx.db).await?;
        }
        Ok(())
    }
}

#[test]
fn a_model_may_store_only_the_persons_own_words() {
    for (value, user_text, is_allowed) in [
        ("Rex", "the dog is called rex.", true),
        ("Rex", "he is a T-Rexter", false),
        ("物置", "鍵は物置にある", true),
    ] {
        assert_eq!(
            fact("a", value).validated_as_quote_of(user_text).is_ok(),
            is_allowed,
            "{value} {user_text}"
        );
    }
}

#[tokio::test]
async fn an_older_chat_does_not_undo_what_the_owner_set_or_erased() {
    let (memory, _keep) = open().await;
    memory.set_fact(fact("dog", "Rex")).await.unwrap();
    memory.set_fact(fact("cat", "Tom")).await.unwrap();
    memory.delete_fact("cat").await.unwrap();
    for key in ["dog", "cat"] {
        let older_chat = facts::FactSource::Chat { id: AuditId(0), started_at: String::new() };
        memory.store.write(SetFact(fact(key, "Old"), older_chat)).await.unwrap();
    }
    let known: Vec<_> = memory.facts().await.unwrap().into_iter().map(|fact| fact.value).collect();
    assert_eq!(known, ["Rex"]);
}

#[tokio::test]
async fn facts_that_do_not_fit_the_prompt_are_counted() {
    let (memory, _keep) = open().await;
    for key in ["a", "b", "c", "d", "e"] {
        memory.set_fact(fact(key, &"x".repeat(900))).await.unwrap();
    }
    assert!(memory.facts_for_prompt().await.unwrap().ends_with("2 older facts are not shown."));
}

#[tokio::test]
async fn a_protected_turn_is_heard_only_by_its_agent() {
    let (memory, _keep) = open().await;
    let open_origin = Origin::attended(Caller::SYSTEM, Source::Chat);
    let mut protected = open_origin.clone();
    (protected.agent, protected.is_agent_protected) = (Some("bank".into()), true);
    for (origin, text) in [(&open_origin, "hello"), (&protected, "my balance")] {
        let conversation = memory.lock_conversation(&origin.caller, "s").await.unwrap();
        let row = NewAuditRow::new(Event::Other { event_type: "test".into(), payload: Default::default() });
        let turn = SaveTurn::new(row, origin, conversation.as_ref(), &[Message::new(Role::User, text)]);
        memory.store.write(turn).await.unwrap();
    }
    let conversation = memory.lock_conversation(&Caller::SYSTEM, "s").await.unwrap().unwrap();
    assert_eq!(
        [Audience::OWNER_VIA_UNPROTECTED_AGENT, protected.audience()]
            .map(|audience| conversation.history(&audience).len()),
        [1, 2]
    );
}

#[tokio::test]
async fn a_sweep_is_held_if_the_clock_seems_to_have_jumped_and_a_person_can_make_it() {
    let (memory, _keep) = open().await;
    memory.store.write(OldRows).await.unwrap();
    let is_held = async |clock_error_days: i64| {
        let cutoff = timestamp(Utc::now() + TimeDelta::days(clock_error_days - 90));
        check_for_oversized_sweep(memory.store.reader(), &cutoff, Duration::from_secs(3600))
            .await
            .unwrap()
            .is_some()
    };
    assert_eq!([is_held(0).await, is_held(30).await, is_held(3650).await], [false, true, true]);
    assert_eq!(memory.sweep(10).await.unwrap(), 82 * 30);
}
