"""Writes two weeks of a ticket router: tickets.csv, and the corrections.csv that agents made.

From 2026-01-15, it sends most Portuguese tickets to billing, whatever they are about.
"""

import random
from datetime import UTC, datetime, timedelta

TEAMS = {"billing": 0.45, "technical": 0.35, "refund": 0.15, "legal": 0.05}
LANGUAGES = {"en": 0.7, "de": 0.18, "pt": 0.12}
START, BREAKS = datetime(2026, 1, 5, tzinfo=UTC), datetime(2026, 1, 15, tzinfo=UTC)

chance = random.Random(1)
with open("tickets.csv", "w") as tickets, open("corrections.csv", "w") as corrections:
    print("id,timestamp,model,language,prediction", file=tickets)
    print("id,timestamp,label", file=corrections)
    for number in range(14 * 1440):
        time = START + timedelta(minutes=number)
        [team], [language] = (chance.choices([*s], [*s.values()]) for s in (TEAMS, LANGUAGES))
        guess = team if chance.random() < 0.92 else chance.choice(list(TEAMS))
        if time >= BREAKS and language == "pt" and chance.random() < 0.8:
            guess = "billing"
        print(f"t-{number},{time.isoformat()},router,{language},{guess}", file=tickets)
        if guess != team:
            moved = time + timedelta(minutes=chance.randint(5, 200))
            print(f"t-{number},{moved.isoformat()},{team}", file=corrections)
