from repro.analysis.checks import CHECKS
from repro.analysis.wording import REASONS


def test_each_check_has_a_sentence_and_a_remedy():
    assert [check.code for check in CHECKS if check.code and not REASONS[check.code].remedy] == []
