-- Writes a batch of changes in one round trip. It holds no rules: it locks, compares and copies
-- rows, as `sqlite_batch.py` does. `postgres_batch.py` lays out its input, one step to a row.
-- PostgreSQL prepares each expression again in every transaction, so common steps come first.
CREATE OR REPLACE FUNCTION sayso_commit(known integer, stripes integer[], steps text[], changed text)
RETURNS text LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    stripe integer; step text[]; kind text; name text; stored text;
    holds boolean := true; written text := '';
BEGIN
    -- All writers lock in one order, so they cannot deadlock. A negative number is exclusive.
    FOREACH stripe IN ARRAY stripes LOOP
        stored := CASE WHEN stripe < 0 THEN pg_advisory_xact_lock(1935767923, -stripe)
            ELSE pg_advisory_xact_lock_shared(1935767923, stripe) END;
    END LOOP;
    PERFORM FROM sayso_format WHERE version = known + 1;
    IF FOUND THEN
        RAISE 'a newer sayso has upgraded the database, so upgrade this process too';
    END IF;

    FOREACH step SLICE 1 IN ARRAY steps LOOP
        kind := step[1];
        name := step[2];
        IF kind = 'end' THEN
            written := written || holds::integer::text;
            holds := true;
        ELSIF NOT holds THEN
            NULL;
        ELSIF kind = 'guard record' THEN
            SELECT doc INTO stored FROM sayso_state WHERE key = name;
            holds := stored IS NOT DISTINCT FROM step[3];
        ELSIF kind = 'event' THEN
            INSERT INTO sayso_events (action, number, body, details)
            VALUES (name::bigint, step[3]::integer, step[4], step[5]);
        ELSIF kind = 'update' THEN
            UPDATE sayso_actions SET status = step[5], facet = step[6], due_at = step[7]::float8,
                urgency = step[8]::float8, safety = step[9]::float8, tenant = step[10],
                doc = step[11]
            WHERE id = name::bigint AND doc = step[12];
            holds := FOUND;
        ELSIF kind = 'guard action' THEN
            SELECT doc INTO stored FROM sayso_actions WHERE id = name::bigint;
            holds := stored IS NOT DISTINCT FROM step[3];
        ELSIF kind = 'insert' THEN
            INSERT INTO sayso_actions VALUES (
                name::bigint, step[3], step[4], step[5], step[6], step[7]::float8, step[8]::float8,
                step[9]::float8, step[11], step[10]);
        ELSIF kind = 'record' THEN
            INSERT INTO sayso_state VALUES (name, step[3])
            ON CONFLICT (key) DO UPDATE SET doc = excluded.doc;
        ELSIF kind = 'text' THEN
            INSERT INTO sayso_texts VALUES (name, step[3]) ON CONFLICT DO NOTHING;
        ELSIF kind = 'delete record' THEN
            DELETE FROM sayso_state WHERE key = name;
        ELSIF kind = 'delete text' THEN
            DELETE FROM sayso_texts WHERE key = name;
        ELSIF kind = 'rewrite' THEN
            UPDATE sayso_texts SET body = step[3] WHERE key = name;
        ELSIF kind = 'blank' THEN
            UPDATE sayso_events SET details = NULL
            WHERE action = name::bigint AND number = step[3]::integer;
        ELSE
            UPDATE sayso_events SET details = NULL WHERE action = name::bigint;
        END IF;
    END LOOP;

    IF changed <> '' AND strpos(written, '1') > 0 THEN
        stored := pg_notify('sayso', changed);
    END IF;
    RETURN concat(written, ' ', date_part('epoch', clock_timestamp()));
END
$$
