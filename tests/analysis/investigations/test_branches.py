"""A branch against main as it is, in real runs of pytest. `bench/invariant.py` tries many more."""

import pytest

from tests.support.branches import HIDDEN, generated, judged

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_the_workflow_is_red_where_plain_pytest_is_and_otherwise_finds_nothing(tmp_path, seed):
    names, edits = generated(seed)
    by_hand, workflow, answer = judged(tmp_path, edits)
    assert workflow == by_hand == (seed > 0), names
    assert by_hand or answer["suite"]["verdict"] == "not_reproduced"


def test_a_loosened_test_is_found_beside_a_new_feature_and_a_renamed_function(tmp_path):
    by_hand, workflow, answer = judged(tmp_path, HIDDEN["test_loosened"])
    [claim] = answer["claims"]
    assert (by_hand, workflow, claim["across"]["test"]) == (False, True, "tests/test_lib.py::test_mean")
    assert claim["remarks"][0]["code"] == "test_loosened"
    assert answer["suite"]["adapted"] == ["tests/test_lib.py::test_scale"]
