-- Calls that wait for a person. A settled one stays for a while, emptied, so that a second answer gets a clear no.
CREATE TABLE approvals (
    id           TEXT PRIMARY KEY NOT NULL,
    state        TEXT NOT NULL DEFAULT 'pending' CHECK (state IN ('pending', 'approved', 'denied', 'expired')),
    -- Milliseconds since 1970.
    expires_at   INTEGER NOT NULL,
    is_announced INTEGER NOT NULL DEFAULT 0,
    -- Good for this approval alone. It goes into the notification's buttons.
    secret       TEXT NOT NULL,
    -- The tool and what it would be sent, which two requests for the same thing share.
    subject      TEXT NOT NULL,
    request      TEXT NOT NULL
);
