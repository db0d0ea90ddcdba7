import random

import pytest
import scipy

from repro.analysis import triage as triage_module
from repro.analysis.triage import triage
from repro.report.triage import render_triage_summary
from tests.support.intake import ALERT, read_alert, simulated_alert


def found(alert):
    return [finding.tags for finding in triage(alert).findings]


def changed(alert, change):
    return alert.model_copy(update={"rows": [row.model_copy(update={"change": change(row)}) for row in alert.rows]})


def test_the_optimizer_alert_has_one_finding_and_noise():
    result = triage(read_alert(ALERT, "alert"))
    [finding] = result.findings
    assert (result.rows, result.slower, result.faster) == (361, 265, 96)
    assert (finding.tags, finding.rows, finding.slower) == (["SGD", "momentum=0.9", "pt2"], 151, 151)
    assert (finding.core, finding.inseparable, round(finding.median)) == (["momentum=0.9"], ["foreach"], 18)
    assert (finding.rival.tags, finding.rival.rows) == (["SGD", "foreach"], 154)
    assert (result.rest.rows, result.rest.slower, result.rest.faster, result.rest.looks) == (210, 114, 96, "noise")
    assert result.common == ["cuda"]


@pytest.mark.parametrize("slower", [0.5, 0.8])
@pytest.mark.slow
def test_noise_gives_a_finding_in_at_most_one_list_of_twenty(slower):
    assert sum(bool(found(simulated_alert(seed, 361, slower=slower))) for seed in range(200)) <= 10


@pytest.mark.slow
def test_the_real_tags_with_shuffled_changes_give_a_finding_in_at_most_one_list_of_twenty():
    alert = read_alert(ALERT, "alert")
    changes = [row.change for row in alert.rows]

    def shuffled(seed):
        order = iter(random.Random(seed).sample(changes, len(changes)))
        return changed(alert, lambda row: next(order))

    assert sum(bool(found(shuffled(seed))) for seed in range(200)) <= 10


@pytest.mark.parametrize("pattern", [["SGD"], ["SGD", "foreach"]])
@pytest.mark.slow
def test_a_planted_pattern_of_30_rows_is_named_exactly(pattern):
    assert sum(pattern in found(simulated_alert(seed, 331, pattern)) for seed in range(100)) >= 95


@pytest.mark.slow
def test_a_planted_pattern_of_three_tags_has_all_its_rows_in_a_narrow_finding():
    pattern = ["SGD", "cuda", "foreach"]

    def recovered(seed):
        findings = triage(simulated_alert(seed, 331, pattern)).findings
        return any(set(finding.core) <= set(pattern) and finding.rows <= 45 for finding in findings)

    assert sum(map(recovered, range(100))) >= 95


@pytest.mark.slow
def test_two_separate_patterns_are_both_found():
    patterns = (["SGD", "foreach"], ["Adam", "fused"])
    results = (found(simulated_alert(seed, 301, *patterns)) for seed in range(100))
    assert sum(all(pattern in result for pattern in patterns) for result in results) >= 95


@pytest.mark.slow
def test_a_tag_that_two_patterns_share_does_not_swallow_them():
    patterns = (["SGD", "foreach"], ["SGD", "fused"])
    results = (found(simulated_alert(seed, 301, *patterns)) for seed in range(50))
    assert sum(all(pattern in result for pattern in patterns) for result in results) >= 40


@pytest.mark.slow
def test_a_shift_of_the_whole_list_is_pinned_on_no_tag():
    result = triage(simulated_alert(0, 400, slower=1))
    assert (result.findings, result.rest.looks) == ([], "slower")


def test_where_every_row_is_slower_the_size_finds_the_pattern():
    alert = simulated_alert(0, 300, ["SGD", "foreach"], slower=1)
    [finding] = triage(changed(alert, lambda row: row.change + 40 * ({"SGD", "foreach"} <= set(row.tags)))).findings
    assert (finding.tags, finding.basis) == (["SGD", "foreach"], "size")


def test_rows_are_not_a_finding_because_the_others_got_faster():
    alert = changed(simulated_alert(0, 600), lambda row: -abs(row.change) if "cpu" in row.tags else row.change)
    assert (found(alert), triage(alert).rest.looks) == ([], "faster")


def test_a_pattern_in_the_rows_that_lack_a_mode_is_found():
    alert = changed(read_alert(ALERT, "alert"), lambda row: (-1) ** row.line if "pt2" in row.tags else 20)
    assert found(alert) == [["not pt2"]]


@pytest.mark.parametrize("text", ["a, b: +12%", "a, b: +12%\na, c: -11%\nd, c: +30%", "a, b: 0%\n" * 40])
def test_a_list_with_little_in_it_is_not_called_noise(text):
    result = triage(read_alert(text, "alert"))
    assert (result.findings, result.rest.looks) == ([], "too_few")


@pytest.mark.parametrize("seed", range(10))
def test_the_order_of_rows_changes_nothing_and_the_counts_add_up(seed):
    alert = simulated_alert(seed, 200, ["SGD", "foreach"], ["Adam", "cuda"])
    result = triage(alert)
    shuffled = alert.model_copy(update={"rows": random.Random(seed).sample(alert.rows, len(alert.rows))})
    assert found(shuffled) == found(alert)
    for finding in result.findings:
        assert finding.members == [at for at, row in enumerate(alert.rows) if set(finding.tags) <= set(row.tags)]
    assert len({at for finding in result.findings for at in finding.members}) + result.rest.rows == result.rows


@pytest.mark.parametrize("counts", [(30, 30, 195, 361), (27, 40, 50, 100), (900, 1500, 5000, 10_000), (7, 7, 7, 8)])
def test_the_p_values_are_those_of_scipy_stats(counts):
    inside, rows, marked, total = counts
    assert triage_module.fisher(*counts) == pytest.approx(
        scipy.stats.hypergeom.sf(inside - 1, total, marked, rows), abs=0, rel=1e-6
    )
    rest = triage(read_alert("a: +1%\n" * inside + "a: -1%\n" * (rows - inside), "alert")).rest
    assert rest.p == pytest.approx(scipy.stats.binomtest(inside, rows).pvalue, abs=0, rel=1e-6)


def test_a_search_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(triage_module, "MOST_PREFIXES", 1)
    result = triage(simulated_alert(0, 300))
    assert result.depth == 1
    assert "at most 1" in result.notes[0]


def table(change):
    rng, rows = random.Random(0), [(f"model{n}", dtype) for n in range(11) for dtype in ("fp16", "fp32")]
    lines = [
        f"- {', '.join(row)}: {change(row) or -rng.uniform(0.1, 2) * (-1) ** int(row[0][-1]):+.2f}%" for row in rows
    ]
    return triage(read_alert("\n".join(lines), "alert"))


def test_a_large_slowdown_among_small_changes_is_found_by_its_size():
    result = table(lambda row: 30 if row[1] == "fp16" else None)
    assert [(finding.tags, finding.basis) for finding in result.findings] == [(["fp16"], "size")]


def test_a_few_rows_that_are_far_slower_are_named_and_not_called_noise():
    result = table({("model3", "fp16"): 250, ("model5", "fp32"): 400}.get)
    assert [row.change for row in result.rest.outliers] == [400, 250]
    assert "include 2 far beyond the noise, led by `model5, fp32` +400%" in render_triage_summary(result)
    assert table(lambda row: None).rest.looks == "noise"
