from repro.analysis.checks import CHECKS
from repro.analysis.wording import REASONS


def test_each_check_has_a_sentence():
    assert [check.code for check in CHECKS if check.code and check.code not in REASONS] == []
