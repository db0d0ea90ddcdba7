"""Fixtures of reports and alerts, and seeded alerts with known patterns."""

import random
from pathlib import Path

from repro.intake.alerts.alert import Choices, parse_alert
from repro.intake.bug_reports.sources import Source
from repro.intake.bug_reports.understand import read_report
from repro.intake.drafts.draft_import import summary

FIXTURES = Path(__file__).parents[1] / "fixtures" / "intake"
ALERT = (FIXTURES / "optimizer_alert.txt").read_text()
FUSED_ADAM = (FIXTURES / "fused_adam_report.txt").read_text()
PUBLIC_KEYS = ("python", "torch", "cuda", "driver", "os", "gpus")

COLUMNS = (
    [f"model{number}" for number in range(60)],
    ["SGD", "Adam", "AdamW", "Adagrad", "Adadelta", "Rprop", "ASGD", "NAdam"],
    ["cpu", "cuda"],
    ["fp32", "fp16", "bf16"],
    ["default", "foreach", "fused", "maximize"],
)


def imported(text):
    return summary(read_report(Source(text)))


def setups(text):
    return [setup.model_dump(include=set(PUBLIC_KEYS)) for setup in imported(text).environments]


def setup(**stated):
    return dict.fromkeys(PUBLIC_KEYS) | {"gpus": []} | stated


def simulated_alert(seed, noise, *patterns, rows_each=30, slower=0.5, purity=1.0):
    """`noise` rows whose sign is a coin toss, and `rows_each` slower rows for each pattern, which no other row has."""
    rng = random.Random(seed)

    def tags(pattern=()):
        while True:
            drawn = [next((tag for tag in pattern if tag in column), None) or rng.choice(column) for column in COLUMNS]
            if all(other == pattern or not set(other) <= set(drawn) for other in patterns):
                return drawn

    rows = [(tags(), slower) for _ in range(noise)]
    rows += [(tags(pattern), purity) for pattern in patterns for _ in range(rows_each)]
    rng.shuffle(rows)
    lines = [f"- {', '.join(row)}: {'-+'[rng.random() < odds]}{10 + rng.expovariate(0.2):.5f}%" for row, odds in rows]
    return read_alert("\n".join(lines), "alert")


def read_alert(text, origin, column=None, better=None, before=None, after=None, unit=None):
    return parse_alert(text, origin, Choices(column, before, after, better, unit))
