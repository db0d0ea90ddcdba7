from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from repro.errors import BadInput
from repro.planning.pins import read_spec
from repro.planning.question import Question
from tests.support.properties import seeded

QUESTION = Question(Path("script.py"), matrix=Path("/nowhere/matrix.yaml"), offline=True)
versions = st.lists(st.integers(0, 30), min_size=2, max_size=3).map(lambda parts: ".".join(map(str, parts)))
pins = st.dictionaries(st.sampled_from(["python", "torch", "numpy", "six", "scikit-learn"]), versions, min_size=1)
factors = st.dictionaries(st.sampled_from(["batch", "warm_up"]), st.integers(-5, 500))
PIECES = ["torch", "python", "six", "param.", "host", "environment", "cuda", "=", "==", ">=", ",", " ", "1.2", "[", "é"]


@seeded()
@given(pins, factors, st.sampled_from([",", ", ", " ", " , "]), st.sampled_from(["=", " = "]), st.data())
def test_every_pin_and_factor_is_kept_in_any_order_and_spacing(pins, factors, comma, equals, data):
    pairs = data.draw(st.permutations([*pins.items(), *((f"param.{name}", value) for name, value in factors.items())]))
    side = read_spec(comma.join(f"{name}{equals}{value}" for name, value in pairs), QUESTION)
    found = dict(text.replace("==", "=").split("=") for text in [*side.spec.pip, *side.spec.packages])
    found |= {name: version for name in ("python", "torch") if (version := getattr(side.spec, name))}
    assert (found, side.factors) == (pins, factors)


@seeded(300)
@given(st.lists(st.sampled_from(PIECES), max_size=7).map("".join))
def test_any_text_is_read_or_refused(typed):
    try:
        side = read_spec(typed, QUESTION)
    except BadInput as error:
        assert error.reason
    else:
        assert side.spec.pins()
        assert side.name and "/" not in side.name
