-- Where each run in progress has got to. A run that came through the queue has its row in `runs` as well.
CREATE TABLE run_states (
    id         TEXT PRIMARY KEY NOT NULL,
    definition TEXT NOT NULL,
    -- No call with a higher number may be made, because `state` does not know of it.
    last_call  INTEGER NOT NULL,
    -- A JSON list of the numbers of its open calls that have an intent row. Those are never made again.
    sent_calls TEXT NOT NULL DEFAULT '[]',
    state      TEXT NOT NULL
) WITHOUT ROWID;

-- The definitions that those runs began with.
CREATE TABLE definitions (hash TEXT PRIMARY KEY NOT NULL, source TEXT NOT NULL);
