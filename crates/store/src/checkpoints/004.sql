-- What a secondary gave with a reply and wants back: its ids, its reasoning and its opaque fields.
-- `key` covers the provider, the model and the reply, so a fork finds its parent's rows.
CREATE TABLE originals (
    key BLOB PRIMARY KEY,
    session TEXT NOT NULL,
    text TEXT NOT NULL
) STRICT;
CREATE INDEX originals_by_session ON originals (session);
