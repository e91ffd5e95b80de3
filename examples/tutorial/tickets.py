"""Writes tickets.db: what a ticket router guessed in the last 100 minutes, and the right teams.

For the last 20 minutes, it has sent most tickets about refunds to billing.
"""

import random
import sqlite3
from datetime import UTC, datetime, timedelta

TEAMS = {"billing": 0.55, "technical": 0.35, "refund": 0.1}


def tickets():
    chance, start = random.Random(1), datetime.now(UTC) - timedelta(minutes=100)
    for number in range(6000):
        [team] = chance.choices(list(TEAMS), list(TEAMS.values()))
        guess = team if chance.random() < 0.96 else chance.choice(list(TEAMS))
        if number >= 4800 and team == "refund" and chance.random() < 0.6:
            guess = "billing"
        yield number, (start + timedelta(seconds=number)).isoformat(), guess, team


with sqlite3.connect("tickets.db") as database:
    database.execute("DROP TABLE IF EXISTS tickets")
    database.execute(
        "CREATE TABLE tickets (id INTEGER PRIMARY KEY, created_at, predicted_team, final_team)"
    )
    database.executemany("INSERT INTO tickets VALUES (?, ?, ?, ?)", tickets())
