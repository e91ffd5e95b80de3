"""Writes 40 days of a fraud model: its scores in payments.csv, and reviews.csv.

People review every flagged payment and one in twenty of the rest, which takes two to ten days.
From 2026-02-04, the model gives much lower scores to fraud.
"""

import math
import random
from datetime import UTC, datetime, timedelta

START, BREAKS = datetime(2026, 1, 5, tzinfo=UTC), datetime(2026, 2, 4, tzinfo=UTC)
END = START + timedelta(days=40)

chance = random.Random(1)
with open("payments.csv", "w") as payments, open("reviews.csv", "w") as reviews:
    print("id,timestamp,model,score", file=payments)
    print("id,timestamp,label", file=reviews)
    for number in range(40 * 2880):
        time, fraud = START + timedelta(seconds=30 * number), chance.random() < 0.02
        logit = chance.gauss((0.8 if time < BREAKS else -1.5) if fraud else -4, 1.5)
        print(
            f"p-{number},{time.isoformat()},cards,{1 / (1 + math.exp(-logit)):.4f}", file=payments
        )
        reviewed = time + timedelta(hours=chance.randint(48, 240))
        if (logit >= 0 or chance.random() < 0.05) and reviewed < END:
            print(f"p-{number},{reviewed.isoformat()},{'fraud' if fraud else 'fine'}", file=reviews)
