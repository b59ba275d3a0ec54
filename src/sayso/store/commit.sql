-- Writes a batch of `Changes` in one round trip. It holds no rules: it locks, compares tokens
-- and copies rows, as `sqlite.py` does. Positions in each array follow the fields of `Changes`.
CREATE FUNCTION sayso_commit_1(request jsonb) RETURNS text
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    changes jsonb; item jsonb; name text; content text; stamp bigint; stripe integer;
    holds boolean; written text := ''; changed text := '';
BEGIN
    -- All writers lock in one order, so they cannot deadlock. An odd number is exclusive.
    FOR i IN 0 .. jsonb_array_length(request->0) - 1 LOOP
        stripe := request->0->i;
        IF stripe % 2 = 1 THEN holds := pg_advisory_xact_lock(1935767923, stripe / 2) IS NULL;
        ELSE holds := pg_advisory_xact_lock_shared(1935767923, stripe / 2) IS NULL;
        END IF;
    END LOOP;

    FOR c IN 0 .. jsonb_array_length(request->1) - 1 LOOP
        changes := request->1->c;
        holds := true;
        IF changes->1 <> '{}' THEN
            SELECT bool_and(guard.value::bigint = coalesce(
                (SELECT token FROM sayso_records WHERE key = guard.key COLLATE "C"), 0))
            INTO holds FROM jsonb_each(changes->1) guard;
        END IF;
        IF holds AND changes->2 <> '{}' THEN
            SELECT bool_and(guard.value::bigint = coalesce(
                (SELECT token FROM sayso_actions WHERE id = guard.key::bigint), 0))
            INTO holds FROM jsonb_each(changes->2) guard;
        END IF;
        written := written || holds::integer::text;
        CONTINUE WHEN NOT holds;

        stamp := changes->0;
        FOR i IN 0 .. jsonb_array_length(changes->3) - 1 LOOP
            item := changes->3->i;
            INSERT INTO sayso_actions VALUES (
                (item->0)::bigint, stamp, item->>2, item->>3, item->>4, item->>5, item->>6,
                (item->>7)::float8, (item->>8)::float8, (item->>9)::float8, item->>10);
        END LOOP;
        FOR i IN 0 .. jsonb_array_length(changes->4) - 1 LOOP
            item := changes->4->i;
            UPDATE sayso_actions SET token = stamp, status = item->>2, queue = item->>3,
                due_at = (item->>4)::float8, urgency = (item->>5)::float8,
                safety = (item->>6)::float8, doc = item->>7
            WHERE id = (item->0)::bigint;
        END LOOP;
        FOR i IN 0 .. jsonb_array_length(changes->5) - 1 LOOP
            item := changes->5->i;
            INSERT INTO sayso_events (action, number, body, details)
            VALUES ((item->0)::bigint, (item->1)::integer, item->>2, item->>3);
            changed := changed || ' ' || (item->>0);
        END LOOP;
        IF changes->6 <> '{}' THEN
            FOR name, content IN SELECT * FROM jsonb_each_text(changes->6) LOOP
                IF content IS NULL THEN DELETE FROM sayso_records WHERE key = name;
                ELSE INSERT INTO sayso_records VALUES (name, stamp, content)
                    ON CONFLICT (key) DO UPDATE SET token = excluded.token, doc = excluded.doc;
                END IF;
            END LOOP;
        END IF;
        IF changes->7 <> '{}' THEN
            INSERT INTO sayso_texts SELECT * FROM jsonb_each_text(changes->7)
            ON CONFLICT DO NOTHING;
        END IF;
        IF changes->8 <> '{}' THEN
            FOR name, content IN SELECT * FROM jsonb_each_text(changes->8) LOOP
                IF content IS NULL THEN DELETE FROM sayso_texts WHERE key = name;
                ELSE UPDATE sayso_texts SET body = content WHERE key = name;
                END IF;
            END LOOP;
        END IF;
        FOR i IN 0 .. jsonb_array_length(changes->9) - 1 LOOP
            UPDATE sayso_events SET details = NULL WHERE action = (changes->9->i)::bigint;
        END LOOP;
    END LOOP;

    -- A notification holds 8,000 bytes. Past that, 0 wakes every listener.
    IF changed <> '' THEN
        holds := pg_notify('sayso', CASE WHEN length(changed) < 7900 THEN changed ELSE '0' END)
            IS NULL;
    END IF;
    RETURN written || ' ' || extract(epoch FROM clock_timestamp())::text;
END
$$
