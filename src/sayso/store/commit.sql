-- Writes a batch of changes in one round trip. It holds no rules: it locks, compares and copies
-- rows, as `sqlite_batch.py` does. `postgres_batch.py` lays out its input, a flat list of steps.
CREATE OR REPLACE FUNCTION sayso_commit(known integer, stripes integer[], given text[], changed text)
RETURNS text LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    -- A local copy is expanded, so a subscript does not walk the array from its start.
    steps text[] := given; stripe integer; at integer := 1; step text; stored bytea;
    holds boolean := true; written text := '';
BEGIN
    -- All writers lock in one order, so they cannot deadlock. An odd number is exclusive.
    FOREACH stripe IN ARRAY stripes LOOP
        step := CASE WHEN stripe % 2 = 1 THEN pg_advisory_xact_lock(1935767923, stripe / 2)
            ELSE pg_advisory_xact_lock_shared(1935767923, stripe / 2) END;
    END LOOP;
    PERFORM FROM sayso_format WHERE version = known + 1;
    IF FOUND THEN
        RAISE 'a newer sayso has upgraded the database, so upgrade this process too';
    END IF;

    LOOP
        step := steps[at];
        EXIT WHEN step IS NULL;
        IF step = 'end' THEN
            written := written || holds::integer;
            holds := true;
        ELSIF NOT holds THEN
            NULL;
        ELSIF step = 'guard record' THEN
            SELECT sha256(convert_to(doc, 'UTF8')) INTO stored
            FROM sayso_state WHERE key = steps[at + 1];
            holds := encode(stored, 'hex') IS NOT DISTINCT FROM steps[at + 2];
        ELSIF step = 'guard action' THEN
            SELECT sha256(convert_to(doc, 'UTF8')) INTO stored
            FROM sayso_actions WHERE id = steps[at + 1]::bigint;
            holds := encode(stored, 'hex') IS NOT DISTINCT FROM steps[at + 2];
        ELSIF step = 'event' THEN
            INSERT INTO sayso_events (action, number, body, details)
            VALUES (steps[at + 1]::bigint, steps[at + 2]::integer, steps[at + 3], steps[at + 4]);
        ELSIF step = 'update' THEN
            UPDATE sayso_actions SET status = steps[at + 4], facet = steps[at + 5],
                due_at = steps[at + 6]::float8, urgency = steps[at + 7]::float8,
                safety = steps[at + 8]::float8, tenant = steps[at + 9], doc = steps[at + 10]
            WHERE id = steps[at + 1]::bigint
                AND encode(sha256(convert_to(doc, 'UTF8')), 'hex') = steps[at + 11];
            holds := FOUND;
        ELSIF step = 'insert' THEN
            INSERT INTO sayso_actions VALUES (
                steps[at + 1]::bigint, steps[at + 2], steps[at + 3], steps[at + 4], steps[at + 5],
                steps[at + 6]::float8, steps[at + 7]::float8, steps[at + 8]::float8,
                steps[at + 10], steps[at + 9]);
        ELSIF step = 'record' AND steps[at + 2] IS NULL THEN
            DELETE FROM sayso_state WHERE key = steps[at + 1];
        ELSIF step = 'record' THEN
            INSERT INTO sayso_state VALUES (steps[at + 1], steps[at + 2])
            ON CONFLICT (key) DO UPDATE SET doc = excluded.doc;
        ELSIF step = 'text' THEN
            INSERT INTO sayso_texts VALUES (steps[at + 1], steps[at + 2]) ON CONFLICT DO NOTHING;
        ELSIF step = 'rewrite' AND steps[at + 2] IS NULL THEN
            DELETE FROM sayso_texts WHERE key = steps[at + 1];
        ELSIF step = 'rewrite' THEN
            UPDATE sayso_texts SET body = steps[at + 2] WHERE key = steps[at + 1];
        ELSIF step = 'blank' THEN
            UPDATE sayso_events SET details = NULL
            WHERE action = steps[at + 1]::bigint AND number = steps[at + 2]::integer;
        ELSE
            UPDATE sayso_events SET details = NULL WHERE action = steps[at + 1]::bigint;
        END IF;
        at := at + CASE step WHEN 'end' THEN 1 WHEN 'purge' THEN 2 WHEN 'event' THEN 5
            WHEN 'insert' THEN 11 WHEN 'update' THEN 12 ELSE 3 END;
    END LOOP;

    IF changed <> '' AND written LIKE '%1%' THEN
        step := pg_notify('sayso', changed);
    END IF;
    RETURN written || ' ' || extract(epoch FROM clock_timestamp());
END
$$
