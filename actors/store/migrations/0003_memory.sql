-- Each audit_log_id below names the row that a record was derived from. Retention removes them together.

-- One row for each turn of a conversation.
CREATE TABLE conversation_turns (
    audit_log_id INTEGER PRIMARY KEY,
    session_id   TEXT NOT NULL,
    messages     TEXT NOT NULL
);
CREATE INDEX ix_conversation_turns_session ON conversation_turns (session_id);

CREATE TABLE IF NOT EXISTS personal_facts (
    id                INTEGER PRIMARY KEY,
    key               TEXT NOT NULL UNIQUE,
    value             TEXT NOT NULL,
    confidence        REAL NOT NULL DEFAULT 1.0,
    first_seen_at     TEXT NOT NULL,
    last_confirmed_at TEXT NOT NULL,
    source_audit_id   INTEGER
);

-- Where in the log a person last set or erased each fact. Nothing said before then can change it.
CREATE TABLE fact_edits (key TEXT PRIMARY KEY NOT NULL, at_audit_id INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO fact_edits
SELECT payload ->> 'key', max(id) FROM audit_log
WHERE event_type IN ('memory.fact.user_edited', 'memory.fact.user_deleted') AND json_valid(payload)
  AND payload ->> 'key' IS NOT NULL
GROUP BY 1;

CREATE TABLE IF NOT EXISTS episode_summaries (
    id           INTEGER PRIMARY KEY,
    audit_log_id INTEGER NOT NULL UNIQUE,
    summary      TEXT NOT NULL,
    created_at   TEXT NOT NULL
);

-- What can be searched for: by words in recall_words, and by meaning in recall_vectors.
CREATE TABLE recall_chunks (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    audit_log_id INTEGER NOT NULL,
    is_episode   INTEGER NOT NULL,
    text         TEXT NOT NULL,
    UNIQUE (audit_log_id, is_episode)
);
CREATE VIRTUAL TABLE recall_words USING fts5 (
    text, content = recall_chunks, content_rowid = id, tokenize = 'porter unicode61 remove_diacritics 2'
);
CREATE TABLE recall_vectors (
    chunk_id INTEGER PRIMARY KEY,
    model    TEXT NOT NULL,
    -- One signed byte for each dimension.
    vector   BLOB NOT NULL
);
CREATE TRIGGER recall_chunk_added AFTER INSERT ON recall_chunks BEGIN
    INSERT INTO recall_words (rowid, text) VALUES (new.id, new.text);
END;
CREATE TRIGGER recall_chunk_removed AFTER DELETE ON recall_chunks BEGIN
    INSERT INTO recall_words (recall_words, rowid, text) VALUES ('delete', old.id, old.text);
    DELETE FROM recall_vectors WHERE chunk_id = old.id;
END;

-- Two tables of CAESAR 0.4. Its vectors are kept until retention takes them, but are not searched.
CREATE TABLE IF NOT EXISTS semantic_chunks (id INTEGER PRIMARY KEY, audit_log_id INTEGER NOT NULL UNIQUE);
CREATE TABLE IF NOT EXISTS memory_extract_cursor (id INTEGER PRIMARY KEY, last_audit_id INTEGER NOT NULL);
INSERT INTO memos SELECT 'cursor', 'memory.extractor', coalesce(max(last_audit_id), 0) FROM memory_extract_cursor;

-- 0.4 reused ids once its log was empty. New rows must come after every id that is still referred to.
INSERT INTO sqlite_sequence SELECT 'audit_log', 0 WHERE 'audit_log' NOT IN (SELECT name FROM sqlite_sequence);
UPDATE sqlite_sequence
SET seq = max(seq, (SELECT coalesce(max(last_audit_id), 0) FROM memory_extract_cursor),
                   (SELECT coalesce(max(source_audit_id), 0) FROM personal_facts))
WHERE name = 'audit_log';
