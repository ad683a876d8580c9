-- `parent` is the turn before, or for a linked root the last turn of the history that it replaced.
-- A linked root whose text has not arrived has no `stored_at`. A turn owns the parts whose ids
-- are in first_part..end_part. AUTOINCREMENT keeps an old id from naming new text.
CREATE TABLE turn (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    key BLOB NOT NULL UNIQUE,
    parent INTEGER REFERENCES turn,
    session TEXT NOT NULL,
    stored_at INTEGER,
    first_part INTEGER NOT NULL DEFAULT 0,
    end_part INTEGER NOT NULL DEFAULT 0,
    messages INTEGER NOT NULL DEFAULT 0,
    bytes INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX turn_by_parent ON turn (parent);

-- A message's id is that of its first part.
CREATE TABLE message (
    id INTEGER PRIMARY KEY,
    end_part INTEGER NOT NULL,
    turn INTEGER NOT NULL,
    role TEXT NOT NULL,
    chars INTEGER NOT NULL
) STRICT;
CREATE INDEX long_message ON message (id, end_part) WHERE end_part > id + 1;

CREATE TABLE part (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    message INTEGER NOT NULL,
    text TEXT NOT NULL
) STRICT;

CREATE VIRTUAL TABLE gram USING fts5 (
    terms, content = '', contentless_delete = 1, detail = none, tokenize = ascii
);

-- The session uses this turn and all its ancestors. At most one of its claims is `newest`.
CREATE TABLE claim (
    session TEXT NOT NULL,
    turn INTEGER NOT NULL REFERENCES turn,
    used_at INTEGER NOT NULL,
    newest INTEGER NOT NULL,
    PRIMARY KEY (session, turn)
) STRICT, WITHOUT ROWID;
CREATE INDEX claim_by_turn ON claim (turn);

-- How many turns were deleted since the index was last rewritten.
CREATE TABLE upkeep (deletions INTEGER NOT NULL) STRICT;
INSERT INTO upkeep VALUES (0);
