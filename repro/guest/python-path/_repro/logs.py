"""Finds metrics where training programs put them: in lines for people, and in the files of loggers."""

import contextlib
import io
import json
import math
import os
import re
import struct
import zlib
from typing import Any, Dict, Iterable, Iterator, List, Optional, Tuple

from _repro.metrics import COLOUR, MAX_REPLACED, Curve, as_value
from _repro.units import read_quantity

MOST_NAMES, MOST_POINTS, LONGEST_LINE, LARGEST_FILE = 200, 200000, 2000, 32 << 20
Point = Tuple[Optional[float], Optional[float], float]
"""Its epoch, its step and its value."""

_NUMBER = r"[-+]?(?:\d{1,3}(?:,\d{3})+(?![\d.,])|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan\b|inf(?:inity)?\b)"
_WORD = r"[a-z][\w@/.-]{0,60}"
_PAIR = re.compile(
    r"(?<![\w@/.-])(?P<name>{0}(?: {0}){{0,3}}?)(?:\(%\))?[\"']?(?:\s*[:=]\s*|\s+|(?=\[))"
    r"[\"'\[#]?\s*(?:tensor\(\[?|np\.\w+\()?"
    r"(?P<value>{1})(?:\s?/\s?(?P<of>\d+))?(?!\d|:\d|\.\d|-\d)".format(_WORD, _NUMBER),
    re.IGNORECASE,
)
_UNIT = re.compile(r" ?[^\W\d_]+(?:/s|/it)?(?![\w/]|\s*[:=]?\s*[-+.\d])")
_PLACE_IN_EPOCH = re.compile(r"\]?\s*\[\s*(\d+)\s*/\s*\d+")
_SAME_WORDS = {
    "training": "train", "trn": "train", "valid": "val", "validation": "val", "validate": "val", "validating": "val",
    "testing": "test", "evaluation": "eval", "evaluating": "eval", "acc": "accuracy", "ppl": "perplexity",
    "epochs": "epoch", "ep": "epoch", "steps": "step", "iter": "step", "iters": "step", "iteration": "step",
    "it": "step", "batch": "step", "update": "step", "updates": "step",
}  # fmt: skip
_SPLITS = ("train", "val", "test", "eval", "dev")
_FILLERS = {"set", "average", "avg", "mean", "the", "of", "on", "at", "is", "was", "end", "info", "current"}
_STEP_WORDS = {"step", "global", "trainer", "num", "idx", *_SPLITS}
_LOGS = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".log", ".txt")


def words_of(name: str) -> List[str]:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name).lower()
    return [word for word in re.findall(r"[a-z]+|\d+", spaced) if word not in _FILLERS]


def _meaning(name: str) -> List[str]:
    return [_SAME_WORDS.get(word, word) for word in words_of(name)]


def _axis(name: str) -> Optional[str]:
    words = set(_meaning(name))
    if "epoch" in words and words <= {"epoch", *_SPLITS}:
        return "epoch"
    return "step" if "step" in words and words <= _STEP_WORDS else None


def meant_by(wanted: str, names: Iterable[str]) -> Optional[str]:
    """The name with the same words. Failing that, the only one that says the same more closely or more loosely."""
    asked, meanings = set(_meaning(wanted)), {name: set(_meaning(name)) for name in names}
    same = [name for name in meanings if meanings[name] == asked]
    if same:
        return wanted if wanted in same else same[0]

    def as_val(words: Any) -> Any:
        return {"val" if word in ("eval", "dev") else word for word in words} - {"epoch"}

    near = [name for name in meanings if as_val(meanings[name]) == as_val(asked)]
    if not near and not asked & set(_SPLITS[1:]):
        near = [name for name in meanings if meanings[name] - {"train"} == asked - {"train"}]
    near = near or [name for name in meanings if meanings[name] - set(_SPLITS) == asked]
    if not near and asked & set(_SPLITS):  # A logger may put words of its own before it.
        near = [name for name in meanings if set(_meaning(name)[-len(asked) :]) == asked]
    return near[0] if len(near) == 1 else None


class Found:
    """Metrics from one kind of source."""

    def __init__(self) -> None:
        self.points: Dict[str, List[Point]] = {}
        self._epoch: Optional[float] = None
        self._step: Optional[float] = None

    def add(self, name: str, epoch: Optional[float], step: Optional[float], value: float) -> None:
        if name in self.points or (name and len(self.points) < MOST_NAMES):
            points = self.points.setdefault(name, [])
            if len(points) >= MOST_POINTS:
                del points[1::2]
            points.append((epoch, step, value))

    def add_row(self, row: Dict[str, Any]) -> None:
        numbers = dict(_numbers(row))
        axes = {_axis(name): value for name, value in numbers.items()}
        for name in (name for name in numbers if not _axis(name) and not name.startswith("_")):
            self.add(name, axes.get("epoch"), axes.get("step"), numbers[name])

    def add_line(self, line: str) -> None:
        """A line that states no step belongs to the last one that was stated."""
        heading: List[str] = []
        pairs, end = [], 0
        for found in _PAIR.finditer(line[-LONGEST_LINE:]):
            before, end = found.string[end : found.start()], found.end()
            words, axis = words_of(found.group("name")), _axis(found.group("name").rpartition(" ")[2])
            # In "Test set: loss 0.3, accuracy 0.9" and "Train Epoch: 1 Loss: 0.3", the first word is a heading.
            heading = _split_in(words_of(before) + (words if axis else [])) or heading
            value = float(found.group("value").replace(",", ""))
            if axis == "epoch":
                inside = _PLACE_IN_EPOCH.match(found.string, end)
                self._step = float(inside.group(1)) if inside else self._step if value == self._epoch else None
                self._epoch = value
            elif axis:
                self._step = value
            else:
                name = "_".join(words if _split_in(words) else heading + words)
                pairs.append((name, _with_unit(found, name, value)))
        for name, value in pairs:
            self.add(name, self._epoch, self._step, value)

    def curve(self, name: str) -> List[Any]:
        """By step, or by epoch where steps start again in each. A progress bar repeats a step, and its last counts."""
        points = self.points[name]
        for axis in (1, 0):
            placed: List[Any] = [(point[axis], point[2]) for point in points if point[axis] is not None]
            places = [place for place, _ in placed]
            if len(set(places)) > 1 and places == sorted(places) and points[-1][axis] is not None:
                return list(dict(placed).items())
        stepped = [(step, value) for _, step, value in points if step is not None]
        return stepped if len({step for step, _ in stepped}) > 1 and points[-1][1] is not None else []


def _split_in(words: List[str]) -> List[str]:
    return [word for word in words if _SAME_WORDS.get(word, word) in _SPLITS][-1:]


def _with_unit(found: Any, name: str, value: float) -> float:
    """A count out of a total is a percentage. A word that has a number of its own is the next name, and no unit."""
    if float(found.group("of") or 0):
        return 100 * value / float(found.group("of"))
    has_unit = _UNIT.match(found.string, found.end()) and "," not in found.group("value")
    quantity = read_quantity(found.string[found.start("value") :], name) if has_unit else None
    return quantity[0] if quantity else value


def _numbers(row: Dict[Any, Any], prefix: str = "") -> Iterator[Tuple[str, float]]:
    for name, value in row.items():
        if isinstance(value, dict):
            yield from _numbers(value, "{}{}.".format(prefix, name))
        elif name and not isinstance(value, bool):
            with contextlib.suppress(ValueError, TypeError, OverflowError):
                yield prefix + str(name).strip(), float(value)


def _read_text(path: str, earlier: Optional[Tuple[int, int]], found: Found) -> None:
    """`earlier` describes what the file held before the trial. If the program only added to that, it is skipped."""
    content, is_table = _content(path), path.endswith((".csv", ".tsv"))
    if earlier and 0 < earlier[0] < len(content) and zlib.crc32(content[: earlier[0]]) == earlier[1]:
        content = (content.partition(b"\n")[0] + b"\n" if is_table else b"") + content[earlier[0] :]
    text = content.decode("utf-8-sig", "replace")
    if is_table:
        import csv

        header = text.partition("\n")[0]
        for row in csv.DictReader(io.StringIO(text, newline=""), delimiter=max(",\t;", key=header.count)):
            found.add_row(row)
        return
    for line in [text] if path.endswith(".json") and _decoded(text) else text.splitlines():
        document = _decoded(line)
        for row in _rows(document):
            found.add_row(row)
        if not document:
            found.add_line(line)


def _decoded(text: str) -> Any:
    with contextlib.suppress(ValueError):
        return json.loads(text) if text.lstrip().startswith(("{", "[")) else None


def _rows(document: Any) -> List[Dict[str, Any]]:
    """One record, a list of them, or one that holds such a list, as the Trainer of transformers writes."""
    parts = [document, *document.values()] if isinstance(document, dict) else [document]
    return [row for part in parts for row in (part if isinstance(part, list) else [part]) if isinstance(row, dict)]


def _content(path: str) -> bytes:
    with open(path, "rb") as stream:
        return stream.read(LARGEST_FILE)


def read_file(path: str, earlier: Optional[Tuple[int, int]], found: Found) -> None:
    """The environment that wrote a logger's file has the library that decodes its records."""
    folders, name = path.split(os.sep)[:-1], os.path.basename(path)
    if "tfevents" in name:
        _read_events(path, found)
    elif name.endswith(".wandb"):
        _read_wandb(path, found)
    elif path.endswith(_LOGS) and "wandb" not in folders:
        _read_text(path, earlier, found)
    elif "metrics" in folders:
        _read_mlflow_file(path, found)
    elif name.endswith((".db", ".sqlite")):
        _read_mlflow_database(path, found)


def _records(path: str) -> Iterator[bytes]:
    """Of a TFRecord file: each has its length before it, and both have a checksum."""
    with open(path, "rb") as stream:
        for head in iter(lambda: stream.read(12), b""):
            yield stream.read(struct.unpack("<QI", head)[0] + 4)[:-4]


def _read_events(path: str, found: Found) -> None:
    try:
        from tensorboard.compat.proto.event_pb2 import Event
    except ImportError:
        from tensorboardX.proto.event_pb2 import Event
    for event in map(Event.FromString, _records(path)):
        for value in event.summary.value:
            tensor = value.tensor
            numbers = (
                [value.simple_value] if value.HasField("simple_value") else [*tensor.float_val, *tensor.double_val]
            )
            if tensor.dtype == 1 and len(tensor.tensor_content) == 4:
                numbers = list(struct.unpack("<f", tensor.tensor_content))
            if len(numbers) == 1 and not _axis(value.tag):
                found.add(_with_folder(value.tag, os.path.basename(os.path.dirname(path))), None, event.step, *numbers)


def _with_folder(tag: str, folder: str) -> str:
    """Curves that share a tag are told apart by their folders: `add_scalars` makes these, and so does Keras."""
    if folder.startswith(tag.replace("/", "_") + "_"):
        return folder
    return folder + "/" + tag if _SAME_WORDS.get(folder, folder) in _SPLITS else tag


def _wandb_records(path: str) -> Iterator[bytes]:
    """It is LevelDB's log: blocks of 32 KiB, over which a record is spread in parts. New releases have no reader."""
    with open(path, "rb") as stream:
        stream.seek(7)
        record = b""
        while True:
            room = -stream.tell() % 32768
            head = stream.read(7 + (room if room < 7 else 0))[-7:]
            if len(head) < 7:
                return
            _, length, part = struct.unpack("<IHB", head)
            record += stream.read(length)
            if part in (1, 4):  # A whole record, or its last part.
                yield record
                record = b""


def _read_wandb(path: str, found: Found) -> None:
    from wandb.proto.wandb_internal_pb2 import Record

    for history in (Record.FromString(record).history for record in _wandb_records(path)):
        row = {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in history.item}
        # A step that the program logs itself comes last, and so takes the place of W&B's count.
        found.add_row(dict({"_step": row.pop("_step", history.step.num)}, **row))


def _read_mlflow_file(path: str, found: Found) -> None:
    """RUN/metrics/NAME has a line of time, value and step for each point."""
    run, _, name = path.rpartition("/metrics/")
    if os.path.isfile(os.path.join(run, "meta.yaml")):
        with open(path) as stream:
            for fields in map(str.split, stream):
                found.add(name, None, float(fields[2]), float(fields[1]))


def _read_mlflow_database(path: str, found: Found) -> None:
    """Of the newest run in it."""
    import sqlite3

    newest = (
        "SELECT run_uuid FROM runs WHERE run_uuid IN (SELECT run_uuid FROM metrics) ORDER BY start_time DESC LIMIT 1"
    )
    query = "SELECT key, step, value, is_nan FROM metrics WHERE run_uuid = ({}) ORDER BY timestamp, step".format(newest)
    with contextlib.closing(sqlite3.connect(path)) as database:
        for name, step, value, is_nan in database.execute(query):
            found.add(name, None, step, float("nan") if is_nan else value)


def lacks(stated: Dict[str, Any], name: str) -> bool:
    """Whether JSON lines and patterns did not give it, or gave it many times with no step."""
    return name not in stated["metrics"] or (name in stated["replaced"] and name not in stated["curves"])


def before_trial(paths: Iterable[str]) -> Dict[str, Tuple[int, int]]:
    """The length and the checksum of each file that a trial could add its log to."""
    contents = ((path, _content(path)) for path in paths if path.endswith(_LOGS))
    return {path: (len(content), zlib.crc32(content)) for path, content in contents}


def _best(sources: List[Found]) -> Dict[str, Found]:
    """For each name, the source that gives it. One with steps comes first, and then the one with most points."""

    def rank(source: Found, name: str) -> Tuple[bool, int]:
        points = source.points[name]
        return points[-1][:2] != (None, None), len({point[:2] for point in points})

    best: Dict[Any, Tuple[str, Found]] = {}
    for source in sources:
        for name in source.points:
            key = frozenset(_meaning(name))
            if key not in best or rank(source, name) > rank(best[key][1], best[key][0]):
                best[key] = name, source
    return dict(best.values())


def find(
    wanted: List[str], stated: Dict[str, Any], printed: List[bytes], files: Dict[str, Optional[Tuple[int, int]]]
) -> Dict[str, Any]:
    """`stated` is what JSON lines and patterns gave, which comes first. Returns those fields with `wanted` in them."""
    sources = [Found() for _ in (*files, *printed)]
    for source, path in zip(sources, files):
        with contextlib.suppress(Exception):  # It is no logger's, or was cut short. What was read of it stays.
            read_file(path, files[path], source)
    for source, text in zip(sources[len(files) :], printed):
        for line in COLOUR.sub("", text.decode("utf-8", "replace")).replace("\b", "").splitlines():
            source.add_line(line)
    best, metrics = _best(sources), stated["metrics"]
    own = {frozenset(_meaning(name)) for name in metrics}
    others = (name for name in best if frozenset(_meaning(name)) not in own)
    names = [*metrics, *sorted(others, key=lambda name: len(best[name].points[name]) == 1)]
    for asked in wanted:
        name = meant_by(asked, names)
        if name is not None:
            _state(asked, name, best, stated)
    return dict({key: stated[key] for key in ("metrics", "curves", "replaced", "warnings")}, found=names[:MOST_NAMES])


def _state(asked: str, name: str, best: Dict[str, Found], stated: Dict[str, Any]) -> None:
    """Gives `asked` the value and the curve of `name`. With no curve, it keeps the earlier values, as of a table."""
    metrics, curves, replaced = stated["metrics"], stated["curves"], stated["replaced"]
    if set(_meaning(name)) != set(_meaning(asked)):
        stated["warnings"].append("{} is read from the program's {}.".format(asked, name))
    for field in (field for field in (metrics, curves, replaced) if name in field):
        field[asked] = field[name]
    logged = next((one for one in best if set(_meaning(one)) == set(_meaning(name))), None)
    if logged is None or asked in curves:
        return
    values, curve = [point[2] for point in best[logged].points[logged]], Curve()
    for step, value in best[logged].curve(logged):
        curve.add(step, as_value(value))
    if metrics.setdefault(asked, as_value(values[-1])) != as_value(values[-1]):
        return
    if curve.points():
        curves[asked] = curve.points()
        replaced.pop(asked, None)
    elif len(values) > 1:
        replaced.setdefault(asked, list(filter(math.isfinite, values))[:MAX_REPLACED])
