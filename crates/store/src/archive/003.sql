-- A turn of kind 1 or 2 is an appendix, which no history passes through. Kind 1 holds the reply that
-- ended its parent, until a later turn has that reply. Kind 2 holds the findings of a summary.
ALTER TABLE turn ADD COLUMN kind INTEGER NOT NULL DEFAULT 0;
CREATE INDEX findings_turn ON turn (parent) WHERE kind = 2;

-- `repository` is a digest of the path of the repository in which the turn was first archived.
-- `recipients` has a word for each upstream and account that is known to have had the turn's text.
ALTER TABLE turn ADD COLUMN repository BLOB;
ALTER TABLE turn ADD COLUMN recipients TEXT NOT NULL DEFAULT '';
CREATE INDEX turn_by_repository ON turn (repository, first_part, end_part, recipients);
