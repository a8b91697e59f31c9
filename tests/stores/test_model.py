"""Any sequence of calls gives the answers of a plain model of the contract."""

from itertools import count, groupby

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from msgspec.structs import replace

from buslens.bus.stores import sqlite_counts
from buslens.bus.stores.contract import Count, Delete, Drop, Insert, Put, Record, Renew, Row, Update

IDS = st.sampled_from("abcdefgh")
KEYS = st.sampled_from(["j", "k", "é"])
SPACES = st.sampled_from("st")
QUEUES = st.sampled_from("pq")
LANES = st.sampled_from(["", "", "x", "y"])
STATES = st.sampled_from(["ready", "ready", "leased", "dead", "removed"])
OWNERS = st.sampled_from("vw")
TIMES = st.sampled_from([0.0, 999.5, 1000.0, 1001.0, 1003.0])
BYTES = st.binary(max_size=2)
ROWS = st.builds(Row, IDS, QUEUES, BYTES, BYTES, TIMES, STATES, LANES, owner=OWNERS, deaths=st.integers(0, 2))
RECORDS = st.builds(Record, SPACES, KEYS, BYTES, TIMES, st.none() | TIMES)
GUARDS = st.sampled_from(["current", "current", "current", "stale", "none"])
STEPS = st.one_of(
    st.tuples(st.sampled_from(["insert", "insert", "update", "update all", "delete", "renew"]), ROWS, GUARDS),
    st.tuples(st.sampled_from(["put", "put", "drop"]), RECORDS, GUARDS),
)
UNSEEN = -1


def maybe(strategy):
    return st.none() | st.none() | strategy


def page(items, key, up_to, after, descending, limit):
    items = [item for item in items if up_to is None or key(item)[0] <= up_to]
    if after is not None:
        items = [item for item in items if (key(item) < after if descending else key(item) > after)]
    return sorted(items, key=key, reverse=descending)[:limit]


def place(row):
    return row.due, row.order


class Machine(RuleBasedStateMachine):
    def __init__(self, store, clock):
        super().__init__()
        self.store, self.clock = store, clock
        self.rows, self.records, self.versions = {}, {}, set()
        self.numbers = count(10**6)
        clock.time = 1000.0

    def teardown(self):
        rows = [Delete(row.id, row.token) for row in self.store.rows()]
        self.store.commit([rows + [Drop(space, key) for space in "st" for key in "jké"]], durable=False)

    def live(self, records):
        now = self.clock()
        return {key: each for key, each in records.items() if each.expires is None or each.expires > now}

    def change(self, kind, subject, guard):
        if kind in ("put", "drop"):
            stored = self.live(self.records).get((subject.space, subject.key))
            version = {"current": stored.version if stored else 0, "stale": 10**9, "none": None}[guard]
            return Put(subject, version) if kind == "put" else Drop(subject.space, subject.key, version)
        token = self.rows[subject.id].token if subject.id in self.rows and guard != "stale" else "stale"
        row = replace(subject, token=str(next(self.numbers)))
        return {
            "insert": Insert(row),
            "update": Update(replace(row, body=None), token),
            "update all": Update(row, token),
            "delete": Delete(row.id, token),
            "renew": Renew(row.owner, row.due),
        }[kind]

    def applies(self, change, rows, records):
        match change:
            case Insert(row) if row.id not in rows:
                rows[row.id] = replace(row, order=next(self.numbers))
            case Update(row, token) if row.id in rows and rows[row.id].token == token:
                old = rows[row.id]
                rows[row.id] = replace(row, order=old.order, body=old.body if row.body is None else row.body)
            case Delete(name, token) if name in rows and rows[name].token == token:
                del rows[name]
            case Renew(owner, until):
                for row in list(rows.values()):
                    if (row.state, row.owner) == ("leased", owner):
                        rows[row.id] = replace(row, due=until)
            case Put(record, version) if self.has_version(records, (record.space, record.key), version):
                records[record.space, record.key] = replace(record, version=UNSEEN)
            case Drop(space, key, version) if self.has_version(records, (space, key), version):
                records.pop((space, key), None)
            case _:
                return False
        return True

    def has_version(self, records, key, version):
        stored = self.live(records).get(key)
        return version in (None, stored.version if stored else 0)

    @rule(steps=st.lists(st.lists(STEPS, min_size=1, max_size=3), min_size=1, max_size=5))
    def commit(self, steps):
        groups = [[self.change(*step) for step in group] for group in steps]
        conflicts = set()
        for index, group in enumerate(groups):
            rows, records = dict(self.rows), dict(self.records)
            if all(self.applies(change, rows, records) for change in group):
                self.rows, self.records = rows, records
            else:
                conflicts.add(index)
        assert self.store.commit(groups, durable=False) == conflicts
        self.learn_orders_and_versions()

    def learn_orders_and_versions(self):
        stored = sorted(self.store.rows(), key=lambda row: row.order)
        assert [row.id for row in stored] == sorted(self.rows, key=lambda name: self.rows[name].order)
        for row in stored:
            if self.rows[row.id].order >= 10**6:
                self.rows[row.id] = replace(self.rows[row.id], order=row.order)
        for key, record in self.live(self.records).items():
            if record.version == UNSEEN:
                version = self.store.records(record.space, keys=[record.key])[0].version
                assert version > 0
                assert (key, version) not in self.versions
                self.versions.add((key, version))
                self.records[key] = replace(record, version=version)

    @rule(queue=QUEUES, lane=LANES, owner=OWNERS, limit=st.integers(0, 3))
    def claim(self, queue, lane, owner, limit):
        ready = [
            row for row in self.rows.values() if (row.queue, row.lane, row.state) == (queue, lane, "ready")
        ]
        expected = page(ready, place, self.clock(), None, False, limit)
        for row, claimed in zip(expected, self.store.claim(queue, limit, owner, 2.0, lane), strict=True):
            assert claimed.token != row.token
            assert claimed == replace(row, state="leased", owner=owner, token=claimed.token)
            self.rows[row.id] = replace(claimed, due=self.clock() + 2.0)

    @rule()
    def tick(self):
        self.clock.time += 0.5

    @rule()
    def expire(self):
        live = self.live(self.records)
        assert self.store.expire() == len(self.records) - len(live)
        self.records = live

    def near_the_rows(self, bound):
        """A server never gives an order twice, so small ones would soon lie before every row."""
        first = min((row.order for row in self.rows.values()), default=1)
        return bound and (bound[0], first - 1 + bound[1])

    def matching(self, **filters):
        wanted = {name: value for name, value in filters.items() if value is not None}
        return [row for row in self.rows.values() if all(getattr(row, n) == v for n, v in wanted.items())]

    @rule(
        ids=maybe(st.lists(IDS)),
        filters=st.fixed_dictionaries({"state": maybe(STATES), "queue": maybe(QUEUES), "lane": maybe(LANES)}),
        owner=maybe(OWNERS),
        due_by=maybe(TIMES),
        after=maybe(st.tuples(TIMES, st.integers(0, 6))),
        descending=st.booleans(),
        limit=st.integers(0, 6),
    )
    def list_rows(self, ids, filters, owner, due_by, after, descending, limit):
        after = self.near_the_rows(after)
        rows = [row for row in self.matching(**filters) if ids is None or row.id in ids]
        rows = [row for row in rows if owner is None or (row.state, row.owner) == ("leased", owner)]
        found = self.store.rows(
            ids=ids,
            owner=owner,
            due_by=due_by,
            after=after,
            descending=descending,
            limit=limit,
            bodies=True,
            **filters,
        )
        assert found == page(rows, place, due_by, after, descending, limit)

    @rule(
        space=SPACES,
        keys=maybe(st.lists(KEYS)),
        rank_by=maybe(TIMES),
        after=maybe(st.tuples(TIMES, KEYS)),
        descending=st.booleans(),
        limit=st.integers(0, 3),
    )
    def list_records(self, space, keys, rank_by, after, descending, limit):
        live = self.live(self.records).values()
        records = [each for each in live if each.space == space and (keys is None or each.key in keys)]
        found = self.store.records(
            space, keys=keys, rank_by=rank_by, after=after, descending=descending, limit=limit
        )
        assert found == page(records, lambda each: (each.rank, each.key), rank_by, after, descending, limit)

    @rule(state=maybe(STATES), lane=maybe(LANES), before=maybe(st.tuples(TIMES, st.integers(0, 6))))
    def count(self, state, lane, before):
        before = self.near_the_rows(before)
        counted = [row for row in self.matching(state=state, lane=lane) if not before or place(row) < before]
        rows = sorted((row.queue, row.state, row.due) for row in counted)
        expected = set()
        for key, group in groupby(rows, lambda row: row[:2]):
            dues = [due for _, _, due in group]
            expected.add(Count(*key, len(dues), sum(due <= self.clock() for due in dues), min(dues)))
        assert set(self.store.counts(state=state, lane=lane, before=before)) == expected

    @invariant()
    def holds_what_the_model_holds(self):
        assert self.store.rows(bodies=True) == sorted(self.rows.values(), key=place)
        assert sum(each.total for each in self.store.counts()) == len(self.rows)


def test_a_store_follows_the_model(store, clock, monkeypatch, url):
    # So that a handful of rows lies on both sides of SQLite's tally mark.
    monkeypatch.setattr(sqlite_counts, "TALLY_EVERY", 3)
    run_state_machine_as_test(
        lambda: Machine(store, clock),
        settings=settings(max_examples=150 if url.startswith("sqlite") else 50, stateful_step_count=40),
    )
