"""A language model that sorts support tickets, a judge, and people, all simulated.

python examples/judge/simulate.py > answers.csv    what two prompts and the judge answered
python examples/judge/simulate.py queue.csv        fills in a queue, as people would
"""

import csv
import random
import sys

TEAMS = {"billing": 0.5, "technical": 0.3, "refund": 0.15, "legal": 0.05}
WORDINGS = ["{}", "**{}**", "This ticket is about {}.", "Team: {}", '{{"team": "{}"}}']


def tickets():
    """The second prompt takes many refunds for billing, and the judge often falls for that too."""
    chance = random.Random(1)
    for number in range(8000):
        [team] = chance.choices(list(TEAMS), list(TEAMS.values()))
        prompt = "v2" if number % 2 else "v1"
        guess = team if chance.random() < 0.92 else chance.choice(list(TEAMS))
        judge = team if chance.random() < 0.88 else chance.choice(list(TEAMS))
        if prompt == "v2" and team == "refund" and chance.random() < 0.5:
            guess = "billing"
            judge = guess if chance.random() < 0.5 else judge
        answer = chance.choice(WORDINGS).format(chance.choice([guess, guess.title()]))
        if chance.random() < 0.01:
            answer = "I cannot tell."
        yield {"id": f"t-{number}", "version": prompt, "answer": answer, "judge": judge}, team


def write(rows, file):
    writer = csv.DictWriter(file, rows[0].keys())
    writer.writeheader()
    writer.writerows(rows)


def fill(path):
    truth = {ticket["id"]: team for ticket, team in tickets()}
    with open(path, newline="", encoding="utf-8-sig") as file:
        rows = [row | {"label": truth[row["id"]]} for row in csv.DictReader(file)]
    with open(path, "w", newline="", encoding="utf-8") as file:
        write(rows, file)


if __name__ == "__main__":
    if sys.argv[1:]:
        fill(sys.argv[1])
    else:
        write([ticket for ticket, _ in tickets()], sys.stdout)
