import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from buslens.bus.diagnostics.failure import Failure
from buslens.collector import QueryError
from buslens.collector.search import QueryTooSlow
from buslens.collector.search.members import BLOCK_SIZE
from buslens.collector.search.plan import plan_query
from support.stories import DAY, NOON, Archive, lifecycle

TIMEOUT = Failure("httpx.ReadTimeout", "the gateway is slow", cause=Failure("OSError", "connection refused"))
MESSAGES = {
    "zoe": {
        "payload": {
            "name": "Zoë O’Brien",
            "email": "Zoe.O+news@Example.com",
            "order": {"id": 42, "total": 19.9},
        },
        "at": NOON - 60,
    },
    "feed": {
        "payload": {
            "url": "https://example.com/feeds/42.xml?full=1",
            "items": [{"sku": "A-1"}, {"sku": "B-2"}],
            "paid": True,
        },
        "at": NOON - 3 * 3600,
        "type": "media.tasks.FetchFeed",
        "queue": "Media",
        "duration": 1.2,
        "worker": "box2-7-ffff",
        "handler": "media.tasks.fetch",
    },
    "dead": {
        "payload": {
            "city": "東京都",
            "note": '100% o\'clock "sharp" NEAR(a b)',
            "big": 2**63 + 1,
            "coupon": None,
        },
        "at": NOON - DAY,
        "state": "dead",
        "attempt": 4,
        "duration": 30.0,
        "error": TIMEOUT,
    },
    "waiting": {
        "payload": {"order": {"id": 420}, "name": "refused connection"},
        "at": NOON - 100 * DAY,
        "state": "queued",
    },
}


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    archive = Archive(tmp_path_factory.mktemp("sample") / "traces.db")
    archive.names = {archive.add(**details): name for name, details in MESSAGES.items()}
    yield archive
    archive.close()


FOUND_BY = {
    "zoe feed dead waiting": ["", "  ", "*", "-nothing", "until:today"],
    "zoe": [
        *("zoe", "ZOË", "Zoe\u0308", "o'brien", "“Zoë O’Brien”", "‘zoe o'brien’", "zo*", "\ufeffzoe\u00a0"),
        *("zoe.o+news@example.com", "<Zoe.O+news@example.com>", "payload.email:ZOE.O+NEWS@example.com"),
        *(
            "payload.order.id:42",
            "Payload.Order.ID : 42",
            'payload.name:"zoe  o\'brien"',
            "payload.email:zoe*",
        ),
        *("payload.order.total:19.90", "order.id=42", "42 -type:FetchFeed", "42 AND zoe", "zoe - 42"),
        *("since:15m", "since: 2 hours ago", "since:last hour", "since:1h 30m", "since:11:00", "since:11am"),
        *("since:2026-03-31 11:58", "since:2026-03-31T13:58:00+02:00", 'since:"Mar 31, 2026 11:58 AM"'),
        *("since:2026-03-31 11:58:00,123", "since:Tue, 31 Mar 2026 11:58:00 GMT", "since:11:00 today"),
        "since:Tue Mar 31 11:58:00 UTC 2026",
        *("since:31 March 2026 at 11:00 UTC", "since:1774958000", "since:1774958000000", "since:-1h 42"),
        *("duration:<1s", "duration:< 1.1 s", "duration<=250ms"),
    ],
    "feed": [
        *(
            "https://example.com/feeds/42.xml?full=1",
            "example.com/feeds",
            "payload.url:https://example.com/*",
        ),
        *(
            "payload.items.sku:b-2",
            "payload.items[0].sku:A-1",
            "payload.items.1.sku:B-2",
            "payload.paid:True",
        ),
        *(
            "type:FetchFeed",
            "type:media.tasks.fetchfeed",
            "type:fetch*",
            "fetchfeed",
            "queue:media",
            "queue=media",
        ),
        *(
            "handler:fetch",
            "handler:tasks.fetch",
            "worker:box2",
            "worker:BOX2-7-ffff",
            "since:today until:10:00",
        ),
        *("duration:>1.1s duration:<1.3s", "duration:>1s -duration:>1.3s"),
    ],
    "dead": [
        *(
            "state:dead",
            "STATE:Dead",
            " state : dead ",
            "state:dead,",
            "state:dead, type:order",
            "state：dead",
        ),
        *(
            "error:timeout",
            "error:ReadTimeout",
            "error:httpx.ReadTimeout",
            "error:gate*",
            "error:*",
            "gateway",
        ),
        *(
            '"connection refused"',
            "error:refused",
            "OSError: connection refused",
            "attempts:>2",
            "attempts: >= 4",
        ),
        *(
            "attempts>2",
            "attempts:4",
            "東京",
            "100%",
            "NEAR(a b)",
            r'"clock \"sharp\""',
            "payload.coupon:null",
        ),
        *(
            "payload.big:9223372036854775809",
            "since:yesterday until:yesterday",
            "since:30/03/2026 until:Mar 30",
        ),
    ],
    "waiting": [
        "attempts:0",
        "-worker:*",
        "until:31 Dec",
        "-since:30d",
        "refused -error:refused",
        "payload.order.id:420",
    ],
    "zoe feed": ["42", "–state:dead,queued", "- state:dead, queued", "example.com", "duration:<2"],
    "dead waiting": ["state:dead,queued", "state:dead , queued", "connection refused", "-42", "gateway,420"],
    "feed dead": ["duration:>1s", "duration:>1.1s"],
    "zoe waiting": ["-duration:>1.1s", "payload.order.id:42,420"],
    "": [
        "payload.id:42",
        "payload.name:zoe",
        "error:zoe",
        "type:fetch",
        '"brien zoe"',
        "%",
        "x'; DROP TABLE messages; --",
    ],
}


@pytest.mark.parametrize(
    ("query", "names"), [(query, names) for names, queries in FOUND_BY.items() for query in queries]
)
def test_queries_as_people_type_them(sample, query, names):
    assert [sample.names[found] for found in sample.find(query)] == names.split()


@pytest.mark.parametrize(
    ("query", "says"),
    [
        ("stat:dead", "Did you mean state:dead?"),
        ("status:dead", "Did you mean state:dead?"),
        ("status: dead", "Did you mean state:dead?"),
        ("paylod.id:4", "Did you mean payload.id:4?"),
        ("tenant:acme", "payload.tenant:acme"),
        ("id:42", "payload.id:42"),
        ("state:suceeded", "Did you mean state:succeeded?"),
        ("state:banana", "The states are held, delayed"),
        ("state:", "needs a value"),
        ("type: state:dead", "type: needs a value"),
        ('type:""', "needs a value"),
        ('"connection refused', "never closed"),
        ("attempts:many", "whole number"),
        ("duration:1s", "needs > or <"),
        ("duration:>1parsec", "needs > or <"),
        ("since:30", "is not a time"),
        ("since:01/02/2026", "could be 2026-01-02 or 2026-02-01"),
        ("since:2026-02-30", "not a real date"),
        ("since:2026-03-31 10:00 CET", "write an offset"),
        ("since:2026-03-31 10.30", "as 10:30. To search for that text"),
        ("until:yesterday at 9h05 declined", "as 9:05"),
        ("since:31 March 10.30.15", "as 10:30:15"),
        ("since:25:00", "not a real date"),
        ("since:1h until:2h", "later than"),
        ("payload.total:>100", "not compared"),
        ("type:*Feed", "can only end"),
        ("state:dead OR state:failed", "commas"),
        ("NOT state:dead", "minus"),
        pytest.param("x" * 2001, "the most is 2,000", id="long"),
        pytest.param("x " * 101, "more than 100 terms", id="many"),
    ],
)
def test_what_cannot_be_read_is_explained(sample, query, says):
    with pytest.raises(QueryError, match=re.escape(says)):
        sample.traces.messages(query)


PIECES = [
    *"-,:\"'*<>= \\%_\0\ud800é0",
    "state:",
    "since:",
    "duration:",
    "attempts:",
    "payload.",
    "error:",
    "flow:",
    "dead",
    "1e999",
    "9" * 30,
    "h",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=8).map("".join), st.text(max_size=3))
def test_any_text_is_answered_or_refused(sample, query, cursor):
    try:
        page = sample.traces.messages(query, cursor and f"1e10_{cursor}")
    except QueryError:
        return
    assert {item.id for item in page.items} <= set(sample.names)


@pytest.mark.parametrize(
    "query",
    ["since:" + "1" * 1990, "since:" + "1s" * 990 + "x", "duration:>" + "11s" * 600 + "1x"],
    ids=["digits", "time", "duration"],
)
def test_long_repetitive_values_are_refused_without_hanging(query):
    with pytest.raises(QueryError):
        plan_query(query, NOON)


def test_a_symbol_still_narrows_a_search_that_has_filters(archive):
    euros = archive.add({"sign": "€"}, state="dead")
    dollars = archive.add({"sign": "$"}, state="dead")
    assert archive.find("€") == archive.find("state:dead €") == [euros]
    assert archive.find("state:dead && payload.sign:$") == [dollars]


def test_a_phrase_is_found_deep_in_a_long_text(archive):
    filler = " ".join(f"w{n}" for n in range(1000))
    long = archive.add({"text": f"{filler} write to ann@example.org"})
    archive.add({"text": "org example ann"})
    assert archive.find("ann@example.org") == archive.find('"w1 w2"') == [long]


def test_a_uuid_is_found_as_a_value_and_inside_text(archive):
    uuid = "550e8400-e29b-41d4-a716-446655440000"
    value = archive.add({"user": uuid})
    inside = archive.add({"url": f"https://example.com/users/{uuid}/avatar"})
    assert archive.find(uuid.upper()) == archive.find("550e84*") == [inside, value]
    assert archive.find(f"payload.user:{uuid}") == archive.find("550e8400") == [value]


def test_durations_compare_exactly_whatever_the_threshold(archive):
    lengths = [0.0, 0.000005, 0.0999, 0.1, 0.9996, 1.0004, 1.231, 1.236, 9.999, 10.5, 3599.0, 3604.0]
    stored = {archive.add(duration=length): length for length in lengths}
    for threshold in [0, 0.00001, 0.1, 0.999, 0.9999, 1, 1.0005, 1.234, 9.995, 10, 3600, 3605, 10**12]:
        longer = {message for message, length in stored.items() if length >= threshold}
        for sign, expected in ((">", longer), ("<", stored.keys() - longer)):
            assert set(archive.find(f"duration:{sign}{threshold:f}s")) == expected
            assert set(archive.find(f"-duration:{sign}{threshold:f}s")) == stored.keys() - expected


def test_a_pasted_id_finds_its_message_alone(archive):
    root = archive.add()
    child = archive.add({"about": root, "mongo": "507f1f77bcf86cd799439011"}, flow_id=root)
    for pasted in (root, f" {root.upper()}\n", f'"{root}"', f"id:{root}", f"({root})."):
        assert archive.find(pasted) == [root]
    assert archive.find(f"flow:{root}") == [child, root]
    assert archive.find(f"{root} state:dead") == []
    assert archive.find("507f1f77bcf86cd799439011") == archive.find(f"-{root}") == [child]


@pytest.mark.parametrize(("cursor", "limit"), [("junk", 5), ("nan_x", 5), (None, 0), (None, 1001)])
def test_a_bad_cursor_or_limit_is_refused(sample, cursor, limit):
    with pytest.raises(QueryError, match=r"cursor|limit"):
        sample.traces.messages("", cursor, limit)


def test_a_search_past_its_deadline_says_so_and_leaves_the_file_usable(open_archive):
    archive = open_archive(search_timeout=1e-9)
    message = archive.add({"n": 1})
    with pytest.raises(QueryTooSlow, match="was stopped after"):
        archive.traces.messages("1*")
    assert archive.traces.message(message).payload == {"n": 1}


def test_results_and_pages_agree_with_a_scan_across_blocks(archive):
    dice, made, notes = random.Random(3), {}, []
    for number in range(2 * BLOCK_SIZE + 500):
        details = {
            # Some arrive long after their time, and many share one.
            "at": NOON - 9000 + number // 3 - dice.choice([0] * 50 + [2000]),
            "payload": {"colour": dice.choices(["red", "dark blue", "teal"], [900, 99, 1])[0], "n": number},
            "state": dice.choices(["succeeded", "queued", "dead"], [90, 9, 1])[0],
            "queue": dice.choice("ab"),
            "duration": dice.uniform(0, 2),
        }
        notes.append(lifecycle(**details))
        made[notes[-1].id] = details
        if dice.random() < 0.002:
            archive.store(notes)
            notes = []
    archive.store(notes)
    tests = {
        "red": lambda m: m["payload"]["colour"] == "red",
        "teal,blue": lambda m: m["payload"]["colour"] != "red",
        "payload.n:81*": lambda m: str(m["payload"]["n"]).startswith("81"),
        "state:dead,queued": lambda m: m["state"] != "succeeded",
        "queue:a": lambda m: m["queue"] == "a",
        "duration:>1.23s": lambda m: m["state"] != "queued" and m["duration"] > 1.23,
        "duration:<500ms": lambda m: m["state"] != "queued" and m["duration"] < 0.5,
        "since:7500s": lambda m: m["at"] >= NOON - 7500,
    }
    newest_first = sorted(made, key=lambda id: (made[id]["at"], id), reverse=True)
    assert archive.find() == newest_first
    for _ in range(40):
        chosen = {query: dice.random() < 0.5 for query in dice.sample(list(tests), dice.randint(1, 3))}
        query = " ".join("-" * negated + part for part, negated in chosen.items())
        expected = [
            key
            for key in newest_first
            if all(tests[p](made[key]) != negated for p, negated in chosen.items())
        ]
        assert archive.find(query) == expected, query
