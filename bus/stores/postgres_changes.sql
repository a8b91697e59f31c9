-- Applies groups of changes, in the form that server_changes.py describes, and gives those that conflicted.
-- Statistics are always stale for a queue, so every plan but a walk along an index is ruled out.
-- `space || ''` keeps a lookup by key off the index that would read the whole space.
-- `= ANY (ARRAY[..])` keeps a join from starting at a table that was empty when it was planned.

CREATE FUNCTION {schema}.apply(groups jsonb, blob bytea, now float8, locks integer[], queues text[])
RETURNS integer[] LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_material = off SET jit = off SET plan_cache_mode = force_generic_plan SET lock_timeout = '5s'
AS $$
DECLARE
    conflicts integer[] := ARRAY[]::integer[];
    runs jsonb;
    run jsonb;
    items jsonb;
    changed bigint;
    each_lock integer;
    each_queue text;
BEGIN
    -- An absent record has no row to lock. These stand for the records, and come sorted, against deadlocks.
    FOREACH each_lock IN ARRAY locks LOOP
        PERFORM pg_advisory_xact_lock(hashtext({name}), each_lock);
    END LOOP;

    FOR number IN 0 .. jsonb_array_length(groups) - 1 LOOP
        runs := groups -> number;
        BEGIN
            FOR step IN 0 .. jsonb_array_length(runs) - 1 LOOP
                run := runs -> step;
                items := run -> 1;
                CASE run ->> 0
                WHEN 'insert' THEN
                    INSERT INTO {schema}.messages (
                        id, queue, lane, parked, state, due, token, owner,
                        attempts, failures, crashes, deferrals, deaths, revision, headers, body
                    ) SELECT
                        i ->> 0, i ->> 1, i ->> 2, (i ->> 2 <> '')::integer, i ->> 3, (i -> 4)::float8,
                        i ->> 5, i ->> 6, (i -> 7)::integer, (i -> 8)::integer, (i -> 9)::integer,
                        (i -> 10)::integer, (i -> 11)::integer, (i -> 12)::integer,
                        substr(blob, (i -> 13)::integer, (i -> 14)::integer),
                        substr(blob, (i -> 13)::integer + (i -> 14)::integer, (i -> 15)::integer)
                    FROM jsonb_array_elements(items) AS i;
                WHEN 'delete' THEN
                    DELETE FROM {schema}.messages
                    WHERE id = ANY (ARRAY(SELECT jsonb_array_elements_text(items))) AND token = (SELECT run ->> 2);
                    GET DIAGNOSTICS changed = ROW_COUNT;
                    IF changed <> jsonb_array_length(items) THEN
                        RAISE unique_violation;
                    END IF;
                WHEN 'update' THEN
                    UPDATE {schema}.messages SET
                        queue = i ->> 1, lane = i ->> 2, parked = (i ->> 2 <> '')::integer, state = i ->> 3,
                        due = (i -> 4)::float8, token = i ->> 5, owner = i ->> 6, attempts = (i -> 7)::integer,
                        failures = (i -> 8)::integer, crashes = (i -> 9)::integer,
                        deferrals = (i -> 10)::integer, deaths = (i -> 11)::integer, revision = (i -> 12)::integer,
                        headers = substr(blob, (i -> 13)::integer, (i -> 14)::integer),
                        body = coalesce(
                            substr(blob, (i -> 13)::integer + (i -> 14)::integer, (i ->> 15)::integer), body
                        )
                    FROM jsonb_array_elements(items) AS i
                    WHERE id = ANY (ARRAY[i ->> 0]) AND token = i ->> 16;
                    GET DIAGNOSTICS changed = ROW_COUNT;
                    IF changed <> jsonb_array_length(items) THEN
                        RAISE unique_violation;
                    END IF;
                WHEN 'renew' THEN
                    -- A locked row is being settled. Waiting for it could deadlock with that batch.
                    UPDATE {schema}.messages SET due = (run -> 2)::float8 WHERE ctid = ANY (ARRAY(
                        SELECT ctid FROM {schema}.messages WHERE state = 'leased' AND owner = run ->> 1
                        FOR UPDATE SKIP LOCKED
                    ));
                ELSE
                    IF EXISTS (
                        SELECT FROM jsonb_array_elements(items) AS i
                        WHERE i ->> 2 IS NOT NULL AND (i ->> 2)::bigint <> coalesce((
                            SELECT version FROM {schema}.records
                            WHERE key = i ->> 1 AND space || '' = i ->> 0 AND (expires <= now) IS NOT TRUE
                        ), 0)
                    ) THEN
                        RAISE unique_violation;
                    ELSIF run ->> 0 = 'put' THEN
                        INSERT INTO {schema}.records (space, key, rank, expires, value, version)
                        SELECT i ->> 0, i ->> 1, (i -> 3)::float8, (i ->> 4)::float8,
                            substr(blob, (i -> 5)::integer, (i -> 6)::integer), nextval('{schema}.record_versions')
                        FROM jsonb_array_elements(items) AS i
                        ON CONFLICT (key, space) DO UPDATE SET
                            rank = excluded.rank, expires = excluded.expires,
                            value = excluded.value, version = excluded.version;
                    ELSE
                        DELETE FROM {schema}.records USING jsonb_array_elements(items) AS i
                        WHERE key = ANY (ARRAY[i ->> 1]) AND space || '' = i ->> 0;
                    END IF;
                END CASE;
            END LOOP;
        EXCEPTION WHEN unique_violation THEN
            conflicts := conflicts || number;
        END;
    END LOOP;

    FOREACH each_queue IN ARRAY queues LOOP
        PERFORM pg_notify({name}, each_queue);
    END LOOP;
    RETURN conflicts;
END $$;
