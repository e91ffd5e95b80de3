"""From a topic or a table to a message in a chat: `init`, `check --notify` and `run`, unedited."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.files import command
from tests.support.receiver import receiver

TEAMS = ["billing", "refund", "tech_support"]


def tickets():
    """The last 100 minutes. For 20 of them, most refunds have gone to billing."""
    chance, start = random.Random(1), datetime.now(UTC) - timedelta(minutes=100)
    for at in range(3000):
        team = chance.choice(TEAMS)
        guess = team if chance.random() < 0.95 else chance.choice(TEAMS)
        guess = "billing" if at >= 2400 and team == "refund" and chance.random() < 0.8 else guess
        yield {"n": at, "at": start + timedelta(seconds=2 * at), "guess": guess, "team": team}


@pytest.fixture
def topic(kafka):
    """Its predictions and labels come apart."""
    name, messages = kafka.topic(2), []
    for each in tickets():
        common = {"requestId": f"r{each['n']}", "at": each["at"].isoformat()}
        messages.append(common | {"output": {"label": each["guess"]}})
        messages.append(common | {"feedback": {"label": each["team"]}})
    kafka.send(name, messages)
    return "--brokers", kafka.address, "--topic", name


@pytest.fixture
def table(postgres, monkeypatch):
    columns = "id serial PRIMARY KEY, created_at timestamptz, predicted_team text, final_team text"
    postgres.run(f"CREATE TABLE tickets ({columns})")
    postgres.run("INSERT INTO tickets VALUES (:n, :at, :guess, :team)", list(tickets()))
    monkeypatch.setenv("DATABASE_URL", postgres.url)
    return "--sql", postgres.url, "--table", "tickets"


@pytest.mark.parametrize("source", ["topic", "table"])
def test_three_commands_give_a_first_message(source, request, daemon):
    written = command("init", *request.getfixturevalue(source))
    assert written.status == 0, written.err
    monitor = daemon(written.out, state=True)
    with receiver() as chat:
        webhook = f"{chat.url}/s3cret"
        checked = command("check", "-c", monitor.config_file, "--notify", webhook)
        assert (checked.status, "warning" in checked.out) == (0, False), checked
        monitor.flags = ["--notify", webhook]
        monitor.start().wait_for(lambda: len(chat.taken) == 2)
    test, incident = (each.body for each in chat.taken)
    assert test["title"] == "A test from prmonitor"
    assert "refund" in incident["message"] and f"{monitor.url}/#incident=" in incident["message"]
    assert monitor.scrape().total("events_total") == 3000
    assert "s3cret" not in f"{written}{checked}{monitor.log}"  # as the database's password begins
