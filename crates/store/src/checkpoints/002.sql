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

-- A conversation's record has two parts: its session's, and its state machine's. Version 1 knew one
-- branch. json_patch leaves out what is null, so that it takes its default.
UPDATE conversations SET state = json_patch('{}', json_object(
    'title', state -> '$.title',
    'model', state -> '$.model',
    'session', json_object(
        'client', state -> '$.client',
        'repository', state -> '$.repository',
        'off', state -> '$.off'
    ),
    'machine', json_object(
        'branches', json_array(json_patch('{}', json_object(
            'root', state -> '$.root',
            'view', state -> '$.shown',
            'reply', state -> '$.policy.previous',
            'size', state -> '$.policy.size',
            'summary', state -> '$.waiting',
            'last_summary_start', state -> '$.policy.last_start',
            'warned', state -> '$.policy.warned'
        ))),
        'recent_views', state -> '$.trail',
        'restore', state -> '$.restore',
        'summary_wanted', state -> '$.policy.asked',
        'backoff', json_object(
            'failed', state -> '$.policy.failures[0]',
            'since', state -> '$.policy.failures[1]'
        ),
        'idle', state -> '$.policy.spell',
        'returns', state -> '$.policy.habits',
        'risk', state -> '$.policy.purse',
        'last_used', state -> '$.last_used',
        'client_tokens', state -> '$.held_tokens',
        'outgrown', state -> '$.outgrown',
        'trigger', state -> '$.trigger',
        'swaps', state -> '$.swaps',
        'pauses', state -> '$.pauses'
    )
)) WHERE json_valid(state);

-- Version 1 stored a handoff's writer as a session. With no model it is not listed, and it expires.
UPDATE conversations SET state = json_remove(state, '$.title', '$.model')
WHERE iif(json_valid(state), state ->> '$.title' GLOB 'Handoff of session ????????', FALSE);
