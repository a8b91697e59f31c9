BEGIN TRANSACTION;
CREATE TABLE "_sqlite_migrations" (
   "id" INTEGER PRIMARY KEY,
   "migration_set" TEXT,
   "name" TEXT,
   "applied_at" TEXT
);
INSERT INTO "_sqlite_migrations" VALUES(1,'buslens_traces','create_tables','2027-01-04 14:09:31.071388+00:00');
CREATE TABLE chains (
        id TEXT PRIMARY KEY, -- of its first step, so in order of time
        step INTEGER NOT NULL REFERENCES messages (key), -- the furthest that it has reached
        position INTEGER NOT NULL,
        state TEXT NOT NULL, -- running, failed, completed or discarded
        quiet_since REAL NOT NULL -- when that step last moved, or is due to
    ) WITHOUT ROWID;
INSERT INTO "chains" VALUES('18f7963e66dd9f644ed63dbf',6,1,'failed',1800000000.0);
CREATE TABLE counters (name TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;
INSERT INTO "counters" VALUES('commit_sequence',2);
INSERT INTO "counters" VALUES('last_key',6);
CREATE TABLE failures (
        message INTEGER NOT NULL REFERENCES messages (key),
        attempt INTEGER NOT NULL,
        position INTEGER NOT NULL,
        stack TEXT NOT NULL REFERENCES stacks (digest),
        failure TEXT NOT NULL, -- JSON, less the frames
        PRIMARY KEY (message, attempt, position)
    );
INSERT INTO "failures" VALUES(6,1,0,'e9147fff10cc155f26bc','{"type":"ConnectionError","message":"The carrier did not answer","handler":"shop.ship"}');
CREATE TABLE leases (duty TEXT PRIMARY KEY, owner TEXT NOT NULL, until REAL NOT NULL) WITHOUT ROWID;
CREATE TABLE logs (
        message INTEGER NOT NULL REFERENCES messages (key),
        attempt INTEGER NOT NULL,
        position INTEGER NOT NULL, -- a gap stands for lines that were left out
        at REAL NOT NULL,
        level TEXT NOT NULL,
        logger TEXT NOT NULL,
        handler TEXT NOT NULL,
        text TEXT NOT NULL,
        duration REAL, -- set on one of the application's spans, whose position is negative
        PRIMARY KEY (message, attempt, position)
    );
CREATE TABLE messages (
        key INTEGER PRIMARY KEY, -- in order of arrival, never reused
        id TEXT NOT NULL UNIQUE,
        type TEXT NOT NULL,
        queue TEXT, -- null for an inline message
        dispatched_at REAL NOT NULL,
        parent_id TEXT,
        flow_id TEXT, -- null on the first message of a flow
        request_id TEXT,
        trace_id TEXT,
        chain_id TEXT,
        chain_position INTEGER,
        chain_length INTEGER,
        on_error TEXT,
        keys TEXT, -- JSON: the limit, digest and label of each
        state TEXT NOT NULL,
        reason TEXT,
        updated_at REAL NOT NULL,
        due_at REAL,
        attempts INTEGER NOT NULL,
        wait REAL,
        duration REAL,
        worker TEXT,
        error_type TEXT,
        error_message TEXT,
        release TEXT,
        failure_group TEXT, -- the fingerprint of its last death
        died_at REAL,
        lapses_at REAL, -- when the state changes if nothing more is heard
        heard_at REAL, -- when its process last said that it is still running
        payload_size INTEGER,
        commit_sequence INTEGER NOT NULL, -- of the last commit that changed it
        events TEXT NOT NULL -- JSON; the events view has one row for each
    );
INSERT INTO "messages" VALUES(1,'18f7963e66dd9f644ed63dbf','shop.Order','orders',1800000000.0,NULL,NULL,NULL,NULL,'18f7963e66dd9f644ed63dbf',0,3,NULL,'[["api","0ab1f8be6861f93c","a"]]','succeeded',NULL,1800000000.0,NULL,1,0.0,5.73859997530235e-05,'vm-5543-c488',NULL,NULL,NULL,NULL,NULL,NULL,NULL,27,1,'[["sent",1800000000.0,0,"b436f7e4",1,1800000000.0],["received",1800000000.0,1,"b436f7e4",7,"vm-5543-c488",1800000000.0,null],["finished",1800000000.0,1,"b436f7e4",8,"succeeded","vm-5543-c488",1800000000.0,0.0000573859997530235,[["shop.ship",0.000021292000383255072,0.000026308999622415286,false]],null,null]]');
INSERT INTO "messages" VALUES(2,'18f7963e6c21b8fc9e99e02e','shop.Order','orders',1800000000.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'[["api","d4f213616701f976","d"]]','succeeded',NULL,1800000000.0,NULL,1,0.0,4.56890002169529907405e-05,'vm-5543-c488',NULL,NULL,NULL,NULL,NULL,NULL,NULL,27,2,'[["sent",1800000000.0,0,"b436f7e4",2,1800000000.0],["received",1800000000.0,1,"b436f7e4",13,"vm-5543-c488",1800000000.0,null],["finished",1800000000.0,1,"b436f7e4",14,"succeeded","vm-5543-c488",1800000000.0,0.00004568900021695299,[["shop.ship",0.00001823799993871944,0.000019488999896566384,false]],null,null]]');
INSERT INTO "messages" VALUES(3,'18f7963e6c4572823d551025','shop.Order','orders',1800000000.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'[["api","d4f213616701f976","d"]]','succeeded',NULL,1800000000.0,NULL,1,0.0,6.65389998175669461488e-05,'vm-5543-c488',NULL,NULL,NULL,NULL,NULL,NULL,NULL,27,2,'[["sent",1800000000.0,0,"b436f7e4",3,1800000000.0],["received",1800000000.0,1,"b436f7e4",15,"vm-5543-c488",1800000000.0,null],["finished",1800000000.0,1,"b436f7e4",16,"succeeded","vm-5543-c488",1800000000.0,0.00006653899981756695,[["shop.ship",0.000025457999981881585,0.000028933000066899695,false]],null,null]]');
INSERT INTO "messages" VALUES(4,'18f7963e6c461970fa7b1653','shop.Order','orders',1800000000.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'[["api","d4f213616701f976","d"]]','throttled','waiting under api',1800000000.0,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,27,1,'[["sent",1800000000.0,0,"b436f7e4",4,1800000000.0],["throttled",1800000000.0,0,"b436f7e4",6,"api","d4f213616701f976","d",0]]');
INSERT INTO "messages" VALUES(5,'18f7963e6c625bdee8674e99','shop.Order','orders',1800000000.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'delayed',NULL,1800000000.0,1800000060.0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1800000060.0,NULL,27,1,'[["sent",1800000000.0,0,"b436f7e4",5,1800000060.0]]');
INSERT INTO "messages" VALUES(6,'18f7963e6e1a160d57f98c48','shop.Order','orders',1800000000.0,'18f7963e66dd9f644ed63dbf','18f7963e66dd9f644ed63dbf',NULL,NULL,'18f7963e66dd9f644ed63dbf',1,3,NULL,'[["api","9577083b2c0f2c44","b"]]','dead','it has no retries',1800000000.0,NULL,1,0.0,1.66798200007178820669e-03,'vm-5543-c488','ConnectionError','The carrier did not answer',NULL,'faf4ba746b8c',1800000000.0,NULL,NULL,27,2,'[["sent",1800000000.0,0,"b436f7e4",9,1800000000.0],["received",1800000000.0,1,"b436f7e4",10,"vm-5543-c488",1800000000.0,null],["finished",1800000000.0,1,"b436f7e4",11,"failed","vm-5543-c488",1800000000.0,0.0016679820000717882,[["shop.ship",0.000020961000700481236,0.0012635489993044757,true]],["ConnectionError","The carrier did not answer"],null],["dead_lettered",1800000000.0,1,"b436f7e4",12,"it has no retries",1,"faf4ba746b8c"]]');
CREATE TABLE outgoing (
        key INTEGER PRIMARY KEY AUTOINCREMENT,
        at REAL NOT NULL,
        items INTEGER NOT NULL, -- spans to export; in a spool, events to ship
        size INTEGER NOT NULL, -- before compression
        tried_at REAL NOT NULL DEFAULT 0, -- when the receiver last failed on it
        strikes INTEGER NOT NULL DEFAULT 0,
        document BLOB NOT NULL -- gzipped JSON
    );
CREATE TABLE payloads (
        message INTEGER PRIMARY KEY REFERENCES messages (key),
        preview TEXT, -- null when the body is short enough to be read for a list
        truncated INTEGER,
        origin TEXT,
        stamps TEXT,
        failure TEXT, -- JSON, on a chain's on_error message
        body TEXT
    );
INSERT INTO "payloads" VALUES(1,NULL,0,'/app/tests/formats/sample.py:51 in write_sample',NULL,NULL,'{"number":1,"customer":"a"}');
INSERT INTO "payloads" VALUES(2,NULL,0,'/app/tests/formats/sample.py:52 in write_sample',NULL,NULL,'{"number":4,"customer":"d"}');
INSERT INTO "payloads" VALUES(3,NULL,0,'/app/tests/formats/sample.py:52 in write_sample',NULL,NULL,'{"number":5,"customer":"d"}');
INSERT INTO "payloads" VALUES(4,NULL,0,'/app/tests/formats/sample.py:52 in write_sample',NULL,NULL,'{"number":6,"customer":"d"}');
INSERT INTO "payloads" VALUES(5,NULL,0,'/app/tests/formats/sample.py:53 in write_sample','[["shop.Tenant",{"name":"café"},[]]]',NULL,'{"number":7,"customer":"e"}');
INSERT INTO "payloads" VALUES(6,NULL,0,'/app/tests/formats/sample.py:51 in write_sample',NULL,NULL,'{"number":2,"customer":"b"}');
CREATE TABLE producers (
        id TEXT PRIMARY KEY, -- of one process
        heard_at REAL NOT NULL,
        shipment INTEGER NOT NULL, -- the last one stored
        resource TEXT -- JSON: its OpenTelemetry attributes
    ) WITHOUT ROWID;
CREATE TABLE profiles (
        request_id TEXT NOT NULL,
        message_id TEXT NOT NULL,
        handler TEXT NOT NULL,
        report TEXT NOT NULL,
        PRIMARY KEY (request_id, message_id)
    );
CREATE TABLE releases (name TEXT PRIMARY KEY, first_seen REAL NOT NULL) WITHOUT ROWID;
CREATE TABLE requests (
        id TEXT PRIMARY KEY, -- in order of time
        at REAL NOT NULL,
        address TEXT NOT NULL, -- a digest of its path and query
        redirects_to TEXT, -- likewise
        document TEXT NOT NULL -- JSON
    );
CREATE TABLE rollups (
        width INTEGER NOT NULL, -- seconds
        type TEXT NOT NULL, -- empty for the sum of all types
        queue TEXT NOT NULL, -- empty for inline messages
        start INTEGER NOT NULL,
        counts TEXT NOT NULL, -- JSON, by outcome
        wait TEXT NOT NULL, -- JSON, by histogram bin
        run TEXT NOT NULL,
        PRIMARY KEY (width, start, type, queue)
    ) WITHOUT ROWID;
INSERT INTO "rollups" VALUES(10,'','',1800000000,'{"dispatched":6,"succeeded":3,"failed":1,"dead":1}','{"0":4}','{"42":1,"78":1,"40":1,"44":1}');
INSERT INTO "rollups" VALUES(10,'shop.Order','orders',1800000000,'{"dispatched":6,"succeeded":3,"failed":1,"dead":1}','{"0":4}','{"42":1,"78":1,"40":1,"44":1}');
INSERT INTO "rollups" VALUES(60,'','',1800000000,'{"dispatched":6,"succeeded":3,"failed":1,"dead":1}','{"0":4}','{"42":1,"78":1,"40":1,"44":1}');
INSERT INTO "rollups" VALUES(60,'shop.Order','orders',1800000000,'{"dispatched":6,"succeeded":3,"failed":1,"dead":1}','{"0":4}','{"42":1,"78":1,"40":1,"44":1}');
INSERT INTO "rollups" VALUES(600,'','',1800000000,'{"dispatched":6,"succeeded":3,"failed":1,"dead":1}','{"0":4}','{"42":1,"78":1,"40":1,"44":1}');
INSERT INTO "rollups" VALUES(600,'shop.Order','orders',1800000000,'{"dispatched":6,"succeeded":3,"failed":1,"dead":1}','{"0":4}','{"42":1,"78":1,"40":1,"44":1}');
INSERT INTO "rollups" VALUES(3600,'','',1800000000,'{"dispatched":6,"succeeded":3,"failed":1,"dead":1}','{"0":4}','{"42":1,"78":1,"40":1,"44":1}');
INSERT INTO "rollups" VALUES(3600,'shop.Order','orders',1800000000,'{"dispatched":6,"succeeded":3,"failed":1,"dead":1}','{"0":4}','{"42":1,"78":1,"40":1,"44":1}');
INSERT INTO "rollups" VALUES(21600,'','',1799992800,'{"dispatched":6,"succeeded":3,"failed":1,"dead":1}','{"0":4}','{"42":1,"78":1,"40":1,"44":1}');
INSERT INTO "rollups" VALUES(21600,'shop.Order','orders',1799992800,'{"dispatched":6,"succeeded":3,"failed":1,"dead":1}','{"0":4}','{"42":1,"78":1,"40":1,"44":1}');
INSERT INTO "rollups" VALUES(86400,'','',1799971200,'{"dispatched":6,"succeeded":3,"failed":1,"dead":1}','{"0":4}','{"42":1,"78":1,"40":1,"44":1}');
INSERT INTO "rollups" VALUES(86400,'shop.Order','orders',1799971200,'{"dispatched":6,"succeeded":3,"failed":1,"dead":1}','{"0":4}','{"42":1,"78":1,"40":1,"44":1}');
CREATE TABLE search_blocks (
        block INTEGER PRIMARY KEY,
        earliest REAL NOT NULL,
        latest REAL NOT NULL,
        commit_sequence INTEGER NOT NULL DEFAULT 0, -- of the last commit that touched it
        stale INTEGER NOT NULL DEFAULT 0 -- its terms still name deleted messages
    );
INSERT INTO "search_blocks" VALUES(0,1800000000.0,1800000000.0,2,0);
CREATE TABLE search_terms (
        block INTEGER NOT NULL,
        term TEXT NOT NULL,
        members TEXT NOT NULL,
        PRIMARY KEY (block, term)
    ) WITHOUT ROWID;
INSERT INTO "search_terms" VALUES(0,' attempts=000000000','Ąą');
INSERT INTO "search_terms" VALUES(0,' attempts=000000001','āĂăĆ');
INSERT INTO "search_terms" VALUES(0,' chain=18f7963e66dd9f644ed63dbf','āĆ');
INSERT INTO "search_terms" VALUES(0,' duration1000=000000002','āĂă');
INSERT INTO "search_terms" VALUES(0,' duration1000=000000004','Ć');
INSERT INTO "search_terms" VALUES(0,' duration100=000000000','āĂă');
INSERT INTO "search_terms" VALUES(0,' duration100=000000001','Ć');
INSERT INTO "search_terms" VALUES(0,' duration10=000000004','Ă');
INSERT INTO "search_terms" VALUES(0,' duration10=000000005','ā');
INSERT INTO "search_terms" VALUES(0,' duration10=000000006','Ćă');
INSERT INTO "search_terms" VALUES(0,' duration1=000000006','ĆĂ');
INSERT INTO "search_terms" VALUES(0,' duration1=000000007','āă');
INSERT INTO "search_terms" VALUES(0,' error','Ć');
INSERT INTO "search_terms" VALUES(0,' group=faf4ba746b8c','Ć');
INSERT INTO "search_terms" VALUES(0,' handler=ship','āĆĂăĆ');
INSERT INTO "search_terms" VALUES(0,' handler=shop.ship','āĆĂăĆ');
INSERT INTO "search_terms" VALUES(0,' key=0ab1f8be6861f93c','ā');
INSERT INTO "search_terms" VALUES(0,' key=9577083b2c0f2c44','Ć');
INSERT INTO "search_terms" VALUES(0,' key=a','ā');
INSERT INTO "search_terms" VALUES(0,' key=b','Ć');
INSERT INTO "search_terms" VALUES(0,' key=d','ĄĂă');
INSERT INTO "search_terms" VALUES(0,' key=d4f213616701f976','ĄĂă');
INSERT INTO "search_terms" VALUES(0,' limit=api','āĄĆĂă');
INSERT INTO "search_terms" VALUES(0,' link=18f7963e66dd9f644ed63dbf','Ć');
INSERT INTO "search_terms" VALUES(0,' parent=18f7963e66dd9f644ed63dbf','Ć');
INSERT INTO "search_terms" VALUES(0,' queue=orders','āĂăĄąĆ');
INSERT INTO "search_terms" VALUES(0,' state=dead','Ć');
INSERT INTO "search_terms" VALUES(0,' state=delayed','ą');
INSERT INTO "search_terms" VALUES(0,' state=succeeded','āĂă');
INSERT INTO "search_terms" VALUES(0,' state=throttled','Ą');
INSERT INTO "search_terms" VALUES(0,' type=order','āĂăĄąĆ');
INSERT INTO "search_terms" VALUES(0,' type=shop.order','āĂăĄąĆ');
INSERT INTO "search_terms" VALUES(0,' worker=vm','āĆāĆĂăĂă');
INSERT INTO "search_terms" VALUES(0,' worker=vm-5543','āĆāĆĂăĂă');
INSERT INTO "search_terms" VALUES(0,' worker=vm-5543-c488','āĆāĆĂăĂă');
INSERT INTO "search_terms" VALUES(0,'1	.number','ā');
INSERT INTO "search_terms" VALUES(0,'2	.number','Ć');
INSERT INTO "search_terms" VALUES(0,'4	.number','Ă');
INSERT INTO "search_terms" VALUES(0,'5	.number','ă');
INSERT INTO "search_terms" VALUES(0,'6	.number','Ą');
INSERT INTO "search_terms" VALUES(0,'7	.number','ą');
INSERT INTO "search_terms" VALUES(0,'a	.customer','ā');
INSERT INTO "search_terms" VALUES(0,'answer	error','Ć');
INSERT INTO "search_terms" VALUES(0,'b	.customer','Ć');
INSERT INTO "search_terms" VALUES(0,'carrier	error','Ć');
INSERT INTO "search_terms" VALUES(0,'carrier did	error','Ć');
INSERT INTO "search_terms" VALUES(0,'connection	error','Ć');
INSERT INTO "search_terms" VALUES(0,'connection error	error','Ć');
INSERT INTO "search_terms" VALUES(0,'connectionerror	error','Ć');
INSERT INTO "search_terms" VALUES(0,'connectionerror the	error','Ć');
INSERT INTO "search_terms" VALUES(0,'d	.customer','ĂăĄ');
INSERT INTO "search_terms" VALUES(0,'did	error','Ć');
INSERT INTO "search_terms" VALUES(0,'did not	error','Ć');
INSERT INTO "search_terms" VALUES(0,'e	.customer','ą');
INSERT INTO "search_terms" VALUES(0,'error	error','Ć');
INSERT INTO "search_terms" VALUES(0,'not	error','Ć');
INSERT INTO "search_terms" VALUES(0,'not answer	error','Ć');
INSERT INTO "search_terms" VALUES(0,'order	','āĂăĄąĆ');
INSERT INTO "search_terms" VALUES(0,'the	error','Ć');
INSERT INTO "search_terms" VALUES(0,'the carrier	error','Ć');
CREATE TABLE stacks (
        digest TEXT PRIMARY KEY,
        frames TEXT NOT NULL
    );
INSERT INTO "stacks" VALUES('e9147fff10cc155f26bc','[{"file":"/app/tests/formats/sample.py","line":42,"function":"application.<locals>.ship","in_app":true,"source":["    @bus.handler(name=\"shop.ship\")","    def ship(order: Order, context: Context):","        if order.number == refused:","            raise ConnectionError(\"The carrier did not answer\")","        seen.append((order.number, *(stamp.name for stamp in context.envelope.stamps(Tenant))))","","    return bus, collector, seen"],"source_start":39}]');
CREATE TABLE workers (id TEXT PRIMARY KEY, heard_at REAL NOT NULL) WITHOUT ROWID;
INSERT INTO "workers" VALUES('vm-5543-c488',1800000000.0);
CREATE UNIQUE INDEX "idx__sqlite_migrations_migration_set_name"
    ON "_sqlite_migrations" ("migration_set", "name");
CREATE INDEX messages_by_parent ON messages (parent_id, dispatched_at) WHERE parent_id IS NOT NULL;
CREATE INDEX messages_by_lapse ON messages (lapses_at) WHERE lapses_at IS NOT NULL;
CREATE INDEX messages_by_chain ON messages (chain_id, chain_position) WHERE chain_id IS NOT NULL;
CREATE INDEX dead_by_group ON messages (failure_group, died_at, state) WHERE state = 'dead';
CREATE INDEX chains_by_state ON chains (state, id);
CREATE INDEX failures_by_stack ON failures (stack);
CREATE INDEX messages_by_request ON messages (request_id) WHERE request_id IS NOT NULL;
CREATE INDEX outgoing_in_turn ON outgoing (tried_at, key, items, at);
CREATE VIEW events AS
        SELECT messages.id AS message_id,
            json_extract(event.value, '$[0]') AS kind,
            strftime('%Y-%m-%d %H:%M:%f', json_extract(event.value, '$[1]'), 'unixepoch') AS at,
            json_extract(event.value, '$[2]') AS attempt,
            json_extract(event.value, '$[3]') AS producer,
            json_extract(event.value, '$[4]') AS sequence,
            json_remove(event.value, '$[0]', '$[0]', '$[0]', '$[0]', '$[0]') AS detail
        FROM messages, json_each(messages.events) AS event;
CREATE VIEW recent_messages AS
        SELECT id, datetime(dispatched_at, 'unixepoch') AS dispatched, type, queue, state, attempts,
            wait, duration, error_type, error_message, body AS payload
        FROM messages LEFT JOIN payloads ON message = key
        ORDER BY key DESC;
DELETE FROM "sqlite_sequence";
COMMIT;
