-- Checkpoints and views. `head` is JSON and is loaded at the start; `text` is JSON too, holds
-- conversation text, and is loaded when a request needs it.
CREATE TABLE records (
    key BLOB PRIMARY KEY,
    kind TEXT NOT NULL CHECK (kind IN ('checkpoint', 'view')),
    head TEXT NOT NULL,
    text TEXT NOT NULL
) STRICT;

-- A main conversation has the agent ''.
CREATE TABLE conversations (
    session TEXT NOT NULL,
    agent TEXT NOT NULL,
    used INTEGER NOT NULL,
    state TEXT NOT NULL,
    PRIMARY KEY (session, agent)
) STRICT;

-- A record lives for as long as a session, perhaps a fork, uses it.
CREATE TABLE uses (
    session TEXT NOT NULL,
    key BLOB NOT NULL,
    PRIMARY KEY (session, key)
) STRICT, WITHOUT ROWID;
