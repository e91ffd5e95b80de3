"""The SQL source, on SQLite and on a real PostgreSQL."""

import itertools
import json
import threading
from collections import Counter
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from prmonitor._cli.check import _check_source
from prmonitor._cli.main import main
from prmonitor._errors import InputError
from prmonitor._sources.sql import SQL, cursor, reader
from prmonitor._sources.sql.scale import kind_of, position, step_back, value_at
from prmonitor._sources.sql.source import SqlSource
from tests.support.core import NOW, T0, make_config
from tests.support.databases import PASSWORD
from tests.support.polls import NOON, Polls, config_for, created, insert


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return created(request.getfixturevalue(request.param))


def check_sql(config):
    _check_source(config, *SqlSource.configured(config))


def test_equal_rows_that_share_a_value_count_once_through_stops_at_any_page(database, monkeypatch):
    monkeypatch.setattr(reader, "PAGE", 700)
    insert(database, NOON, *"ab" * 1500)
    poll = Polls(database)
    assert poll(1).total() == 700
    insert(database, NOON, "a", "c")
    assert sum(poll(1).total() for _ in range(6)) == 2302
    insert(database, NOON, "a", "b")
    assert (poll(), poll()) == ({"a": 1, "b": 1}, {})
    assert set(poll.times) == {(T0 + 12 * 3600) * 1000}


def test_a_long_read_is_many_short_queries_and_remembers_only_the_newest(database, monkeypatch):
    monkeypatch.setattr(cursor, "KNOWN_ROWS", 60)
    monkeypatch.setattr(reader, "PAGE", 70)
    rows = [{"n": f"{n}", "at": f"2026-01-01 {n // 50:02}:00:00"} for n in range(1000)]
    database.run("INSERT INTO t (label, prediction, at) VALUES (:n, 'a', :at)", rows)
    queries = []
    clock = SimpleNamespace(monotonic=itertools.count(0, 100).__next__, sleep=queries.append)
    monkeypatch.setattr(reader, "time", clock)
    poll = Polls(database)
    assert poll() == Counter(row["n"] for row in rows)
    assert len(queries) > 1
    assert sum(map(len, poll.cursor["blocks"])) <= 16 * 150
    assert (poll(), poll.rejects) == ({}, [])


def test_a_row_from_the_future_hides_no_other(database):
    poll = Polls(database)
    insert(database, "2999-01-01 00:00:00", "ahead")
    assert (poll(), poll.rejects) == ({}, [("sql t row with at 2999-01-01 00:00:00", "future")])
    insert(database, datetime.now(UTC).strftime("%F %T"), "now")
    assert (poll(), poll.rejects) == ({"now": 1}, [])


def test_changes_to_other_columns_or_to_the_mapping_count_nothing_again(database):
    poll = Polls(database)
    insert(database, NOON, "a")
    assert poll() == {"a": 1}
    database.run("UPDATE t SET note = 'seen'")
    database.run("ALTER TABLE t ADD COLUMN more int")
    assert poll() == {}
    insert(database, "2026-01-01 12:00:01", "b")
    assert poll(group_by=["note"]) == {"b": 1}
    with pytest.raises(InputError, match="give the source a new name"):
        poll(cursor="more")


def test_names_are_quoted_and_a_query_is_taken_as_written(database):
    database.run('CREATE TABLE "My ""t""; --" ("order" int, "La%bel" text, prediction text)')
    database.run("""INSERT INTO "My ""t""; --" VALUES (7, 'x', 'a')""")
    odd = {"table": 'My "t"; --', "cursor": "order", "fields": {"label": '"La%bel"'}}
    assert Polls(database, **odd)() == {"x": 1}
    query = "SELECT 1 AS at, ' :a 100%' AS label, 'a' AS prediction -- all\n;"
    assert Polls(database, query=query)() == {" :a 100%": 1}


def test_it_cannot_write(postgres, tmp_path, caplog):
    postgres.run("CREATE SEQUENCE s")
    query = "SELECT nextval('s') AS at, 'a' AS label, 'a' AS prediction"
    assert Polls(postgres, query=query)() == {}
    assert "read-only transaction" in caplog.text
    assert Polls(postgres, url=f"sqlite:///{tmp_path}/none.db")() == {}
    assert list(tmp_path.iterdir()) == []


def test_postgres_types_are_read(postgres):
    query = (
        "SELECT '2026-01-01 12:00+02'::timestamptz AS at, md5('')::uuid AS id, "
        """'{"y": 3}'::jsonb AS label, 3.0::numeric AS prediction, '1 day'::interval AS model"""
    )
    poll = Polls(postgres, query=query, fields={"label": "label.y"})
    assert (poll(), poll(), list(poll.times)) == ({"3": 1}, {}, [(T0 + 36_000) * 1000])


def test_text_that_is_not_utf8_costs_only_its_row(sqlite):
    insert(created(sqlite), NOON, "a")
    sqlite.run(f"INSERT INTO t VALUES (1, CAST(x'ff' AS text), 'a', '{NOON}', '')")
    poll = Polls(sqlite)
    assert (poll(), [reason for _, reason in poll.rejects]) == ({"a": 1}, ["malformed"])


@pytest.mark.parametrize(
    ("value", "overlap", "floor"),
    [
        (5000, None, 4000),
        (Decimal(5), "2", 3),
        (T0, "1m", T0 - 60),
        (T0 * 1000, "1m", T0 * 1000 - 60_000),
        (T0 * 10**6 + 10**15, "1s", NOW * 1000 - 10**6),
        ("2026-01-01T12:00:00.5Z", None, "2026-01-01 11:59"),
        ("2026-01-01 12:00:00", "0", "2026-01-01 12"),
        ("2026-01-02", None, "2026-01-01 23:59"),
        (date(2026, 1, 3), "2d", datetime(2026, 1, 1)),
    ],
)
def test_the_overlap_is_in_the_cursors_own_terms(sqlite, value, overlap, floor):
    [settings] = SQL.of(make_config(config_for(sqlite, overlap=overlap)))
    kind = kind_of(value)
    assert value_at(step_back(position(value, kind), kind, settings, NOW, UTC), kind) == floor


def test_check_shows_the_first_rows_and_names_a_missing_column(database, capsys):
    insert(database, NOON, "apple")
    check_sql(make_config(config_for(database, fields={"version": "release"})))
    shown = capsys.readouterr().out
    assert ("row 1:" in shown, "apple" in shown, "no column release" in shown) == (True,) * 3
    for wrong in {"cursor": "updated"}, {"fields": {"label": "updated"}}:
        with pytest.raises(InputError, match="no column updated, only id, label, prediction, at"):
            check_sql(make_config(config_for(database, **wrong)))
    with pytest.raises(InputError, match="label holds 'apple', which is no time or number"):
        check_sql(make_config(config_for(database, cursor="label")))


def test_the_command_reads_a_table_by_the_shared_mapping(sqlite, tmp_path, capsys):
    insert(created(sqlite), NOON, "apple")
    config = config_for(sqlite) | {"events": {"aliases": {"apple": "pear"}}}
    (tmp_path / "c.yaml").write_text(json.dumps(config))
    assert main(["check", "-c", str(tmp_path / "c.yaml")]) == 0
    assert "pear" in capsys.readouterr().out
    with pytest.raises(InputError, match=r"sql\[0\].fields.label"):
        make_config(config_for(sqlite, fields={"label": "a["}))


def test_a_password_is_never_shown(postgres, capsys):
    check_sql(make_config(config_for(postgres, url=postgres.url.replace(PASSWORD, "hunter2"))))
    shown = capsys.readouterr().out
    assert ("authentication" in shown, "hunter2" in shown) == (True, False)
    for url in ("postgresql://u:x@hunter2@127.0.0.1/d", "hunter2", "what://u:hunter2@127.0.0.1"):
        with pytest.raises(InputError) as raised:
            check_sql(make_config(config_for(postgres, url=url)))
        assert "hunter2" not in str(raised.value)


def test_an_updated_row_corrects_its_label(database, daemon):
    database.run("CREATE TABLE reviews (id int, label text, at timestamp)")
    monitor = daemon(config_for(database, table="reviews") | {"join": {}}).start()
    monitor.post({"id": 1, "prediction": "a", "timestamp": NOON})
    database.run(f"INSERT INTO reviews VALUES (1, 'b', '{NOON}')")
    assert monitor.scrape_at(1).value("accuracy", window="1h") == 0
    database.run("UPDATE reviews SET label = 'a', at = '2026-01-01 12:00:05'")
    seen = monitor.scrape_when(lambda seen: seen.value("join_corrections_total"))
    assert (seen.value("accuracy", window="1h"), seen.value("events_total")) == (1, 1)


def test_a_label_can_be_changed_back_under_one_cursor_value(database):
    poll = Polls(database, {"join": {}})
    insert(database, NOON, "a", "other", "other")
    assert poll() == {"a": 1, "other": 2}
    for label in "baba":
        database.run(f"UPDATE t SET label = '{label}' WHERE label <> 'other'")
        assert (poll(), poll()) == ({label: 1}, {})


@pytest.mark.parametrize(("config", "meanwhile"), [({}, "b"), ({"join": {}}, "")])
def test_a_table_that_is_emptied_and_loaded_again_counts_nothing_twice(sqlite, config, meanwhile):
    poll = Polls(created(sqlite), config)
    insert(sqlite, NOON, "a")
    assert poll() == {"a": 1}
    sqlite.run("DELETE FROM t")
    for label in meanwhile:
        insert(sqlite, NOON, label)
    assert poll() == Counter(meanwhile)
    insert(sqlite, NOON, "a")
    assert poll() == {}


def test_two_tables_with_time_cursors_pair_up_on_the_first_read(sqlite, daemon):
    rows = "WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n LIMIT 12000)"
    sources = []
    for half, start in ("prediction", T0), ("label", T0 + 3600):
        columns = f"id, 'a' AS {half}, datetime({start} + 80 * id, 'unixepoch') AS at"
        sqlite.run(f"CREATE TABLE {half}s AS {rows} SELECT {columns} FROM n")
        sources += config_for(sqlite, name=half, table=f"{half}s")["sql"]
    config = {"sql": sources, "join": {"wait": "1d", "default_label": "unmet"}}
    assert daemon(config).start().scrape().by_class("actual_total") == {"a": 12_000}


def test_a_table_is_unfinished_until_a_poll_has_ended_well(sqlite):
    poll = Polls(sqlite)
    assert (poll(), poll.unfinished) == ({}, [True])
    insert(created(sqlite), NOON, "a")
    assert (poll(), poll.unfinished) == ({"a": 1}, [True, False])


def test_rows_count_once_through_kills_and_a_restart_under_load(postgres_server, postgres, daemon):
    postgres.run("CREATE TABLE t (label text, prediction text, at timestamptz DEFAULT now())")
    config = config_for(postgres) | {"state": {"checkpoint_every": "100ms"}}
    monitor, stop = daemon(config, state=True).start(), threading.Event()

    def write():
        while not stop.wait(0.02):
            with suppress(sa.exc.OperationalError):
                postgres.run("INSERT INTO t SELECT 'a', 'a' FROM generate_series(1, 20)")

    def progress():
        monitor.scrape_at(monitor.scrape().total("events_total") + 400)

    writers = [threading.Thread(target=write, daemon=True) for _ in range(2)]
    for writer in writers:
        writer.start()
    try:
        progress()
        postgres_server.stop()
        try:
            monitor.scrape_when(lambda seen: seen.value("sql_up", source="t") == 0)
            assert monitor.get("/page/models")["sql_down"] == ["t"]
        finally:
            postgres_server.start()
        for _ in range(2):
            progress()
            monitor.kill()
            monitor.start()
    finally:
        stop.set()
    for writer in writers:
        writer.join()
    with postgres.engine.connect() as connection:
        rows = connection.scalar(sa.text("SELECT count(*) FROM t"))
    assert monitor.stop() == 0
    seen = monitor.start().scrape()
    assert (seen.value("events_total"), seen.value("sql_up")) == (rows, 1)
    assert ("waiting for sql t" in monitor.log, PASSWORD in monitor.log) == (True, False)
