-- Queries must spell the expression exactly so: see DECISION_OF_ROW.
CREATE INDEX ix_audit_log_decision
ON audit_log (CASE WHEN json_valid(payload) THEN json_extract(payload, '$.decision_id') END);

-- System prompts and tool lists, which rows refer to by hash.
CREATE TABLE prompts (hash TEXT PRIMARY KEY NOT NULL, text TEXT NOT NULL, last_used_on TEXT NOT NULL);

-- Totals by UTC day. They outlive the rows that they were counted from.
CREATE TABLE token_use (
    day           TEXT NOT NULL,
    task          TEXT NOT NULL,
    model         TEXT NOT NULL,
    input_tokens  INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    PRIMARY KEY (day, task, model)
) WITHOUT ROWID;
INSERT INTO token_use
SELECT substr(ts, 1, 10), 'chat', coalesce(payload ->> 'model', ''),
       CAST(total(payload ->> 'input_tokens') AS INTEGER), CAST(total(payload ->> 'output_tokens') AS INTEGER)
FROM audit_log WHERE event_type = 'chat.completed' AND json_valid(payload) GROUP BY 1, 3;
