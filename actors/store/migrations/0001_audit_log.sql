-- Runs on an empty file and on a database of CAESAR 0.4, whose other tables are left as they are.

CREATE TABLE IF NOT EXISTS audit_log (id INTEGER PRIMARY KEY, ts, event_type, payload);

-- Rebuilt because without AUTOINCREMENT, SQLite reuses the ids of deleted rows.
CREATE TABLE audit_log_new (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    ts         TEXT NOT NULL,
    event_type TEXT NOT NULL,
    payload    TEXT NOT NULL
);
INSERT INTO audit_log_new SELECT id, ts, event_type, payload FROM audit_log;
DROP TABLE audit_log;
-- Or the rename would fail on an operator's view of the table that was just dropped.
PRAGMA legacy_alter_table = ON;
ALTER TABLE audit_log_new RENAME TO audit_log;
PRAGMA legacy_alter_table = OFF;
CREATE INDEX ix_audit_log_ts ON audit_log (ts);
CREATE INDEX ix_audit_log_event_type ON audit_log (event_type);

CREATE TABLE IF NOT EXISTS app_settings (
    key        TEXT PRIMARY KEY NOT NULL,
    value      TEXT NOT NULL,
    updated_at TEXT NOT NULL
);

-- The tool.intent rows that have no result row yet.
CREATE TABLE open_intents (audit_log_id INTEGER PRIMARY KEY);

-- Counts commits, so that a restarted writer can tell whether its predecessor's last one landed.
CREATE TABLE commits (count INTEGER NOT NULL);
INSERT INTO commits VALUES (0);
