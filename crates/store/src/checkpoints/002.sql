-- Checkpoints and views are found by an anchor, which covers attachments too. Those of version 1
-- keep the digest of their dialogue as that anchor, until a history proves to be theirs.
-- A head that cannot be read stays as it is, and is skipped when the catalog is loaded.

-- 0.1.0 stored no binding.
UPDATE records SET head = json_remove(
    json_set(head, '$.source', json_object(
        'anchor', head -> '$.key',
        'media', head -> '$.media',
        'dropped_media', json('false'),
        'binding', json(coalesce(nullif(head -> '$.binding', 'null'), '0'))
    )),
    '$.media', '$.binding'
) WHERE kind = 'checkpoint' AND json_valid(head);

-- 0.1.0 stored a view under its place.
UPDATE records SET head = json_set(
    head,
    '$.anchor', head -> '$.place',
    '$.key', json(coalesce(nullif(head -> '$.key', 'null'), head -> '$.place'))
) WHERE kind = 'view' AND json_valid(head);
