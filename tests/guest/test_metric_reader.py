import importlib
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repro.bundled import GUEST
from tests.support.properties import seeded

PATTERN = r"loss: (?P<loss>[-+.e\d]+)"
finite = st.floats(allow_nan=False, allow_infinity=False)
printed = st.lists(st.dictionaries(st.sampled_from(["loss", "seconds", "größe"]), finite, min_size=1), max_size=6)
chatter = st.sampled_from(["", "Epoch 1\n", "\r 50%|██   |\r", "{broken\n", "[1, 2]\n", "\x1b[31mslow\x1b[0m\n"])


@pytest.fixture
def read(monkeypatch):
    monkeypatch.syspath_prepend(GUEST / "python-path")
    reader = importlib.import_module("_repro.output")

    def read(content, size=2**20, patterns=()):
        output = reader.Output(list(patterns))
        for start in range(0, len(content), size):
            output.feed(content[start : start + size], True)
        return output.close()

    return read


@seeded()
@given(printed, chatter, st.sampled_from(["\n", "\r\n"]), st.integers(1, 50))
def test_the_last_value_counts_however_the_output_is_cut(read, lines, between, end, size):
    content = "".join(between + json.dumps(line, ensure_ascii=False) + end for line in lines).encode()
    assert read(content, size)["metrics"] == {name: value for line in lines for name, value in line.items()}


@seeded()
@given(st.lists(finite, min_size=1, max_size=20))
def test_a_curve_keeps_its_points_in_order(read, values):
    content = "\n".join(json.dumps({"step": step, "loss": value}) for step, value in enumerate(values)).encode()
    assert list(map(tuple, read(content)["curves"]["loss"])) == list(enumerate(values))


@seeded()
@given(finite, st.sampled_from([math.nan, math.inf, -math.inf]), st.sampled_from(['{{"loss": {}}}\n', "loss: {}\n"]))
def test_a_value_that_is_not_finite_never_leaves_the_one_before_it_standing(read, before, last, line):
    assert read(line.format(before).encode(), patterns=[PATTERN])["metrics"]["loss"] == before
    assert isinstance(
        read((line.format(before) + line.format(last)).encode(), patterns=[PATTERN])["metrics"]["loss"], str
    )


@seeded(200)
@given(st.lists(st.sampled_from([*b'{ } [ ] : , "a" "step" 1e999 -1 nan null \xff \0 loss:'.split(b" "), b"\n", b" "])))
def test_any_output_gives_a_result_that_can_be_stored(read, pieces):
    found = read(b'{"a": ' + b"".join(pieces), patterns=[PATTERN])
    assert json.loads(json.dumps(found, allow_nan=False))["metrics"] == found["metrics"]
