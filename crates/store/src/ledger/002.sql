-- Requests on a subscription. The four kinds of token are in dollars at their model's input price,
-- so that any weights can be applied later. `twin_` is the same without the gateway.
CREATE TABLE plan_totals (
    session TEXT NOT NULL,
    day TEXT NOT NULL,
    repository TEXT NOT NULL,
    account TEXT NOT NULL,
    input REAL NOT NULL,
    cache_read REAL NOT NULL,
    cache_write REAL NOT NULL,
    output REAL NOT NULL,
    twin_input REAL NOT NULL,
    twin_cache_read REAL NOT NULL,
    twin_cache_write REAL NOT NULL,
    twin_output REAL NOT NULL,
    PRIMARY KEY (session, day, repository, account)
) STRICT, WITHOUT ROWID;

-- The last two weeks of those requests, each with what its reply said of the limits. The tokens
-- are NULL where the model's prices are unknown. It names no session.
CREATE TABLE readings (
    account TEXT NOT NULL,
    started INTEGER NOT NULL,
    ended INTEGER NOT NULL,
    input REAL,
    cache_read REAL,
    cache_write REAL,
    output REAL,
    five_hour REAL,
    five_hour_resets INTEGER,
    weekly REAL,
    weekly_resets INTEGER
) STRICT;
CREATE INDEX readings_by_time ON readings (started);

-- Each account's latest reading, and what its readings have shown, as JSON.
CREATE TABLE accounts (
    account TEXT PRIMARY KEY,
    state TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- Whose each session is, and where it last worked.
CREATE TABLE sessions (
    session TEXT PRIMARY KEY,
    client TEXT NOT NULL,
    repository TEXT,
    branch TEXT
) STRICT, WITHOUT ROWID;

-- Version 1 had one client. It entered a handoff's writer as a session, with no request of a client's.
INSERT INTO sessions
SELECT session, 'claude', nullif(max(repository), ''), NULL FROM totals
GROUP BY session HAVING sum(requests) > 0;

-- For the report on one conversation of a long session.
CREATE INDEX requests_of_subagent ON requests (session, agent, started) WHERE agent NOT NULL;
CREATE INDEX missed_requests ON requests (session, agent, started) WHERE miss NOT NULL;
