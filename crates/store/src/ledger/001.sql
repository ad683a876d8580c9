-- Times are Unix milliseconds. Dollars are NULL where the model's prices are unknown.
CREATE TABLE requests (
    started INTEGER NOT NULL,
    session TEXT NOT NULL,
    agent TEXT,
    repository TEXT,
    model TEXT NOT NULL,
    kind TEXT NOT NULL,
    trigger TEXT,
    provider TEXT,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cache_read INTEGER NOT NULL,
    cache_write_5m INTEGER NOT NULL,
    cache_write_1h INTEGER NOT NULL,
    context INTEGER NOT NULL,
    twin_context INTEGER NOT NULL,
    dollars REAL,
    twin_dollars REAL,
    pause_seconds REAL NOT NULL,
    twin_pause_seconds REAL NOT NULL,
    miss TEXT
) STRICT;
CREATE INDEX requests_of_session ON requests (session, started);

-- Every report reads these sums of `requests`, so that it stays quick as that table grows.
CREATE TABLE totals (
    session TEXT NOT NULL,
    day TEXT NOT NULL,
    repository TEXT NOT NULL,
    model TEXT NOT NULL,
    last INTEGER NOT NULL,
    requests INTEGER NOT NULL,
    unpriced_requests INTEGER NOT NULL,
    summaries INTEGER NOT NULL,
    keep_warm_reads INTEGER NOT NULL,
    cache_misses INTEGER NOT NULL,
    pauses INTEGER NOT NULL,
    twin_pauses INTEGER NOT NULL,
    context_tokens INTEGER NOT NULL,
    twin_context_tokens INTEGER NOT NULL,
    cache_read_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    pause_seconds REAL NOT NULL,
    twin_pause_seconds REAL NOT NULL,
    dollars REAL NOT NULL,
    twin_dollars REAL NOT NULL,
    summary_dollars REAL NOT NULL,
    keep_warm_dollars REAL NOT NULL,
    handoff_dollars REAL NOT NULL,
    extra_write_dollars REAL NOT NULL,
    secondary_dollars REAL NOT NULL,
    PRIMARY KEY (session, day, repository, model)
) STRICT, WITHOUT ROWID;

CREATE TABLE twins (
    session TEXT NOT NULL,
    agent TEXT NOT NULL,
    state TEXT NOT NULL,
    PRIMARY KEY (session, agent)
) STRICT, WITHOUT ROWID;

-- What counts against the daily caps. It names no session, and outlives `forget`.
CREATE TABLE spending (
    day TEXT PRIMARY KEY,
    idle REAL NOT NULL,
    handoff REAL NOT NULL,
    secondary REAL NOT NULL
) STRICT, WITHOUT ROWID;
