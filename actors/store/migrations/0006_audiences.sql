-- Decisions that not everyone may recall: a named caller's, or a protected agent's. An audience is `caller/agent`.
CREATE TABLE decision_audiences (decision_id TEXT PRIMARY KEY NOT NULL, audience TEXT NOT NULL, ts TEXT NOT NULL)
WITHOUT ROWID;

ALTER TABLE conversation_turns ADD COLUMN audience TEXT NOT NULL DEFAULT '';
ALTER TABLE conversation_turns ADD COLUMN agent TEXT;
