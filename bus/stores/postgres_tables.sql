-- The PostgreSQL store's tables. {schema} stands for the schema's quoted name.

CREATE TABLE {schema}.messages (
    position bigint GENERATED ALWAYS AS IDENTITY,
    due float8 NOT NULL,
    attempts integer NOT NULL,
    failures integer NOT NULL,
    crashes integer NOT NULL,
    deferrals integer NOT NULL,
    deaths integer NOT NULL,
    revision integer NOT NULL,
    -- 0 in the main lane and 1 in any other, so that a listing has two parts however many lanes there are.
    parked integer NOT NULL,
    id text COLLATE "C" PRIMARY KEY,
    queue text COLLATE "C" NOT NULL,
    lane text COLLATE "C" NOT NULL,
    state text COLLATE "C" NOT NULL,
    token text COLLATE "C" NOT NULL,
    owner text COLLATE "C" NOT NULL,
    headers bytea NOT NULL,
    body bytea NOT NULL
) WITH (
    autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_cost_delay = 0,
    -- Shortening the file would lock every worker out, and the space is about to be used again.
    vacuum_truncate = false, vacuum_index_cleanup = on
);
CREATE INDEX messages_in_order ON {schema}.messages (state, queue, parked, due, position);
CREATE INDEX messages_by_lane ON {schema}.messages (lane, state, queue, due, position) WHERE lane <> '';

-- Summed, these count the messages. Writers only add rows, so none waits for another.
CREATE TABLE {schema}.tallies (
    change bigint NOT NULL,
    parked integer NOT NULL,
    state text COLLATE "C" NOT NULL,
    queue text COLLATE "C" NOT NULL
) WITH (autovacuum_vacuum_cost_delay = 0);
-- It has no key, and a publication FOR ALL TABLES would otherwise forbid deleting from it.
ALTER TABLE {schema}.tallies REPLICA IDENTITY FULL;

CREATE FUNCTION {schema}.tally() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'INSERT' THEN
        INSERT INTO {schema}.tallies SELECT count(*), parked, state, queue FROM added GROUP BY 2, 3, 4;
    ELSIF TG_OP = 'DELETE' THEN
        INSERT INTO {schema}.tallies SELECT -count(*), parked, state, queue FROM gone GROUP BY 2, 3, 4;
    ELSIF TG_OP = 'UPDATE' THEN
        INSERT INTO {schema}.tallies SELECT sum(change), parked, state, queue FROM (
            SELECT 1 AS change, parked, state, queue FROM added
            UNION ALL SELECT -1, parked, state, queue FROM gone
        ) AS moves GROUP BY 2, 3, 4 HAVING sum(change) <> 0;
    ELSE
        DELETE FROM {schema}.tallies;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER tally_insert AFTER INSERT ON {schema}.messages
    REFERENCING NEW TABLE AS added EXECUTE FUNCTION {schema}.tally();
CREATE TRIGGER tally_update AFTER UPDATE ON {schema}.messages
    REFERENCING OLD TABLE AS gone NEW TABLE AS added EXECUTE FUNCTION {schema}.tally();
CREATE TRIGGER tally_delete AFTER DELETE ON {schema}.messages
    REFERENCING OLD TABLE AS gone EXECUTE FUNCTION {schema}.tally();
CREATE TRIGGER tally_truncate AFTER TRUNCATE ON {schema}.messages EXECUTE FUNCTION {schema}.tally();

CREATE TABLE {schema}.records (
    version bigint NOT NULL,
    rank float8 NOT NULL,
    expires float8,
    space text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    value bytea NOT NULL,
    PRIMARY KEY (key, space)
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false);
CREATE INDEX records_in_order ON {schema}.records (space, rank, key);
CREATE INDEX records_by_expiry ON {schema}.records (expires) WHERE expires IS NOT NULL;

-- From the time, so that a store which comes back empty repeats no version that a worker still holds.
CREATE SEQUENCE {schema}.record_versions;
SELECT setval('{schema}.record_versions', (extract(epoch FROM now()) * 1000000)::bigint);
