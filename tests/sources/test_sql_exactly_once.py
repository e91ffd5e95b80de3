"""Each row of a table counts once, whenever it commits and however it changes."""

import random
import threading
from collections import Counter
from datetime import UTC, datetime, timedelta
from hashlib import blake2b

import pandas as pd
import pytest
import sqlalchemy as sa

from prmonitor._sources.sql import cursor, table
from tests.support.core import T0
from tests.support.oracle import assert_equals_scikit_learn
from tests.support.polls import NOON, Polls, config_for, created, insert

SERIAL = "CREATE TABLE t (id serial, label text, prediction text DEFAULT 'a')"


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return created(request.getfixturevalue(request.param))


@pytest.fixture
def short_memory(monkeypatch):
    monkeypatch.setattr(cursor, "KNOWN_ROWS", 10)


@pytest.fixture
def no_sweeps(monkeypatch):
    monkeypatch.setattr(table, "_REST", 10**9)


def many(label, count):
    return f"INSERT INTO t (label) SELECT '{label}' FROM generate_series(1, {count})"


def scores(poll, window="24h"):
    poll()
    [entry] = poll.core.report(window)
    return entry["events"], entry["accuracy"]


@pytest.mark.parametrize("sweeps", [False, True])
def test_a_large_insert_that_commits_late_is_read_whole(postgres, short_memory, no_sweeps, sweeps):
    postgres.run(SERIAL)
    poll = Polls(postgres, cursor="id", sweeps=sweeps)
    postgres.run(many("first", 2000))
    assert poll() == {"first": 2000}
    with postgres.engine.begin() as slow:
        slow.execute(sa.text(many("slow", 5000)))
        for _ in range(2):
            postgres.run(many("quick", 1500))
            assert poll() == {"quick": 1500}
    assert (poll(), poll(), poll.rejects) == ({"slow": 5000}, {}, [])


def test_a_transaction_that_has_not_written_yet_is_waited_for(postgres, short_memory, no_sweeps):
    postgres.run("CREATE TABLE t (label text, prediction text, at timestamptz DEFAULT now())")
    poll, add = Polls(postgres, overlap="0", sweeps=False), "INSERT INTO t VALUES ('{}', 'a')"
    postgres.run(add.format("quick"))
    assert poll() == {"quick": 1}
    with postgres.engine.begin() as slow:
        slow.execute(sa.text("SELECT 1"))
        postgres.run(add.format("quick") + f"; {add.format('quick')}" * 19)
        assert (poll(), poll()) == ({"quick": 20}, {})
        slow.execute(sa.text(add.format("slow")))
    assert (poll(), poll()) == ({"slow": 1}, {})


@pytest.mark.parametrize(("label", "rows"), [("a", 500), ("b", 500), ("b", 4000)])
def test_a_table_that_is_begun_anew_is_read_from_its_start(postgres, short_memory, label, rows):
    postgres.run(SERIAL)
    poll = Polls(postgres, cursor="id")
    postgres.run(many("a", 3000))
    poll()
    postgres.run(f"TRUNCATE t RESTART IDENTITY; {many(label, rows)}")
    assert (poll(), poll(), scores(poll)[0]) == ({label: rows}, {}, 3000 + rows)


def test_deleting_rewriting_or_correcting_begins_nothing_anew(postgres):
    postgres.run(SERIAL)
    poll = Polls(postgres, cursor="id")
    postgres.run(many("a", 100))
    for change in (
        "SELECT 1",
        "DELETE FROM t WHERE id > 90",
        "CREATE INDEX i ON t (id); CLUSTER t USING i",
        "DELETE FROM t WHERE id < 20",
        "UPDATE t SET label = 'b'",
    ):
        postgres.run(change)
        assert scores(poll)[0] == 100


def test_sqlite_row_ids_that_start_again_are_read(sqlite):
    sqlite.run("CREATE TABLE t (id integer PRIMARY KEY, label text, prediction text DEFAULT 'a')")
    poll, add = Polls(sqlite, cursor="id"), "INSERT INTO t (label) VALUES (:label)"
    for labels in "ab" * 50, "aabb" * 5:
        sqlite.run("DELETE FROM t")
        sqlite.run(add, [{"label": label} for label in labels])
        assert poll() == Counter(labels)


def test_back_dated_rows_and_those_with_no_cursor_count_once(database):
    poll = Polls(database)
    insert(database, None, "null")
    assert poll() == {"null": 1}
    insert(database, NOON, "a")
    assert poll() == {"a": 1}
    insert(database, "2025-01-01 00:00:00", "old")
    insert(database, None, "null", None)
    assert (poll(), poll.rejects, poll()) == ({"old": 1, "null": 1}, [], {})


def test_rows_that_appear_among_forgotten_ones_are_rejected_once(database, short_memory):
    poll = Polls(database)
    rows = [{"at": f"2026-01-{day:02} 12:00:00"} for day in range(2, 30)]
    database.run("INSERT INTO t (label, prediction, at) VALUES ('a', 'a', :at)", rows)
    assert (poll(), poll.rejects) == ({"a": 28}, [])
    insert(database, NOON, "old", "old")
    insert(database, "2026-01-30 12:00:00", "b")
    assert (poll(), poll.rejects) == ({"b": 1}, [("sql t row", "out_of_order")] * 2)
    database.run("DELETE FROM t WHERE label = 'old'")
    assert (poll(), poll.rejects) == ({}, [])


@pytest.mark.parametrize(
    "times",
    [
        ["2026-12-01T10:00:00", "2026-12-01 10:05:00", "2026-12-01T10:06:00Z", "2026-12-02"],
        ["2026-10-25 02:59:00+02:00", "2026-10-25 02:05:00+01:00"],
        ["2026-10-25 02:59:00", "2026-10-25 02:05:00"],
        [NOON, "", "soon", 7],
    ],
)
def test_times_as_text_need_not_sort_in_order(sqlite, times):
    poll = Polls(created(sqlite))
    for time in times:
        insert(sqlite, time, "a")
        assert (poll(), poll()) == ({"a": 1}, {})


@pytest.mark.parametrize(
    "config", [{}, {"join": {}}, {"dedupe": {}}, {"unlabelled": "keep"}], ids=str
)
def test_an_updated_row_replaces_its_earlier_self(sqlite, config):
    poll = Polls(created(sqlite), config | {"windows": ["24h", "600 events"]})
    sqlite.run(f"INSERT INTO t VALUES (:n, 'a', 'a', '{NOON}', '')", [{"n": n} for n in range(100)])
    poll.core.send([{"label": "a", "prediction": "a", "timestamp": T0 + 43_200}] * 100)
    assert scores(poll) == (200, 1)
    for minute, (change, accuracy) in enumerate(
        [("note = 'seen'", 1), ("label = 'b'", 0.75), ("prediction = 'b'", 1)], 1
    ):
        sqlite.run(f"UPDATE t SET {change}, at = '2026-01-01 12:0{minute}:00' WHERE id % 2 = 0")
        assert scores(poll) == scores(poll, "600 events") == (200, accuracy)
    assert poll.core.scrape().value("events_total") == 200


def test_a_label_that_comes_goes_and_returns_with_no_change_of_cursor(sqlite):
    poll = Polls(created(sqlite), fields={"score": "note"})
    sqlite.run(f"INSERT INTO t VALUES (1, NULL, 'a', '{NOON}', 0.9), (2, 'a', 'a', '{NOON}', 0.8)")
    for label, expected in [(None, (1, 1)), ("b", (2, 0.5)), (None, (1, 1)), ("b", (2, 0.5))]:
        sqlite.run("UPDATE t SET label = :label WHERE id = 1", {"label": label})
        assert scores(poll) == expected
        assert [reason for _, reason in poll.rejects] == ([] if label else ["no_label"])


def test_the_primary_key_stands_in_for_an_id(database):
    database.run('CREATE TABLE k ("the key" int PRIMARY KEY, label text, prediction text, at date)')
    database.run("INSERT INTO k VALUES (1, 'a', 'a', '2026-01-01'), (2, 'a', 'a', '2026-01-01')")
    poll = Polls(database, table="k")
    assert scores(poll) == (2, 1)
    database.run("""UPDATE k SET label = 'b' WHERE "the key" = 1""")
    assert scores(poll) == (2, 0.5)
    database.run("CREATE VIEW v AS SELECT * FROM k")
    assert Polls(database, table="v")() == {"a": 1, "b": 1}


def test_two_tables_may_use_the_same_ids(sqlite):
    poll = Polls(created(sqlite))
    sqlite.run(f"INSERT INTO t VALUES (1, 'a', 'a', '{NOON}', '')")
    poll()
    poll.cursor = None
    poll(name="other")
    assert poll.core.report("24h")[0]["events"] == 2


def test_a_cursor_of_an_earlier_release_goes_on_where_it_was(database):
    insert(database, "2026-01-01 11:00:00", "long ago")
    insert(database, NOON, "counted", "new")
    sqlite = database.url.startswith("sqlite")
    kind, at = ("str", NOON) if sqlite else ("datetime", NOON.replace(" ", "T"))
    row = f'{{"at":"{at}","id":null,"label":"counted","prediction":"a"}}'
    poll = Polls(database)
    poll.cursor = {
        "columns": ["at", "id", "label", "prediction"],
        "floor": [kind, "2026-01-01 11:59:00"],
        "seen": [[[kind, NOON], blake2b(row.encode(), digest_size=8).digest()]],
    }
    assert (poll(), poll.rejects, poll(), poll.rejects) == ({"new": 1}, [], {}, [])


def alter(database, setting):
    database.run(f"ALTER DATABASE {database.engine.url.database} SET {setting}")


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Los_Angeles", "UTC+3"])
def test_times_with_no_zone_are_in_the_databases(postgres, zone):
    alter(postgres, f"TimeZone = '{zone}'")
    postgres.run("CREATE TABLE t (label text, prediction text, at timestamp DEFAULT now())")
    postgres.run("INSERT INTO t VALUES ('a', 'a')")
    poll = Polls(postgres, fields={"timestamp": "at"})
    assert poll() == {"a": 1}
    assert abs(datetime.fromtimestamp(poll.times[0] / 1000, UTC) - datetime.now(UTC)) < timedelta(
        minutes=20
    )
    postgres.run(f"UPDATE t SET at = '{NOON}'")
    poll = Polls(postgres, time={"zone": "UTC"})
    assert (poll(), list(poll.times)) == ({"a": 1}, [(T0 + 43_200) * 1000])


def test_no_setting_or_value_stops_the_reading_or_repeats_a_row(postgres):
    postgres.run("CREATE TABLE t (label char(8), prediction text, at timestamptz, note date)")
    poll = Polls(postgres, attributes=["note"])
    for at in NOON, "infinity", "-infinity", "10000-01-01", "0044-03-15 BC":
        postgres.run(f"INSERT INTO t VALUES ('a', 'a', '{at}', '{at}')")
    assert poll() == {"a": 5}
    for setting in "DateStyle = 'German'", "TimeZone = 'Asia/Tokyo'":
        alter(postgres, setting)
        assert (poll(), poll.last.status().down) == ({}, None)
    insert(postgres, "2026-01-02 12:00:00", "b")
    assert poll() == {"b": 1}


def test_a_database_with_no_encoding_loses_only_rows_that_are_not_text(postgres_server):
    database = created(
        postgres_server.new_database("ENCODING SQL_ASCII TEMPLATE template0 LOCALE 'C'")
    )
    insert(database, NOON, "pêra")
    database.run(f"INSERT INTO t VALUES (1, E'\\xff', 'a', '{NOON}')")
    poll = Polls(database)
    assert (poll(), [reason for _, reason in poll.rejects]) == ({"pêra": 1}, ["malformed"])


def test_a_role_needs_only_the_columns_that_are_read(postgres):
    insert(created(postgres), NOON, "a")
    role = postgres.engine.url.database
    postgres.run(f"CREATE ROLE {role} LOGIN PASSWORD 'pw'")
    postgres.run(f"GRANT SELECT (label, prediction, at) ON t TO {role}")
    url = postgres.engine.url.set(username=role, password="pw").render_as_string(False)
    assert Polls(postgres, url=url)() == {"a": 1}
    poll = Polls(postgres, url=url, group_by=["note"])
    assert (poll(), poll.last.status().down) == ({}, "permission denied for table t")


def test_an_endless_query_times_out(database):
    endless = "WITH RECURSIVE n(at) AS (SELECT 1 UNION ALL SELECT at + 1 FROM n) SELECT at,"
    poll = Polls(
        database, query=f"{endless} 'a' AS label, 'a' AS prediction FROM n", timeout="300ms"
    )
    assert (poll(), poll.unfinished[-1]) == ({}, True)
    assert "timeout" in poll.last.status().down


def test_a_locked_table_is_down_and_holds_back_no_alert_or_probe(postgres, daemon):
    insert(created(postgres), NOON, "a")
    with postgres.engine.begin() as migration:
        migration.execute(sa.text("LOCK t"))
        config = config_for(postgres, timeout="1s") | {"alerts": {"floor": 0.7}}
        monitor = daemon(config).start()
        monitor.post({"model": "other", "label": "a", "prediction": "b", "count": 500})
        assert monitor.wait_for(monitor.alerts)[0]["model"] == "other"
        assert (monitor.scrape().value("sql_up"), "timeout" in monitor.log) == (0, True)
    monitor.scrape_when(lambda seen: seen.value("sql_rows_total") == seen.value("sql_up") == 1)


@pytest.mark.parametrize("at", [f"'{NOON}'", "NULL"])
def test_a_row_that_is_changed_back_after_a_kill_in_mid_poll_counts_as_it_stands(database, at):
    database.run(f"INSERT INTO t (id, label, prediction, at) VALUES ('r', 'a', 'a', {at})")
    poll = Polls(database)
    poll()
    database.run("UPDATE t SET prediction = 'b'")
    poll(deliveries=1)
    database.run("UPDATE t SET prediction = 'a'")
    assert scores(poll) == (1, 1)


def test_concurrent_writers_and_kills_leave_what_pandas_finds(postgres, daemon):
    postgres.run(
        "CREATE TABLE t (id serial PRIMARY KEY, writer int, label text, prediction text,"
        " at timestamptz DEFAULT now())"
    )
    config = config_for(postgres, overlap="0") | {"state": {"checkpoint_every": "100ms"}}
    monitor, stop = daemon(config, state=True).start(), threading.Event()
    name = "chr(97 + floor(random() * 3)::int)"

    def write(me):
        chance = random.Random(me)
        rows = f"SELECT {me}, {name}, {name}, {{}} FROM generate_series(1, 20)"
        add = f"INSERT INTO t (writer, label, prediction, at) {rows}"
        change = f"UPDATE t SET {{}} WHERE writer = {me} AND random() < 0.1"
        statements = [add.format(at) for at in ("now()", "NULL", "now() - interval '1h'")]
        statements += [
            change.format(what)
            for what in (f"label = {name}, at = now()", f"prediction = {name}", "at = now()")
        ]
        with postgres.engine.connect() as connection:
            while not stop.is_set():
                for statement in chance.sample(statements, 2):
                    connection.execute(sa.text(statement))
                    stop.wait(chance.random() * 0.05 * me)
                connection.rollback() if chance.random() < 0.1 else connection.commit()

    writers = [threading.Thread(target=write, args=[n], daemon=True) for n in (1, 2, 6)]
    for writer in writers:
        writer.start()
    try:
        monitor.scrape_at(500)
        monitor.kill()
        monitor.scrape_at(monitor.start().scrape().total("events_total") + 500)
    finally:
        stop.set()
    for writer in writers:
        writer.join()
    assert monitor.stop() == 0
    frame = pd.read_sql("SELECT label, prediction FROM t", postgres.engine)
    seen = monitor.start().scrape()
    assert (seen.value("events_total"), seen.total("events_rejected_total")) == (len(frame), 0)
    [entry] = monitor.get("/api/v1/report?window=24h")["models"]
    assert_equals_scikit_learn(entry, frame.to_dict("records"))


@pytest.mark.parametrize(
    "mapping",
    [
        {"multilabel": True},
        {"fields": {"score": "score", "weight": "weight"}, "attributes": ["note"]},
        {"group_by": ["note"], "examples": True},
    ],
    ids=str,
)
def test_a_corrected_table_reads_as_if_it_had_always_been_so(postgres, mapping):
    name = "chr(97 + floor(random() * 3)::int)"
    classes = f"ARRAY[{name}, 'z']" if "multilabel" in mapping else name
    rows = (
        f"SELECT id, {classes} AS label, {classes} AS prediction, {name} AS note,"
        f" round(random()::numeric, 2) AS score, id % 3 + 1 AS weight, '{NOON}'::timestamp AS at"
        " FROM generate_series(1, 200) id"
    )
    postgres.run(f"SELECT setseed(0); CREATE TABLE t AS {rows}")
    corrected, fresh = Polls(postgres, **mapping), Polls(postgres, **mapping)
    corrected()
    postgres.run(
        f"SELECT setseed(0.5); DELETE FROM t WHERE id > 99; INSERT INTO t {rows} OFFSET 99"
    )
    assert 50 < corrected().total() < fresh().total() == 200
    keys = "events", "accuracy", "macro_f1", "weighted_average", "confusions"
    one, other = (
        {str(entry["groups"]): [entry[key] for key in keys] for entry in poll.core.report("24h")}
        for poll in (corrected, fresh)
    )
    assert one == other
