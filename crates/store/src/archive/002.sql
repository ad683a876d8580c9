-- Version 1 had an FTS5 index. Overwriting it would copy most of the file to the WAL, so its pages
-- are only freed. The next expiry cuts off those that the new index has not taken.
PRAGMA secure_delete = OFF;
DROP TABLE gram;
PRAGMA secure_delete = ON;
UPDATE upkeep SET deletions = deletions + 1;

-- A segment indexes the parts whose ids are in first_part..end_part. Segments never overlap, and
-- a part that is in none is not indexed. One that is not full is later replaced by a larger one.
CREATE TABLE segment (
    id INTEGER PRIMARY KEY,
    first_part INTEGER NOT NULL,
    end_part INTEGER NOT NULL UNIQUE,
    is_full INTEGER NOT NULL
) STRICT;

-- The posting lists of some consecutive terms. The id is the segment's, followed by the last term.
CREATE TABLE posting (id INTEGER PRIMARY KEY, lists BLOB NOT NULL) STRICT;
