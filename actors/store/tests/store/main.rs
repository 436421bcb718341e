//! The store on real SQLite files.
#![allow(clippy::unwrap_used)]

mod opening;
mod runs;
mod writing;

use caesar_config::settings::Database;
use caesar_store::{AuditRow, Intent, NewAuditRow, Query, Store, StoreError};
use caesar_supervisors::{RestartPolicy, Supervisor, Tree};
use caesar_types::Event;
use caesar_types::event::Attribution;
use serde_json::Value;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, SqliteConnection};
use tempfile::TempDir;

struct Folder {
    database: Database,
    dir: TempDir,
}

impl Folder {
    fn new() -> Self {
        let dir = TempDir::new().unwrap();
        Self {
            database: Database {
                path: dir.path().join("db"),
                logs_statements: false,
                audit_max_string_chars: 20,
            },
            dir,
        }
    }

    /// A connection of some other program's.
    async fn outsider(&self, sql: &'static str) -> SqliteConnection {
        let options = SqliteConnectOptions::new().filename(&self.database.path).create_if_missing(true);
        let mut db = options.connect().await.unwrap();
        sqlx::raw_sql(sql).execute(&mut db).await.unwrap();
        db
    }

    async fn serve(&self) -> (Store, Supervisor, Tree) {
        let (store, _) = Store::open(&self.database).await.unwrap();
        let root = Supervisor::new("root").with(store.writer());
        let mut policy = RestartPolicy { max_restarts: u32::MAX, ..RestartPolicy::default() };
        policy.backoff.max = std::time::Duration::from_millis(1);
        let tree = Tree::start(&root, policy, drop).await.unwrap();
        (store, root, tree)
    }
}

async fn rows(store: &Store, event_type: &str) -> Vec<AuditRow> {
    let query = Query { event_types: vec![event_type.into()], limit: u32::MAX, ..Query::default() };
    store.reader().rows(&query).await.unwrap()
}

fn entry(event_type: &str, payload: Value) -> NewAuditRow {
    NewAuditRow::new(Event::Other { event_type: event_type.into(), payload })
}

async fn intend(store: &Store, decision_id: &str, tool: &str, input: &Value) -> Result<Intent, StoreError> {
    let attribution = Attribution { decision_id: decision_id.into(), caller: None, source: None };
    let intent =
        store.open_intent(caesar_store::runs::MarkCallSent(None), &attribution, tool, input).await?.unwrap();
    Ok(intent)
}
