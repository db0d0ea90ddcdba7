"""What a difference between two trials is: another result, other wording, or something that may be either."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby, pairwise
from statistics import median
from typing import Literal

from repro.analysis.printed.content import VALUE, Number, Row, parse
from repro.analysis.printed.items import STDERR, STDOUT, Item
from repro.analysis.printed.lines import PROGRESS_BAR
from repro.model.metrics import kind_of
from repro.model.observed import Surroundings
from repro.model.run import Trial
from repro.model.versions import numbers

Slight = Literal["wording", "timings", "memory", "rounding"]
Unsure = Literal[
    "messages_differ",
    "text_replaced",
    "duration_differs",
    "size_differs",
    "unreadable_file_differs",
    "output_cut",
    "result_gone",
]
"""Each is the code of a reason."""
Meaning = Literal["result"] | Slight | Unsure
SLIGHT: tuple[Slight, ...] = ("rounding", "wording", "timings", "memory")

SHORTEST_CLOCKED = 0.05
"""Seconds. The wall clock does not show a smaller change."""
_MOST_CHILDREN = 200
_SEPARATORS = set(":=,;|-'\"")
_NEGATIONS = {"no", "not"}
_STEM = 4
_UNKNOWN = Surroundings()
_OF_MEMORY = re.compile(r"(?i)(?<![a-z])(?:mem(?:ory)?|v?ram|resident)(?![a-z])|rss(?![a-z])")
_LOG_FIELDS = re.compile(r"\b(?:DEBUG|INFO|WARNING|ERROR|CRITICAL|root|__main__|module|[\w-]+\.py)\b|[^\w\s]")
_SOURCE_LINE = r"(?:\.(?:py|cc|cpp|cu|h)(?::|\", line )|\w:[\w<>]+:(?=\d+ [-|])){}\b"
_KEYED = re.compile(r"[^:=]+[:=]\s*\S.*")


class Side:
    """One of the two trials, as it has an item."""

    def __init__(self, item: Item, trials: Sequence[Trial], number: int) -> None:
        self.trial, self.reading = trials[number], item.readings[number]
        self.row: Row | None = item.rows[number] if item.rows else None
        self.text = self.row.parsed.text if self.row else ""
        self.around = (self.trial.printed and self.trial.printed.surroundings) or _UNKNOWN
        self.rows = item.texts[number].rows if item.texts else ()
        self.words = set(
            str(self.reading).split() if item.kind == "words" else self.row.parsed.words if self.row else ()
        )
        """Those of its line that are steady."""

    @cached_property
    def phrases(self) -> list[str]:
        """The fixed texts of its own source that the line holds, the longest first."""
        held = [one for one in self.around.phrases if one in self.text and _whole(one).search(self.text)]
        return sorted(held, key=len, reverse=True)

    def new_phrases(self, other: "Side") -> list[str]:
        """Those that the other side's source does not hold, so that no result of its could have printed them."""
        known = set(other.around.phrase_keys)
        return [one for one in self.phrases if zlib.crc32(ascii(one).encode()) & 0xFFFFF not in known]

    def without(self, phrases: Sequence[str]) -> list[list[str]]:
        """The steady words between its values, less these phrases and the fields that `logging` puts before one."""
        text, steady = self.text, {VALUE, *self.words}
        start = min((text.find(one) for one in self.phrases if any(map(str.isalpha, one))), default=0)
        text = _LOG_FIELDS.sub(lambda found: found[0] if found[0] in ".-" else " ", text[:start]) + text[start:]
        for phrase in phrases:
            text = _whole(phrase).sub(" ", text)
        words = [word for word in parse(text).words if word in steady]
        runs = [list(run) for is_word, run in groupby(words, bool) if is_word]
        return list(filter(None, map(_trimmed, runs))) if self.row and self.row.parsed.values else runs


def _trimmed(words: list[str]) -> list[str]:
    """Without what parts them from the values around them."""
    kept = [n for n, word in enumerate(words) if word not in _SEPARATORS]
    return words[kept[0] : kept[-1] + 1] if kept else []


def _whole(phrase: str) -> re.Pattern[str]:
    edge = r"[^\W\d]"
    return re.compile(f"(?<!{edge})" * phrase[0].isalpha() + re.escape(phrase) + f"(?!{edge})" * phrase[-1].isalpha())


def meaning_of(item: Item, before: Side, after: Side, clock: float) -> Meaning:
    """`clock` is how much longer the candidate runs by the wall clock, or 0 if that is not clear."""
    if item.kind == "spelling":
        return "wording"
    if item.kind in ("bytes", "left out"):
        return "unreadable_file_differs" if item.kind == "bytes" else "output_cut"
    if item.kind == "order":
        return "wording" if _is_order_of_keys(before) and _is_order_of_keys(after) else "result"
    if item.kind == "words":
        return _of_words(item, before, after) if before.row and after.row else _of_lone_line(item, before, after)
    if before.reading is None or after.reading is None:
        return _of_lone_value(item, before, after) if item.rows else "result"
    return _of_values(item, before, after, clock)


def clock_change(pairs: Sequence[tuple[Trial, Trial]]) -> float:
    changes = [_seconds(after) - _seconds(before) for before, after in pairs]
    middle = median(changes)
    is_clear = abs(middle) > SHORTEST_CLOCKED and sum(change * middle > 0 for change in changes) >= 0.75 * len(changes)
    return middle if is_clear else 0


def _wall_seconds(trial: Trial) -> float:
    return float(trial.metrics.get("wall_seconds", math.inf))


def _seconds(trial: Trial) -> float:
    return _wall_seconds(trial) - (trial.imports.seconds if trial.imports else 0)


# Words


def _of_words(item: Item, before: Side, after: Side) -> Meaning:
    warnings = {side.row and side.row.warning for side in (before, after)}
    if "python" in warnings:
        return "wording"
    if _is_reworded(before, after):
        if not _says_something_else(before, after):
            return "wording"
        is_all = all(
            len(side.rows) == 1 and not (side.rows[0].parsed.values or side.trial.saved) for side in (before, after)
        )
        return "result" if is_all and item.source == STDOUT else "text_replaced"
    if before.new_phrases(after) and after.new_phrases(before) and item.source == STDERR:
        return "messages_differ"
    is_own = set(before.phrases) & set(after.phrases)
    return "messages_differ" if ("logged" in warnings or item.source == STDERR) and not is_own else "result"


def _is_reworded(before: Side, after: Side) -> bool:
    if _is_rule(before) and _is_rule(after):
        return True
    heads = [re.fullmatch(r"(.*[:=])\s*([^\W\d]+)", side.text) for side in (before, after)]
    if heads[0] and heads[1] and heads[0][1] == heads[1][1]:
        return False  # As in "status: ok", whoever spells it out.
    shared = [one for one in (*before.phrases, *after.phrases) if one in before.text and one in after.text]
    first, second = (
        one.without([*new, *shared] if (new := one.new_phrases(other)) or other.new_phrases(one) else [])
        for one, other in ((before, after), (after, before))
    )
    if first == second or [word for run in first for word in run] == [word for run in second for word in run]:
        return True
    is_labelled = all(
        side.row and side.row.parsed.values and (side.phrases or _KEYED.match(side.text)) for side in (before, after)
    )
    if not is_labelled:
        return False
    if _KEYED.match(before.text) and _has_same_fields(before, after):
        return True
    labels = [_label_runs(side) for side in (before, after)]
    return len(labels[0]) == len(labels[1]) and labels[0][-1] == labels[1][-1] and all(map(_is_one_label, *labels))


def _says_something_else(before: Side, after: Side) -> bool:
    """A fixed text that is the label of no value is itself what the program reports, as `PASS` is."""
    first, second = ({word.lower()[:_STEM] for word in side.words} for side in (before, after))
    if _NEGATIONS & (first ^ second):
        return True
    return bool(_statement(before, after) - second and _statement(after, before) - first)


def _statement(side: Side, other: Side) -> set[str]:
    """The stems of its own source's words and signs, outside the clauses that introduce a value or further lines."""
    *labels, last = _label_runs(side)
    words = [] if side.text.endswith((":", "...")) else last
    for label in labels:
        words += label[: max((n for n, word in enumerate(label) if word in ":,;|]!"), default=0)]
    own = " ".join(side.new_phrases(other))
    return {word.lower()[:_STEM] for word in words if word in own and (word.isalpha() or not word.isascii())}


def _is_aside(side: Side) -> bool:
    """A warning, which is a symptom of its own, or a progress bar that shows no result."""
    return bool(
        side.row and (side.row.warning or (PROGRESS_BAR.search(side.text) and not re.search(r"\w=", side.text)))
    )


def _is_rule(side: Side) -> bool:
    """A line such as `-----`."""
    return len(side.text) > 2 and len(set(side.text.strip())) == 1 and not side.text[-1].isalnum()


def _has_same_fields(before: Side, after: Side) -> bool:
    """In another order. Each value has been paired by its label."""
    words = [sorted(side.words - _SEPARATORS) for side in (before, after)]
    labels = [[label.rpartition(" ")[2] for label in side.row.parsed.labels] for side in (before, after) if side.row]
    tails = [_label_runs(side)[-1] for side in (before, after)]
    return (
        words[0] == words[1]
        and labels[0] != labels[1]
        and sorted(labels[0]) == sorted(labels[1])
        and tails[0] == tails[1]
    )


def _label_runs(side: Side) -> list[list[str]]:
    """The words before each value, and those after the last."""
    runs: list[list[str]] = [[]]
    for word in side.row.parsed.words if side.row else ():
        if word == VALUE:
            runs.append([])
        elif word in side.words:
            runs[-1] += word.split("_")
    return list(map(_trimmed, runs))


def _is_one_label(one: list[str], other: list[str]) -> bool:
    """As `acc` and `Val accuracy`: the shorter ends the longer, word for word or abbreviated."""
    short, long = sorted(([word.lower() for word in label] for label in (one, other)), key=len)
    added = long[: len(long) - len(short)]
    if one != other and (len(long) > 4 or not all(map(str.isalnum, long)) or _NEGATIONS & set(added)):
        return False
    pairs = (sorted(pair, key=len) for pair in zip(short, long[len(added) :], strict=True))
    return all(a == b or (len(a) > 2 and b.startswith(a)) for a, b in pairs)


def _of_lone_line(item: Item, before: Side, after: Side) -> Meaning:
    side, other = (before, after) if before.row else (after, before)
    if _is_aside(side) or _is_rule(side):
        return "wording"
    if new := side.new_phrases(other):
        is_lost = side is before and any(word.isalnum() for run in side.without([*new, *side.phrases]) for word in run)
        return "result_gone" if is_lost else "wording"
    return "messages_differ" if item.source == STDERR else "result"


def _is_order_of_keys(side: Side) -> bool:
    """Lines that the source prints one by one, or that are `key: value`, unless their values rank them."""
    if not side.row or not (side.phrases or _KEYED.fullmatch(side.text)):
        return False
    form = [word for word in side.row.parsed.words if not word.isalnum()]
    alike = [row.parsed for row in side.rows if [word for word in row.parsed.words if not word.isalnum()] == form]
    if sum(one.words == side.row.parsed.words for one in alike) > 1:
        return False
    last = [value.value for one in alike for value in one.values[-1:] if isinstance(value, Number)]
    is_ranking = len(last) > 2 and len({a < b for a, b in pairwise(last) if a != b}) == 1
    return not is_ranking or not any(word.isalpha() for run in side.without(side.phrases) for word in run)


def moved_key(item: Item, side: Side) -> object:
    """Equal for what one side has at one place, and the other side at another."""
    if item.kind == "value":
        return side.reading.value if isinstance(side.reading, Number) else side.reading
    return repr(Counter(word for run in side.without([]) for word in run))


# Values


def _of_lone_value(item: Item, before: Side, after: Side) -> Meaning:
    side, other = (before, after) if before.reading is not None else (after, before)
    value = side.reading
    if isinstance(value, Number) and value.seconds is not None:
        return "timings"
    if (_is_aside(side) and not other.row) or _is_version(item, side) or _is_place(side):
        return "wording"
    if side.new_phrases(other):
        return "wording" if side is after else "result_gone"
    return "messages_differ" if item.source == STDERR and not other.row else "result"


def _of_values(item: Item, before: Side, after: Side, clock: float) -> Meaning:
    sides = before, after
    if all(_is_version(item, side) for side in sides) or all(map(_is_place, sides)):
        return "wording"
    if any(map(_is_place, sides)) and any(isinstance(one.reading, Number) and one.reading.seconds for one in sides):
        return "wording"  # A log's format has a time where it had a line number.
    first, second = before.reading, after.reading
    if isinstance(first, Number) and isinstance(second, Number):
        if all(is_process_id(item, side) for side in sides):
            return "wording"
        if first.seconds is not None and second.seconds is not None:
            return _of_durations(first, second, max(_wall_seconds(side.trial) for side in sides), clock)
        if _is_clocked(item, second.value - first.value, clock):
            return "timings"
        if as_memory := _of_sizes(item, first, second, before.trial, after.trial):
            return as_memory
        if before.around.formats != after.around.formats and _is_rounded_from(first, second):
            return "wording"
    return "messages_differ" if any(side.row and side.row.warning == "python" for side in sides) else "result"


def _is_version(item: Item, side: Side) -> bool:
    """One that the trial had. As 2.5 may be a result, a part of one counts only after its name."""
    ran_on, value = side.trial.ran_on, side.reading
    typed = value.typed if isinstance(value, Number) else value or ""
    if not re.fullmatch(r"\d+(\.\w+)*(\+[\w.]+)?", typed):
        return False
    had = ran_on.packages | {name: getattr(ran_on, name) for name in ("python", "torch", "cuda", "cudnn")}
    had |= {f"version {n}": version for n, version in enumerate(side.around.versions)}
    parts = numbers(typed)
    for name, version in had.items():
        is_named = re.search(rf"version|{re.escape(name)}", item.label, re.IGNORECASE)
        if version and (
            (typed == version and "." in typed)
            or (numbers(version)[: len(parts)] == parts and (len(parts) > 2 or is_named))
        ):
            return True
    return False


def _is_place(side: Side) -> bool:
    """The number of a line of source."""
    value = side.reading
    if not isinstance(value, Number) or not (value.whole and value.typed.isdigit() and side.row):
        return False
    if re.search(_SOURCE_LINE.format(re.escape(value.typed)), side.text):
        return True
    field = re.search(rf"(?<![\w.]){re.escape(value.typed)}\b(?![.:]?\d)(?=.*\w)", side.text)
    rest = side.text[field.end() :] if field else None
    return rest is not None and any(line == value.value and said in rest for line, said in side.around.log_calls)


def is_process_id(item: Item, side: Side) -> bool:
    value, pids = side.reading, side.around.pids
    if not isinstance(value, Number) or not value.whole:
        return False
    if not pids:
        return item.label.lower().endswith("pid")
    # Those of its children follow its own, and so differ from trial to trial.
    return value.value in pids or (0 < value.value - pids[-1] < _MOST_CHILDREN and _hardly_repeats(item))


def _hardly_repeats(item: Item) -> bool:
    return 2 * len(set(item.readings)) > len(item.readings) > 4


def _is_clocked(item: Item, change: float, clock: float) -> bool:
    """A number that varies, and that moved as the wall clock did."""
    return bool(clock) and 0.5 < change / clock < 2 and _hardly_repeats(item)


def _of_durations(first: Number, second: Number, wall_seconds: float, clock: float) -> Meaning:
    """Each is steady on its side. A clock gives that only in a few digits, and never for more than the trial took."""
    before, after = first.seconds or 0, second.seconds or 0
    tick = max(one.place * (one.seconds / one.value if one.value and one.seconds else 1) for one in (first, second))
    is_precise = max(first.digits, second.digits) > 2
    if max(before, after) > 1.5 * wall_seconds + tick or (is_precise and tick < 0.0009):
        return "result"
    if (after - before) * clock > 0 and abs(clock) >= (abs(after - before) - tick) / 2:
        return "timings"
    return "result" if is_precise else "duration_differs"


def _of_sizes(item: Item, first: Number, second: Number, *trials: Trial) -> Meaning | None:
    """A program that measures its memory may get one figure every time. None if the trials' memory rules that out."""
    is_named = bool(_OF_MEMORY.search(item.label))
    if not (is_named or (first.is_size and second.is_size)):
        return None
    has_unit = first.value != float(first.typed or first.value)
    found: Meaning | None = None
    for metric in ("total_rss_bytes", "peak_gpu_bytes"):
        one, other = (float(trial.metrics.get(metric, 0)) for trial in trials)
        for unit in (1,) if has_unit else (1, 2**10, 2**20, 2**30):
            before, after = first.value * unit, second.value * unit
            if before <= 1.5 * one and after <= 1.5 * other:
                moved_alike = abs(after - before - (other - one)) <= 0.1 * other + first.place * unit
                if moved_alike and before > one / 4:
                    return "memory" if is_named else "size_differs"
                found = "size_differs" if is_named else None
    return found


def _is_rounded_from(one: Number, other: Number) -> bool:
    return one.place != other.place and abs(one.value - other.value) <= 0.51 * (one.place + other.place)


def is_rounding_error(label: str, one: Number, other: Number) -> bool:
    """Whether both are what a subtraction leaves of two floats that differ only in their last bits."""
    small, large = sorted((abs(one.value), abs(other.value)))
    if large <= kind_of(label).rounding and kind_of(label).better == "lower" and large <= 10 * small:
        return True
    return all(map(_is_last_bits, (one, other)))


def _is_last_bits(number: Number) -> bool:
    size = abs(number.value)
    if size == 0 or 1e-19 < size < 1e-14:
        return True
    unit = 2.0 ** (math.floor(math.log2(size)) - 1) if size < 4e-6 else math.inf
    is_few_bits = any(abs(size - count * unit) <= 0.51 * number.place for count in (2, 3, 4))
    return is_few_bits and unit > 2**-30 and (number.digits > 1 or not number.typed)
