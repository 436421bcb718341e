use std::os::unix::fs::PermissionsExt;

use caesar_store::{MigrationReport, OpenError, SCHEMA_VERSION, Store};
use caesar_types::AuditId;
use serde_json::json;
use sqlx::Connection;

use crate::{Folder, entry, rows};

/// The tables that the migrations touch, as Alembic made them, and a table and a view that they do not.
const PYTHON_0_4: &str = r#"
    CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY);
    INSERT INTO alembic_version VALUES ('0004');
    CREATE TABLE audit_log (id INTEGER NOT NULL, ts DATETIME NOT NULL, event_type VARCHAR(64) NOT NULL,
                            payload JSON NOT NULL, PRIMARY KEY (id));
    CREATE INDEX ix_audit_log_ts ON audit_log (ts);
    INSERT INTO audit_log VALUES (41, '2026-01-02 03:04:05.000006', 'chat.completed', '{"reply": "Hej d\u00e5"}');
    CREATE TABLE app_settings ("key" VARCHAR(64) NOT NULL PRIMARY KEY, value VARCHAR NOT NULL,
     updated_at DATETIME NOT NULL);
    INSERT INTO app_settings VALUES ('llm.system_prompt', 'Speak Swedish.', '2026-01-02 03:04:05.000006');
    CREATE TABLE memory_extract_cursor (id INTEGER NOT NULL PRIMARY KEY, last_audit_id INTEGER NOT NULL, updated_at DATETIME NOT NULL);
    INSERT INTO memory_extract_cursor VALUES (1, 50, '2026-01-02 03:04:05.000006');
    CREATE TABLE operators_own (note);
    INSERT INTO operators_own VALUES ('keep');
    CREATE VIEW chats AS SELECT * FROM audit_log;
"#;

#[tokio::test]
async fn a_python_database_is_backed_up_and_opens_whole() {
    let folder = Folder::new();
    folder.outsider(PYTHON_0_4).await.close().await.unwrap();
    let (store, _, _tree) = folder.serve().await;
    let old = &rows(&store, "chat").await[0];
    assert_eq!((old.id, old.ts.as_str()), (AuditId(41), "2026-01-02 03:04:05.000006"));
    assert_eq!(old.json(), json!({"reply": "Hej då"}));
    assert_eq!(store.reader().setting("llm.system_prompt").await.unwrap().unwrap(), "Speak Swedish.");
    assert_eq!(store.reader().memos::<i64>("cursor").await.unwrap()["memory.extractor"], 50);
    let kept = sqlx::query_scalar::<_, i64>("SELECT count(*) FROM operators_own, chats");
    assert_eq!(kept.fetch_one(store.reader().pool()).await.unwrap(), 1);
    let names = std::fs::read_dir(&folder.dir).unwrap().map(|file| file.unwrap().file_name());
    assert_eq!(names.filter(|name| name.to_string_lossy().contains("before-schema")).count(), 1);

    folder.outsider("DELETE FROM audit_log").await;
    assert_eq!(store.record(entry("test", json!({}))).await.unwrap(), AuditId(51), "ids are never reused");
}

#[tokio::test]
async fn a_migration_that_fails_changes_nothing_and_leaves_no_copy() {
    let folder = Folder::new();
    folder.outsider(PYTHON_0_4).await;
    let mut outsider = folder.outsider("CREATE TABLE run_states (id)").await;
    assert!(matches!(Store::open(&folder.database).await, Err(OpenError::Sql { .. })));
    let names = std::fs::read_dir(&folder.dir).unwrap().map(|file| file.unwrap().file_name());
    assert_eq!(names.filter(|name| name.to_string_lossy().contains("before-schema")).count(), 0);
    let version = sqlx::query_scalar::<_, i64>("PRAGMA user_version").fetch_one(&mut outsider);
    assert_eq!(version.await.unwrap(), 0);
}

#[tokio::test]
async fn a_new_database_is_private_and_migrates_once() {
    let folder = Folder::new();
    for from in [0, SCHEMA_VERSION] {
        assert_eq!(
            Store::open(&folder.database).await.unwrap().1,
            MigrationReport { from_version: from, backup: None }
        );
    }
    assert_eq!(folder.database.path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[tokio::test]
async fn a_newer_or_foreign_database_is_refused_untouched() {
    for (sql, complaint) in [
        ("CREATE TABLE audit_log (id); PRAGMA user_version = 999", "newer"),
        (
            "CREATE TABLE audit_log (id); CREATE TABLE alembic_version AS SELECT '0005' AS version_num",
            "newer",
        ),
        ("CREATE TABLE recipes (name)", "other program"),
    ] {
        let folder = Folder::new();
        folder.outsider(sql).await.close().await.unwrap();
        let before = std::fs::read(&folder.database.path).unwrap();
        let error = Store::open(&folder.database).await.err().unwrap().to_string();
        assert!(error.contains(complaint), "{error}");
        assert_eq!(std::fs::read(&folder.database.path).unwrap(), before);
    }
}

#[tokio::test]
async fn a_second_daemon_is_refused_under_any_name() {
    let folder = Folder::new();
    let _first = Store::open(&folder.database).await.unwrap();
    let mut alias = folder.database.clone();
    alias.path = folder.dir.path().join("link");
    std::os::unix::fs::symlink(&folder.database.path, &alias.path).unwrap();
    assert!(matches!(Store::open(&alias).await, Err(OpenError::InUse(_))));
}
