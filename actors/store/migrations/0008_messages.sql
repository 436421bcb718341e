-- Times are milliseconds since 1970.

-- What CAESAR has to say, once for all its recipients.
CREATE TABLE messages (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    -- Set by work that may be repeated after a crash, so that it sends one message.
    key         TEXT UNIQUE,
    decision_id TEXT NOT NULL,
    created_at  INTEGER NOT NULL,
    content     TEXT NOT NULL,
    -- The label of the button that was chosen, and by whom.
    answer      TEXT,
    answered_by TEXT,
    -- Removed when no delivery needs it any more.
    picture     BLOB
);
CREATE INDEX ix_messages_decision ON messages (decision_id);

-- One recipient's copy of a message.
CREATE TABLE deliveries (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    message_id   INTEGER NOT NULL,
    recipient    TEXT NOT NULL,
    -- Its buttons carry this, so only this recipient can press them.
    secret       TEXT NOT NULL UNIQUE,
    -- queued, sending, sent, failed, unknown or withdrawn.
    state        TEXT NOT NULL DEFAULT 'queued',
    -- A JSON list of the channels that may still take it, the preferred one first.
    channels     TEXT NOT NULL,
    -- The channel that took it last, and a JSON list of that channel's ids for the parts that it has sent.
    channel      TEXT,
    part_ids     TEXT NOT NULL DEFAULT '[]',
    is_truncated INTEGER NOT NULL DEFAULT 0,
    error        TEXT,
    expires_at   INTEGER NOT NULL,
    settled_at   INTEGER
);
CREATE INDEX ix_deliveries_message ON deliveries (message_id);
CREATE INDEX ix_deliveries_queued ON deliveries (channels, id) WHERE state = 'queued';
CREATE INDEX ix_deliveries_recipient ON deliveries (recipient, settled_at);

-- What the household has sent to CAESAR.
CREATE TABLE inbox (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    -- The channel's own id for it, by which a repeat is recognised.
    key         TEXT UNIQUE,
    sender      TEXT NOT NULL,
    received_at INTEGER NOT NULL,
    -- NULL once it has been answered.
    content     TEXT,
    -- The chat that was begun for it.
    decision_id TEXT
);
CREATE INDEX ix_inbox_waiting ON inbox (id) WHERE content NOT NULL;
