use std::time::Duration;

use caesar_store::{Change, NewAuditRow, Tx};
use futures_util::future::join_all;
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::{Folder, entry, intend, rows};

fn numbered(n: usize) -> NewAuditRow {
    entry("test.row", json!({"n": n}))
}

struct Sql(&'static str);

impl Change for Sql {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        assert_ne!(self.0, "panic");
        sqlx::raw_sql(self.0).execute(&mut *tx.db).await.map(drop)
    }
}

#[tokio::test]
async fn rows_are_clamped_by_characters_and_reach_the_feed() {
    let folder = Folder::new();
    let (store, _, _tree) = folder.serve().await;
    let mut feed = store.subscribe_rows();
    store.record(entry("test", json!({"deep": ["é".repeat(21), "é".repeat(20)]}))).await.unwrap();
    let row = rows(&store, "test").await.remove(0);
    assert_eq!(
        row.json(),
        json!({"deep": [format!("{}… [truncated, 21 chars total]", "é".repeat(20)), "é".repeat(20)]})
    );
    assert_eq!(*feed.recv().await.unwrap(), row);
}

#[tokio::test]
async fn a_lock_delays_records_and_calls_off_abandoned_intents() {
    let folder = Folder::new();
    let (store, _, _tree) = folder.serve().await;
    store.record(numbered(0)).await.unwrap();
    let mut other = folder.outsider("BEGIN IMMEDIATE").await;
    let wait = Duration::from_millis(700);
    timeout(wait, store.record(numbered(1))).await.unwrap_err();
    timeout(wait, intend(&store, "d", "notify", &json!({}))).await.unwrap_err();
    sqlx::raw_sql("ROLLBACK").execute(&mut other).await.unwrap();
    store.record(numbered(2)).await.unwrap();
    assert_eq!((rows(&store, "test").await.len(), rows(&store, "tool").await.len()), (3, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn killing_the_writer_neither_loses_nor_doubles_a_row() {
    let folder = Folder::new();
    let (store, root, _tree) = folder.serve().await;
    let mut written = 0;
    for round in 0..100 {
        let kill = async {
            for _ in 0..round * 7 % 60 {
                tokio::task::yield_now().await;
            }
            sleep(Duration::from_millis(round % 3)).await;
            root.kill("store.writer").unwrap();
        };
        let (ids, ()) =
            tokio::join!(join_all((written..written + 20).map(|n| store.record(numbered(n)))), kill);
        assert!(ids.iter().all(Result::is_ok), "{ids:?}");
        written += 20;
    }
    let seen: Vec<_> =
        rows(&store, "test").await.iter().map(|row| row.json()["n"].as_u64().unwrap() as usize).collect();
    assert_eq!(seen, Vec::from_iter(0..written));
}

#[tokio::test]
async fn a_change_that_fails_or_panics_takes_no_other_with_it() {
    for bad in ["INSERT INTO nowhere VALUES (1)", "panic"] {
        let folder = Folder::new();
        let (store, _, _tree) = folder.serve().await;
        let (before, bad, after) =
            tokio::join!(store.record(numbered(0)), store.write(Sql(bad)), store.record(numbered(1)));
        assert!(before.is_ok() && bad.is_err() && after.is_ok());
        assert_eq!(rows(&store, "test").await.len(), 2);
    }
}

#[tokio::test]
async fn a_full_disk_refuses_intents_and_keeps_results_until_there_is_room() {
    let folder = Folder::new();
    let (store, _, _tree) = folder.serve().await;
    let begun = intend(&store, "d", "notify", &json!({})).await.unwrap();
    store.write(Sql("PRAGMA max_page_count = 1")).await.unwrap();
    let large = json!(vec![1; 10_000]);
    store.close_intent(begun, vec![entry("tool.called", large.clone())]).await.unwrap_err();
    let error = intend(&store, "d", "notify", &large).await.unwrap_err();
    assert!(error.to_string().contains("full") && store.fault().is_some(), "{error}");

    store.write(Sql("PRAGMA max_page_count = 100000")).await.unwrap();
    assert!(intend(&store, "d", "notify", &large).await.is_ok() && store.fault().is_none());
    assert_eq!([rows(&store, "tool.called").await.len(), rows(&store, "tool.intent").await.len()], [1, 2]);
}

#[tokio::test]
async fn an_intent_with_no_result_is_unknown_at_the_next_boot() {
    let folder = Folder::new();
    for boot in 0..3 {
        let (store, root, tree) = folder.serve().await;
        if boot == 0 {
            let settled = intend(&store, "first", "notify", &json!({})).await.unwrap();
            store.close_intent(settled, vec![numbered(0)]).await.unwrap();
            let _cut_short = intend(&store, "second", "notify", &json!({})).await.unwrap();
        } else {
            store.record(numbered(boot)).await.unwrap();
            let unknown = rows(&store, "tool.outcome_unknown").await;
            assert_eq!(
                unknown.iter().map(|row| row.json()["decision_id"].clone()).collect::<Vec<_>>(),
                ["second"]
            );
        }
        tree.shut_down(Duration::from_secs(5)).await;
        drop((store, root));
    }
}

#[tokio::test]
async fn an_intent_that_lands_after_its_caller_has_gone_does_not_stay_open() {
    let folder = Folder::new();
    let (store, _, _tree) = folder.serve().await;
    let (mut feed, input) = (store.subscribe_rows(), json!({}));
    let _other = intend(&store, "other", "notify", &input).await.unwrap();
    let mut asking = Box::pin(intend(&store, "gone", "notify", &input));
    assert!(futures_util::FutureExt::now_or_never(&mut asking).is_none());
    while feed.recv().await.unwrap().json()["decision_id"] != "gone" {}
    drop(asking);
    store.flush().await.unwrap();
    let open = sqlx::query_scalar::<_, i64>("SELECT count(*) FROM open_intents");
    assert_eq!(open.fetch_one(store.reader().pool()).await.unwrap(), 1);
}
