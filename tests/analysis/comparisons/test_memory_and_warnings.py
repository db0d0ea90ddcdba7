import json

import pytest

from repro.model.observed import Imports, Warned
from repro.model.run import Failure
from repro.report import words
from tests.support.project import Project
from tests.support.symptoms import MIB, either, judged


def peak(mib, gpu=None, levels=()):
    metrics = {"peak_rss_bytes": float(mib * MIB)} | ({"peak_gpu_bytes": float(gpu * MIB)} if gpu else {})
    return {"metrics": metrics, "memory": [(n / 10, int(level * MIB)) for n, level in enumerate(levels)]}


def imports(mib):
    return {"imports": Imports(seconds=0, bytes=mib * MIB)}


@pytest.mark.parametrize(
    ("before", "after", "verdict", "measured"),
    [
        (peak(212), peak(617), "reproduced", "peak_memory"),
        (peak(2), peak(6), "reproduced", "peak_memory"),
        (peak(0.2), peak(0.6), "not_reproduced", "peak_memory"),
        (peak(2) | imports(200), peak(6) | imports(230), "inconclusive", "peak_memory"),
        (peak(900, levels=[50] * 40), peak(900, levels=[50 + n / 5 for n in range(40)]), "reproduced", "memory_growth"),
        (peak(900, gpu=100), peak(900, gpu=200), "reproduced", "peak_gpu_memory"),
        (peak(900, levels=[50] * 40), peak(900, levels=range(50, 130, 2)), "reproduced", "memory_growth"),
        (peak(900, levels=[50] * 40), peak(900, levels=[50] * 20 + [130] * 20), "not_reproduced", "peak_memory"),
        (peak(900), peak(900) | {"failure": Failure(kind="out_of_memory")}, "reproduced", "peak_memory"),
    ],
)
def test_memory(before, after, verdict, measured):
    claim = judged("memory", either(before, after))
    assert (claim.verdict, claim.measured) == (verdict, measured)


def warned(*messages, **more):
    return {"warned": [Warned(category="UserWarning", message=message) for message in messages], **more}


LONG = "this function is deprecated and will be removed in a later release, so call the other one"


@pytest.mark.parametrize(
    ("before", "after", "terms", "verdict"),
    [
        (warned(), warned("new"), {}, "reproduced"),
        (warned("old"), warned("old", "new"), {}, "reproduced"),
        (warned("old"), warned(), {}, "not_reproduced"),
        (warned(), warned(printed="Warning: fused kernels are unavailable"), {}, "reproduced"),
        (warned(), warned(errors="\x1b[33m[WARNING]\x1b[0m using the slow path"), {}, "reproduced"),
        (warned(), warned(printed="warnings: 0\nwarning: 0\nno warning: fine"), {}, "not_reproduced"),
        (warned("old"), warned("old", errors="WARNING:root:old"), {}, "not_reproduced"),
        (warned("old"), warned("\x1b[1mold\x1b[0m"), {}, "not_reproduced"),
        (warned("size 3 in /a/b.cpp:12"), warned("size 4 in /c/b.cpp:90"), {}, "not_reproduced"),
        (warned(LONG), warned(LONG + " instead. See the guide"), {}, "not_reproduced"),
        (warned(f"torch.a: {LONG}"), warned(f"torch.b: {LONG}"), {}, "reproduced"),
        (warned(), warned("new"), {"warns_with": "weights_only"}, "not_reproduced"),
        (warned(), warned("new", failure=Failure(kind="exception")), {}, "reproduced"),
        (warned(), warned(failure=Failure(kind="exception")), {}, "not_run"),
    ],
)
def test_warnings(before, after, terms, verdict):
    assert judged("warnings", either(before, after), **terms).verdict == verdict


@pytest.mark.slow
def test_any_tries_every_symptom_on_the_same_real_trials(tmp_path):
    script = """
        import warnings
        held = b"x" * 2**20 * (10 + 8 * P["side"])
        if P["side"]:
            warnings.warn("going away", FutureWarning)
        print("step took", os.environ["TOOK"], "ms")
        print("pid", os.getpid(), "sum", 6 + P["side"])
    """
    project, sides = Project(tmp_path, script), ["--baseline", "here,param.side=0", "--candidate", "here,param.side=1"]
    flags = ["--metric", "any", "--rounds", "8", "--env", "TOOK=12.5", "--out", project.out, "--json"]
    claims = json.loads(project.repro("compare", "script.py", *sides, *flags).stdout)["claims"]
    assert [(claim["metric"], claim["verdict"]) for claim in claims] == [
        ("failed", "inconclusive"),
        ("time", "not_reproduced"),
        ("memory", "reproduced"),
        ("output", "reproduced"),
        ("warnings", "reproduced"),
    ]
    assert claims[1]["candidate"] == 0.0125
    assert "FutureWarning: going away" in (project.out / "summary.md").read_text()


@pytest.mark.slow
def test_any_in_a_matrix(tmp_path):
    project = Project(tmp_path, "P['side']", claim={"metric": "any", "rtol": 0.5})
    (scenario,) = json.loads(project.repro("plan", "case/worse", "--json").stdout)["scenarios"]
    assert [claim["claim"] for claim in scenario["claims"]][::3] == ["worse.failure", "worse.output"]


@pytest.mark.slow
def test_a_warning_that_both_sides_give_now_and_then_is_seldom_called_new():
    def program(side, rng, seed):
        return warned("slow disk") if rng.random() < 0.5 else warned()

    assert sum(judged("warnings", program, seed=seed).verdict == "reproduced" for seed in range(100)) <= 1


def test_a_difference_too_small_to_count_is_shown_as_measured():
    claim = judged("memory", either(peak(1), peak(1.5)))
    assert words.headline(claim).startswith("Not reproduced: memory 1 MiB → 1.5 MiB (margin 10%")
    assert "under 1 MiB counts as none" in words.caveats(claim)[0]
