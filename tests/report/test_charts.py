import math
import random

import pytest

from repro.report import charts as curves
from repro.report.charts import Axis, forests, version_chart
from repro.report.page import grid
from tests.support.runs import bisected, on_three_cards, result, trial

AWKWARD = [
    0.0,
    -0.0,
    1.0,
    1 + 1e-15,
    1.0001,
    -1.0,
    5e-324,
    1e-300,
    1e-9,
    3e7,
    1.7e308,
    -1.7e308,
    math.inf,
    math.nan,
    None,
]


@pytest.mark.slow
def test_any_values_make_an_axis_with_distinct_labels():
    chance = random.Random(1)
    for _ in range(2000):
        values = [chance.choice([*AWKWARD, chance.gauss(0, 1), chance.lognormvariate(0, 3)]) for _ in range(3)]
        values = values[: chance.randint(0, 3)]
        axis = Axis.around(values, log_beyond=chance.choice([3, math.inf]))
        labels = axis.labels(chance.choice(["", "seconds", "peak_rss_bytes", "failed"]))
        assert 1 <= len(labels) <= 5, values
        assert len({text for _, text in labels}) == len(labels), values
        assert [at for at, _ in labels] == sorted(at for at, _ in labels), values


def test_ticks_are_round_in_the_unit_shown():
    labels = Axis.around([100 * 2**20, 400 * 2**20]).labels("peak_rss_bytes")
    assert [text for _, text in labels] == ["100 MiB", "200 MiB", "300 MiB", "400 MiB"]


@pytest.mark.parametrize(
    ("better", "figures"),
    [
        ("lower", {}),
        ("lower", {"effect": 300, "interval": (100, 900)}),
        ("higher", {"threshold": 0.9, "effect": 0.5, "interval": (0.4, 0.6)}),
        ("higher", {"scale": "difference", "threshold": 0, "effect": -2, "interval": (-3, -1)}),
    ],
)
def test_a_reproduced_interval_is_drawn_inside_the_worse_zone(better, figures):
    [forest] = forests([("", result(**figures))], "seconds", better)
    (start, width), [bar] = forest.worse, forest.bars
    assert start < bar.low < bar.effect < bar.high < start + width
    assert not start < forest.no_change < start + width


def test_an_unbounded_end_is_not_drawn_as_an_end():
    [forest] = forests([("", result(interval=(1.2, None)))], "seconds", "lower")
    assert forest.bars[0].high is None


def test_results_on_different_scales_do_not_share_an_axis():
    assert len(forests([("", result()), ("", result(scale="difference", threshold=0.1))], "seconds", "lower")) == 2


def test_thinning_a_curve_keeps_a_spike_and_counts_what_is_not_finite():
    flat = [(step, 1.0) for step in range(5000)]
    spiked = [(step, {1234: 90.0, 4000: "NaN"}.get(step, 1.0)) for step in range(5000)]
    spread = curves.spread([trial("s", {}, curves={"loss": curve}) for curve in (flat, flat, spiked)], "loss")
    assert len(spread.points) <= curves.MOST_POINTS
    assert max(point[3] for point in spread.points) == 90
    assert {point[2] for point in spread.points} == {1}
    assert (spread.trials, spread.not_finite) == (3, 1)


def test_a_transition_spans_its_skipped_version_and_crosses_the_margin():
    chart = version_chart(bisected()[1].bisection)
    slots = {slot.label: slot for slot in chart.slots}
    broke = chart.steps[0]
    assert broke.x == slots["1.7"].x < slots["1.8"].x < slots["1.9"].x == pytest.approx(broke.x + broke.width)
    assert slots["1.8"].y is None
    assert slots["1.9"].top < slots["1.9"].y < slots["1.9"].bottom < chart.margin < slots["1.7"].top
    assert [slot.label for slot in chart.slots[:3]] == ["1.0", "4 more", "1.5"]


def test_hardware_goes_side_by_side():
    table = grid(on_three_cards()[1].claims)
    assert [(c.name, c.machines) for c in table.columns] == [
        ("t4", ["Tesla T4"]),
        ("a10g", ["NVIDIA A10G"]),
        ("a100", []),
    ]
    assert [row.setting for row in table.rows] == ["batch=1", "batch=64"]
    assert [cell[0].verdict for cell in table.rows[0].cells] == ["reproduced", "not_reproduced", "not_run"]


def test_too_many_columns_become_rows():
    table = grid([result(across={"hardware": f"card{number}"}) for number in range(30)])
    assert (len(table.columns), len(table.rows)) == (1, 30)
