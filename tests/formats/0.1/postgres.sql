SET client_encoding = 'UTF8';
SELECT pg_catalog.set_config('search_path', '', false);
CREATE SCHEMA buslens;
CREATE FUNCTION buslens.apply(groups jsonb, blob bytea, now double precision, locks integer[], queues text[]) RETURNS integer[]
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET enable_material TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET lock_timeout TO '5s'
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
        PERFORM pg_advisory_xact_lock(hashtext('buslens'), each_lock);
    END LOOP;
    FOR number IN 0 .. jsonb_array_length(groups) - 1 LOOP
        runs := groups -> number;
        BEGIN
            FOR step IN 0 .. jsonb_array_length(runs) - 1 LOOP
                run := runs -> step;
                items := run -> 1;
                CASE run ->> 0
                WHEN 'insert' THEN
                    INSERT INTO "buslens".messages (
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
                    DELETE FROM "buslens".messages
                    WHERE id = ANY (ARRAY(SELECT jsonb_array_elements_text(items))) AND token = (SELECT run ->> 2);
                    GET DIAGNOSTICS changed = ROW_COUNT;
                    IF changed <> jsonb_array_length(items) THEN
                        RAISE unique_violation;
                    END IF;
                WHEN 'update' THEN
                    UPDATE "buslens".messages SET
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
                    UPDATE "buslens".messages SET due = (run -> 2)::float8 WHERE ctid = ANY (ARRAY(
                        SELECT ctid FROM "buslens".messages WHERE state = 'leased' AND owner = run ->> 1
                        FOR UPDATE SKIP LOCKED
                    ));
                ELSE
                    IF EXISTS (
                        SELECT FROM jsonb_array_elements(items) AS i
                        WHERE i ->> 2 IS NOT NULL AND (i ->> 2)::bigint <> coalesce((
                            SELECT version FROM "buslens".records
                            WHERE key = i ->> 1 AND space || '' = i ->> 0 AND (expires <= now) IS NOT TRUE
                        ), 0)
                    ) THEN
                        RAISE unique_violation;
                    ELSIF run ->> 0 = 'put' THEN
                        INSERT INTO "buslens".records (space, key, rank, expires, value, version)
                        SELECT i ->> 0, i ->> 1, (i -> 3)::float8, (i ->> 4)::float8,
                            substr(blob, (i -> 5)::integer, (i -> 6)::integer), nextval('"buslens".record_versions')
                        FROM jsonb_array_elements(items) AS i
                        ON CONFLICT (key, space) DO UPDATE SET
                            rank = excluded.rank, expires = excluded.expires,
                            value = excluded.value, version = excluded.version;
                    ELSE
                        DELETE FROM "buslens".records USING jsonb_array_elements(items) AS i
                        WHERE key = ANY (ARRAY[i ->> 1]) AND space || '' = i ->> 0;
                    END IF;
                END CASE;
            END LOOP;
        EXCEPTION WHEN unique_violation THEN
            conflicts := conflicts || number;
        END;
    END LOOP;
    FOREACH each_queue IN ARRAY queues LOOP
        PERFORM pg_notify('buslens', each_queue);
    END LOOP;
    RETURN conflicts;
END $$;
CREATE FUNCTION buslens.tally() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF TG_OP = 'INSERT' THEN
        INSERT INTO "buslens".tallies SELECT count(*), parked, state, queue FROM added GROUP BY 2, 3, 4;
    ELSIF TG_OP = 'DELETE' THEN
        INSERT INTO "buslens".tallies SELECT -count(*), parked, state, queue FROM gone GROUP BY 2, 3, 4;
    ELSIF TG_OP = 'UPDATE' THEN
        INSERT INTO "buslens".tallies SELECT sum(change), parked, state, queue FROM (
            SELECT 1 AS change, parked, state, queue FROM added
            UNION ALL SELECT -1, parked, state, queue FROM gone
        ) AS moves GROUP BY 2, 3, 4 HAVING sum(change) <> 0;
    ELSE
        DELETE FROM "buslens".tallies;
    END IF;
    RETURN NULL;
END $$;
SET default_tablespace = '';
CREATE TABLE buslens.buslens_migrations (
    name text NOT NULL
);
CREATE TABLE buslens.messages (
    "position" bigint NOT NULL,
    due double precision NOT NULL,
    attempts integer NOT NULL,
    failures integer NOT NULL,
    crashes integer NOT NULL,
    deferrals integer NOT NULL,
    deaths integer NOT NULL,
    revision integer NOT NULL,
    parked integer NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    lane text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C",
    token text NOT NULL COLLATE pg_catalog."C",
    owner text NOT NULL COLLATE pg_catalog."C",
    headers bytea NOT NULL,
    body bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_cost_delay='0', vacuum_truncate='false', vacuum_index_cleanup='on');
ALTER TABLE buslens.messages ALTER COLUMN "position" ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME buslens.messages_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE SEQUENCE buslens.record_versions
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE buslens.records (
    version bigint NOT NULL,
    rank double precision NOT NULL,
    expires double precision,
    space text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    value bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_cost_delay='0', vacuum_truncate='false');
CREATE TABLE buslens.tallies (
    change bigint NOT NULL,
    parked integer NOT NULL,
    state text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_cost_delay='0');
ALTER TABLE ONLY buslens.tallies REPLICA IDENTITY FULL;
INSERT INTO buslens.buslens_migrations VALUES ('postgres_tables');
INSERT INTO buslens.buslens_migrations VALUES ('postgres_changes');
INSERT INTO buslens.messages OVERRIDING SYSTEM VALUE VALUES (5, 1800000060, 0, 0, 0, 0, 0, 0, 0, '18f79b9ea0a1f9516de742c1', 'orders', '', 'ready', '', '', '\x7b2274797065223a2273686f702e4f72646572222c22646973706174636865645f6174223a313830303030303030302e302c226f726967696e223a222f6170702f74657374732f666f726d6174732f73616d706c652e70793a363420696e206c6976655f615f6c6974746c65222c227374616d7073223a5b5b2273686f702e54656e616e74222c7b226e616d65223a22636166c3a9227d2c5b5d5d5d7d', '\x7b226e756d626572223a372c22637573746f6d6572223a2265227d');
INSERT INTO buslens.messages OVERRIDING SYSTEM VALUE VALUES (4, 1800000000, 0, 0, 0, 0, 0, 0, 1, '18f79b9e9f138e4388abaace', 'orders', 'limited/29e4f0de8dcfa6f6', 'ready', '18f79b9ea8767f3f2bd3cd88', '', '\x7b2274797065223a2273686f702e4f72646572222c22646973706174636865645f6174223a313830303030303030302e302c226f726967696e223a222f6170702f74657374732f666f726d6174732f73616d706c652e70793a363320696e206c6976655f615f6c6974746c65222c226b657973223a5b5b22617069222c2232396534663064653864636661366636222c2264225d5d7d', '\x7b226e756d626572223a362c22637573746f6d6572223a2264227d');
INSERT INTO buslens.messages OVERRIDING SYSTEM VALUE VALUES (6, 1800000000, 1, 0, 0, 0, 1, 0, 0, '18f79b9eaaa52ac40bc4ac24', 'orders', '', 'dead', '18f79b9eab9d941851c8da1e', '', '\x7b2274797065223a2273686f702e4f72646572222c22646973706174636865645f6174223a313830303030303030302e302c226f726967696e223a222f6170702f74657374732f666f726d6174732f73616d706c652e70793a363220696e206c6976655f615f6c6974746c65222c22706172656e745f6964223a22313866373962396539333333373338646231653937353132222c22666c6f775f6964223a22313866373962396539333333373338646231653937353132222c22636861696e223a7b226964223a22313866373962396539333333373338646231653937353132222c22706f736974696f6e223a312c226c656e677468223a337d2c226b657973223a5b5b22617069222c2236353463303134313930363663313737222c2262225d5d2c226d61785f72657472696573223a302c22686973746f7279223a5b7b226e756d626572223a312c22776f726b6572223a22686f73742d31393937322d31383134222c22737461727465645f6174223a313830303030303030302e302c226475726174696f6e223a302e30303031333834323539393939323133312c226661696c75726573223a5b7b2274797065223a22436f6e6e656374696f6e4572726f72222c226d657373616765223a22546865206361727269657220646964206e6f7420616e73776572222c226672616d6573223a5b7b2266696c65223a222f6170702f74657374732f666f726d6174732f73616d706c652e7079222c226c696e65223a35312c2266756e6374696f6e223a226170706c69636174696f6e2e3c6c6f63616c733e2e73686970222c22696e5f617070223a747275652c22736f75726365223a5b2220202020406275732e68616e646c6572286e616d653d5c2273686f702e736869705c2229222c22202020206465662073686970286f726465723a204f726465722c20636f6e746578743a20436f6e74657874293a222c2220202020202020206966206f726465722e6e756d626572203d3d20726566757365643a222c22202020202020202020202020726169736520436f6e6e656374696f6e4572726f72285c22546865206361727269657220646964206e6f7420616e737765725c2229222c2220202020202020207365656e2e617070656e6428286f726465722e6e756d6265722c202a287374616d702e6e616d6520666f72207374616d7020696e20636f6e746578742e656e76656c6f70652e7374616d70732854656e616e7429292929222c22222c222020202072657475726e206275732c20636f6c6c6563746f722c207365656e225d2c22736f757263655f7374617274223a34387d5d2c2268616e646c6572223a2273686f702e73686970227d5d7d5d2c22726561736f6e223a22697420686173206e6f2072657472696573227d', '\x7b226e756d626572223a322c22637573746f6d6572223a2262227d');
INSERT INTO buslens.records VALUES (1799077681571270, 1, NULL, 'chain/18f79b9e9333738db1e97512', '18f79b9e93384ecf0b15cf74', '\x5b226f7264657273222c7b2274797065223a2273686f702e4f72646572222c22646973706174636865645f6174223a313830303030303030302e302c226f726967696e223a222f6170702f74657374732f666f726d6174732f73616d706c652e70793a363220696e206c6976655f615f6c6974746c65227d2c2265794a75645731695a5849694f6a4d73496d4e316333527662575679496a6f6959794a39225d');
INSERT INTO buslens.records VALUES (1799077681571272, 0, 1800604800, 'limits', 'api', '\x7b226e616d65223a22617069222c226b696e64223a2272617465222c22616c6c6f776564223a322c22706572696f64223a333630302e302c227479706573223a5b2273686f702e4f72646572225d2c22717565756573223a5b226f7264657273225d7d');
INSERT INTO buslens.records VALUES (1799077681571273, 0, NULL, 'limit-salt', '', '\x888f1bb9b047a7edb38988946d15fd39');
INSERT INTO buslens.records VALUES (1799077681571286, 1800003600, NULL, 'agenda/orders', '29e4f0de8dcfa6f6', '\x5b22617069222c2232396534663064653864636661366636222c2264225d');
INSERT INTO buslens.records VALUES (1799077681571287, 1800000000, NULL, 'lanes/orders/29e4f0de8dcfa6f6', 'limited/29e4f0de8dcfa6f6', '\x5b226f7264657273222c5b5b22617069222c2232396534663064653864636661366636222c2264225d5d2c312c302c313830303030303030302e305d');
INSERT INTO buslens.records VALUES (1799077681571288, 1, NULL, 'limit/api', '29e4f0de8dcfa6f6', '\x7b226b6579223a5b22617069222c2232396534663064653864636661366636222c2264225d2c227465726d73223a5b2272617465222c322c333630302e302c315d2c2277616974696e67223a312c2277616974696e675f73696e6365223a313830303030303030302e302c22717565756573223a5b226f7264657273225d2c22737461727473223a5b5b313830303030303030302e32352c325d5d2c226d65616e5f72756e223a302e3030303034383135313739393836353038313536352c2273616d706c6573223a5b5b313830303030303030302e302c322c315d5d7d');
INSERT INTO buslens.records VALUES (1799077681571291, 0, 1800003660.25, 'limit/api', 'a42563d08fef3ba2', '\x7b226b6579223a5b22617069222c2261343235363364303866656633626132222c2261225d2c227465726d73223a5b2272617465222c322c333630302e302c315d2c22737461727473223a5b5b313830303030303030302e32352c315d5d2c226d65616e5f72756e223a302e30303030333434383130303030353639383530372c2273616d706c6573223a5b5b313830303030303030302e302c312c305d5d7d');
INSERT INTO buslens.records VALUES (1799077681571297, 0, 1800003660.25, 'limit/api', '654c01419066c177', '\x7b226b6579223a5b22617069222c2236353463303134313930363663313737222c2262225d2c227465726d73223a5b2272617465222c322c333630302e302c315d2c22737461727473223a5b5b313830303030303030302e32352c315d5d2c226d65616e5f72756e223a302e30303031333834323539393939323133312c2273616d706c6573223a5b5b313830303030303030302e302c312c305d5d7d');
INSERT INTO buslens.records VALUES (1799077681571298, 1800000000, 1800003600, 'workers', 'host-19972-1814', '\x7b226964223a22686f73742d31393937322d31383134222c22686f7374223a22686f7374222c22706964223a31393937322c22717565756573223a5b226f7264657273225d2c22636f6e63757272656e6379223a312c22737461727465645f6174223a313830303030303030302e302c226174223a313830303030303030302e302c2268616e646c6564223a342c2272756e6e696e67223a5b5d2c226d656d6f7279223a37323437303532382c2272656c65617365223a6e756c6c2c227265636f7264696e67223a747275652c2273746f705f726561736f6e223a22666f756e64206e6f7468696e67206d6f726520746f20646f222c226c6f7374223a66616c73657d');
INSERT INTO buslens.tallies VALUES (5, 0, 'ready', 'orders');
INSERT INTO buslens.tallies VALUES (-1, 0, 'ready', 'orders');
INSERT INTO buslens.tallies VALUES (1, 1, 'ready', 'orders');
INSERT INTO buslens.tallies VALUES (-3, 0, 'ready', 'orders');
INSERT INTO buslens.tallies VALUES (3, 1, 'ready', 'orders');
INSERT INTO buslens.tallies VALUES (1, 0, 'leased', 'orders');
INSERT INTO buslens.tallies VALUES (-1, 1, 'ready', 'orders');
INSERT INTO buslens.tallies VALUES (-1, 0, 'leased', 'orders');
INSERT INTO buslens.tallies VALUES (1, 0, 'leased', 'orders');
INSERT INTO buslens.tallies VALUES (-1, 1, 'ready', 'orders');
INSERT INTO buslens.tallies VALUES (-1, 0, 'leased', 'orders');
INSERT INTO buslens.tallies VALUES (1, 0, 'leased', 'orders');
INSERT INTO buslens.tallies VALUES (-1, 1, 'ready', 'orders');
INSERT INTO buslens.tallies VALUES (-1, 0, 'leased', 'orders');
INSERT INTO buslens.tallies VALUES (1, 0, 'ready', 'orders');
INSERT INTO buslens.tallies VALUES (-1, 0, 'ready', 'orders');
INSERT INTO buslens.tallies VALUES (1, 1, 'ready', 'orders');
INSERT INTO buslens.tallies VALUES (1, 0, 'leased', 'orders');
INSERT INTO buslens.tallies VALUES (-1, 1, 'ready', 'orders');
INSERT INTO buslens.tallies VALUES (-1, 0, 'leased', 'orders');
INSERT INTO buslens.tallies VALUES (1, 0, 'dead', 'orders');
SELECT pg_catalog.setval('buslens.messages_position_seq', 6, true);
SELECT pg_catalog.setval('buslens.record_versions', 1799077681571298, true);
ALTER TABLE ONLY buslens.buslens_migrations
    ADD CONSTRAINT buslens_migrations_pkey PRIMARY KEY (name);
ALTER TABLE ONLY buslens.messages
    ADD CONSTRAINT messages_pkey PRIMARY KEY (id);
ALTER TABLE ONLY buslens.records
    ADD CONSTRAINT records_pkey PRIMARY KEY (key, space);
CREATE INDEX messages_by_lane ON buslens.messages USING btree (lane, state, queue, due, "position") WHERE (lane <> ''::text);
CREATE INDEX messages_in_order ON buslens.messages USING btree (state, queue, parked, due, "position");
CREATE INDEX records_by_expiry ON buslens.records USING btree (expires) WHERE (expires IS NOT NULL);
CREATE INDEX records_in_order ON buslens.records USING btree (space, rank, key);
CREATE TRIGGER tally_delete AFTER DELETE ON buslens.messages REFERENCING OLD TABLE AS gone FOR EACH STATEMENT EXECUTE FUNCTION buslens.tally();
CREATE TRIGGER tally_insert AFTER INSERT ON buslens.messages REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION buslens.tally();
CREATE TRIGGER tally_truncate AFTER TRUNCATE ON buslens.messages FOR EACH STATEMENT EXECUTE FUNCTION buslens.tally();
CREATE TRIGGER tally_update AFTER UPDATE ON buslens.messages REFERENCING OLD TABLE AS gone NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION buslens.tally();
