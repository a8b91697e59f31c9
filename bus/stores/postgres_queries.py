"""The PostgreSQL store's statements. {schema} stands for the schema's quoted name."""

from .contract import CLAIM_BYTES, MAIN_LANE
from .server import Page

_FEW = 5000
_COUNTS = "attempts, failures, crashes, deferrals, deaths, revision"
_PARTS = """(
    SELECT state, queue, parked, sum(change)::bigint AS total, count(*) AS entries FROM {schema}.tallies
    WHERE state = coalesce(%(state)s, state) AND queue = coalesce(%(queue)s, queue)
        AND parked = coalesce(%(parked)s::integer, parked)
    GROUP BY 1, 2, 3) AS part"""
_IN_PART = "FROM {schema}.messages WHERE state = part.state AND queue = part.queue AND parked = part.parked"
_LIVE = "(expires <= %(now)s::float8) IS NOT TRUE"
_RECORDS = "SELECT space, key, value, rank, expires, version FROM {schema}.records"
_WITHOUT_FSYNC = "set_config('synchronous_commit', 'off', true)"
_APPLY = """
    SELECT {schema}.apply(
        %(groups)s::jsonb, %(blob)b::bytea, %(now)s::float8, %(locks)s::integer[], %(queues)s::text[])"""

APPLY = {True: _APPLY, False: f"{_APPLY}, {_WITHOUT_FSYNC}"}
"""By whether it is durable."""

ENQUEUE_ONE = f"""
    INSERT INTO {{schema}}.messages
        (id, queue, headers, body, due, state, lane, parked, token, owner, {_COUNTS})
    VALUES (%(id)s, %(queue)s, %(headers)b, %(body)b, %(due)s, 'ready', '', 0, '', '', 0, 0, 0, 0, 0, 0)
    ON CONFLICT DO NOTHING RETURNING pg_notify(%(schema)s, queue) IS NULL"""

SERVER_TIME = "SELECT extract(epoch FROM clock_timestamp())::float8"

IDENTITY = "concat_ws(' ', current_database(), current_user, extract(epoch FROM pg_postmaster_start_time()))"

EARLIEST_DUE = """
    SELECT min((
        SELECT min(due) FROM {schema}.messages WHERE state = 'ready' AND queue = name AND parked = 0
    )) FROM unnest(%(queues)s::text[]) AS name"""

# Scans the due rows if they are few, and otherwise the rest, which then usually are.
COUNTS = f"""
    SELECT queue, state, total,
        CASE WHEN first.due <= {_FEW} THEN first.due
            ELSE total - (SELECT count(*) {_IN_PART} AND due > %(now)s::float8) END,
        CASE WHEN total > 0 THEN (SELECT min(due) {_IN_PART}) END, entries
    FROM {_PARTS}, LATERAL (
        SELECT count(*) AS due FROM (
            SELECT {_IN_PART} AND due <= %(now)s::float8 AND part.total > 0 LIMIT {_FEW + 1}) AS some_due
    ) AS first"""

FOLD_TALLIES = f"""
    WITH folded AS (
        DELETE FROM {{schema}}.tallies
        WHERE (SELECT pg_try_advisory_xact_lock(hashtext(%(schema)s), -2) AND {_WITHOUT_FSYNC} = 'off')
        RETURNING *)
    INSERT INTO {{schema}}.tallies
    SELECT sum(change), parked, state, queue FROM folded GROUP BY 2, 3, 4 HAVING sum(change) <> 0"""

RECORDS_NAMED = f"{_RECORDS} WHERE key = ANY (%(keys)s::text[]) AND space || '' = %(space)s AND {_LIVE}"

EXPIRE = """
    WITH deleted AS (
        DELETE FROM {schema}.records WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM {schema}.records WHERE expires <= %(now)s::float8
            ORDER BY expires LIMIT %(limit)s::bigint FOR UPDATE SKIP LOCKED))
        RETURNING 1)
    SELECT count(*) FROM deleted"""

VACUUM = "VACUUM (SKIP_LOCKED, TRUNCATE false) {schema}.messages, {schema}.tallies, {schema}.records"

SETTINGS = """
    SELECT name FROM pg_settings
    WHERE name IN ('fsync', 'synchronous_commit', 'autovacuum') AND setting = 'off' ORDER BY name"""


def claim(lane: str) -> str:
    return f"""
        WITH front AS (
            SELECT ctid, due, position, octet_length(body) AS size FROM {{schema}}.messages
            WHERE state = 'ready' AND queue = %(queue)s AND {_in_lane(lane)} AND due <= %(now)s::float8
                AND (SELECT min(rank) FROM {{schema}}.records WHERE space = %(unless)s) IS NULL
            ORDER BY due, position LIMIT %(limit)s::bigint FOR UPDATE SKIP LOCKED
        ), sized AS (
            SELECT *, sum(size) OVER (ORDER BY due, position ROWS UNBOUNDED PRECEDING) - size AS before
            FROM front WHERE (SELECT {_WITHOUT_FSYNC}) = 'off'
        )
        UPDATE {{schema}}.messages AS taken
        SET state = 'leased', due = %(until)s::float8, token = %(token)s, owner = %(owner)s
        FROM sized WHERE taken.ctid = sized.ctid AND before <= {CLAIM_BYTES}
        RETURNING sized.due, sized.position, id, headers, body, {_COUNTS}"""


def rows_named(bodies: bool) -> str:
    return f"SELECT {_columns(bodies)} FROM {{schema}}.messages WHERE id = ANY (%(ids)s::text[])"


def rows_leased(bodies: bool) -> str:
    return f"SELECT {_columns(bodies)} FROM {{schema}}.messages WHERE state = 'leased' AND owner = %(owner)s"


def rows_in_order(is_one_part: bool, lane: str | None, page: Page, bodies: bool) -> str:
    """The first rows of each state and queue, merged: the cost follows the queues, and not the rows."""
    if is_one_part and lane is not None:
        source = (
            f"FROM {{schema}}.messages WHERE state = %(state)s AND queue = %(queue)s AND {_in_lane(lane)}"
        )
        return f"SELECT {_columns(bodies)} {source} {_paged(page, 'due', 'position', 'bigint')}"
    source = _IN_PART.replace("parked = part.parked", _in_lane(lane)) if lane else _IN_PART
    return f"""
        SELECT found.* FROM {_PARTS}, LATERAL (
            SELECT {_columns(bodies)} {source} AND part.total > 0 {_paged(page, "due", "position", "bigint")}
        ) AS found {_ordered(page, "due", "position")}"""


def counts_by_scan(lane: str | None, is_bounded: bool) -> str:
    source = _IN_PART.replace("parked = part.parked", _in_lane(lane)) if lane else _IN_PART
    bound = "AND (due, position) < (%(due)s::float8, %(order)s::bigint)" if is_bounded else ""
    return f"""
        SELECT queue, state, found.*, entries FROM {_PARTS}, LATERAL (
            SELECT count(*), count(*) FILTER (WHERE due <= %(now)s::float8), min(due) {source} {bound}
        ) AS found"""


def records_in_order(page: Page) -> str:
    return f"{_RECORDS} WHERE space = %(space)s AND {_LIVE} {_paged(page, 'rank', 'key', 'text')}"


def _columns(bodies: bool) -> str:
    body = "body" if bodies else "NULL::bytea"
    return f"id, queue, headers, {body}, due, state, lane, token, owner, position, {_COUNTS}"


def _in_lane(lane: str) -> str:
    # A partial index is used only when the statement repeats its condition.
    return "parked = 0" if lane == MAIN_LANE else "lane <> '' AND lane = %(lane)s"


def _paged(page: Page, number: str, key: str, key_type: str) -> str:
    bounds = "" if page.up_to is None else f"AND {number} <= %(up_to)s::float8 "
    if page.after is not None:
        beyond = "<" if page.descending else ">"
        bounds += f"AND ({number}, {key}) {beyond} (%(last_number)s::float8, %(last_key)s::{key_type}) "
    return bounds + _ordered(page, number, key)


def _ordered(page: Page, number: str, key: str) -> str:
    direction = "DESC" if page.descending else "ASC"
    return f"ORDER BY {number} {direction}, {key} {direction} LIMIT %(limit)s::bigint"
