"""What `import` and `triage` propose, and how it is written: never over something that the user has.

A draft becomes a new matrix, or lines inserted into the user's, of which no character is changed.
"""

import codecs
import itertools
import re
import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from repro.errors import BadInput
from repro.files import encoding_of, write_whole
from repro.matrix.load import factor_value, load_matrix, parse_matrix
from repro.model.base import NAME_PATTERN
from repro.model.environment import EnvironmentSpec
from repro.model.matrix import MATRIX_VERSION, Scenario


@dataclass
class Draft:
    name: str
    comment: str = ""
    """Goes above the first scenario."""
    script: str = ""
    known: Mapping[str, EnvironmentSpec] = field(default_factory=dict)
    """The environments of the matrix that this joins."""
    environments: dict[str, EnvironmentSpec] = field(default_factory=dict)
    scenarios: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def script_path(self) -> str:
        # The suffix keeps a report saved as torch.txt from making a script that hides torch.
        return f"scenarios/{re.sub(r'[^0-9A-Za-z]+', '_', self.name)}_scenario.py"

    def add_environment(self, name: str, spec: EnvironmentSpec) -> str:
        """The name under which `spec` can be used. One that is there already is not added again."""
        taken = {**self.known, **self.environments}
        if same := next((other for other, stated in taken.items() if stated == spec), None):
            return same
        names = (name if number == 1 else f"{name}-{number}" for number in range(1, len(taken) + 2))
        free = next(candidate for candidate in names if candidate not in taken)
        self.environments[free] = spec
        return free

    def add_scenario(self, name: str, **stated: Any) -> None:
        scenario = {"script": self.script_path} | {key: value for key, value in stated.items() if value}
        Scenario.model_validate(scenario)
        self.scenarios[name] = scenario


def choose_name(typed: str | None, file: str, fallback: str) -> str:
    """The name that was asked for, or else one made from the file's."""
    if typed is not None:
        if not re.fullmatch(NAME_PATTERN, typed) or len(typed) > 80:
            raise BadInput(f"--name: '{typed}' is not a valid name.", "Use up to 80 letters, digits and . _ + -")
        return typed
    stem = unicodedata.normalize("NFKD", Path(file).stem).encode("ascii", "ignore").decode()
    return "-".join(re.findall(r"[a-z0-9]+", stem.lower()))[:60].strip("-") or fallback


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
    """In quotes wherever the matrix reader would take it for something else."""
    try:
        plain = factor_value(text) == text and not text.startswith(("\u201c", "\u2018"))
    except ValueError:
        plain = False
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style=None if plain else "'")


def _mapping(dumper: yaml.SafeDumper, mapping: dict[str, Any]) -> yaml.Node:
    """On one line if it is short and holds nothing nested."""
    flat = not any(isinstance(value, dict | list) for value in mapping.values()) and len(str(mapping)) < 90
    return dumper.represent_mapping("tag:yaml.org,2002:map", mapping, flow_style=flat)


_Dumper.add_representer(str, _text)
_Dumper.add_representer(dict, _mapping)


def _dump(entries: dict[str, Any], *, flow: bool, unicode: bool) -> str:
    options: dict[str, Any] = {"Dumper": _Dumper, "sort_keys": False, "allow_unicode": unicode}
    if flow:
        return str(yaml.dump([entries], default_flow_style=True, width=2**30, **options)).strip()[2:-2]
    return str(yaml.dump(entries, default_flow_style=None, width=112, **options))


def _sections(draft: Draft) -> dict[str, dict[str, Any]]:
    environments = {
        name: spec.model_dump(mode="json", exclude_defaults=True) for name, spec in draft.environments.items()
    }
    return {key: value for key, value in (("environments", environments), ("scenarios", draft.scenarios)) if value}


def new_matrix(draft: Draft) -> str:
    return add_to_matrix(f"version: {MATRIX_VERSION}\n", draft, Path("matrix.yaml"))


def add_to_matrix(text: str, draft: Draft, path: Path, *, unicode: bool = True) -> str:
    """`text` keeps its own line ends. `unicode` is whether its encoding can hold any character."""
    before = parse_matrix(_unix(text), path).matrix
    if taken := sorted(before.scenarios.keys() & draft.scenarios.keys()):
        raise BadInput(f"{path} already has a scenario '{taken[0]}'.", "Choose another name with --name.")
    newline = "\r\n" if "\r\n" in text else "\r" if "\r" in text and "\n" not in text else "\n"
    for section, entries in _sections(draft).items():
        comment = textwrap.indent(draft.comment, "# ") + "\n" if section == "scenarios" else ""
        start, end, inserted = _insertion(text, section, entries, comment, unicode)
        text = text[:start] + inserted.replace("\n", newline) + text[end:]
    try:
        after = parse_matrix(_unix(text), path).matrix
    except BadInput:
        after = None
    if (
        after is None
        or list(after.scenarios) != [*before.scenarios, *draft.scenarios]
        or any(after.scenarios[name] != scenario for name, scenario in before.scenarios.items())
        or after.environments != before.environments | draft.environments
    ):
        raise BadInput(
            f"{path}: cannot be added to without changing what it says, so it is left as it is.",
            "Leave out --add, and copy the new entries across.",
        )
    return text


def _unix(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _insertion(text: str, section: str, entries: dict[str, Any], comment: str, unicode: bool) -> tuple[int, int, str]:
    """The stretch of `text` to replace, which is empty but for a `{}`, and what goes there."""
    root = yaml.compose(text, yaml.SafeLoader)
    assert isinstance(root, yaml.MappingNode)
    keys = [key for key, _ in root.value]
    place = next((index for index, key in enumerate(keys) if key.value == section), None)
    value: Any = root if place is None else root.value[place][1]
    if root.flow_style or (isinstance(value, yaml.MappingNode) and value.flow_style and value.value):
        inner = _dump(entries if place is not None else {section: entries}, flow=True, unicode=unicode)
        at = value.value[-1][1].end_mark.index if value.value else value.end_mark.index - 1
        return at, at, f", {inner}" if value.value else inner
    block = comment + _dump(entries, flow=False, unicode=unicode)
    margin = " " * keys[0].start_mark.column
    if place is None:
        # Environments read best above the scenarios that use them.
        following = next((key for key in keys[1:] if key.value == "scenarios"), None)
        at = _end_of_content(text, following.start_mark.index if following else root.end_mark.index, len(margin))
        return at, at, _on_new_line(text, at, textwrap.indent(f"{section}:\n{textwrap.indent(block, '  ')}", margin))
    limit = keys[place + 1].start_mark.index if place + 1 < len(keys) else root.end_mark.index
    at = _end_of_content(text, limit, len(margin))
    if value.value:
        return at, at, _on_new_line(text, at, textwrap.indent(block, " " * value.value[0][0].start_mark.column))
    start = len(text[: value.start_mark.index].rstrip(" "))
    kept = _unix(text[value.end_mark.index : at])
    return start, at, kept + _on_new_line(text, at, textwrap.indent(block, margin + "  "))


def _end_of_content(text: str, limit: int, margin: int) -> int:
    """Back from `limit` over blank lines and outer comments, which belong to what follows."""
    lines = text[:limit].splitlines(keepends=True)
    while not lines[-1].strip() or lines[-1].startswith(" " * margin + "#"):
        lines.pop()
    return sum(map(len, lines))


def _on_new_line(text: str, at: int, block: str) -> str:
    return block if text[at - 1] in "\r\n" else f"\n{block}"


Files = Mapping[Path, str]


def open_draft(name: str, joins: Path | None) -> Draft:
    """An empty draft, for a new matrix or for the one at `joins`."""
    return Draft(name, known=load_matrix(joins).matrix.environments if joins else {})


def numbered(folder: Path) -> Iterator[Path]:
    yield folder
    for number in itertools.count(2):
        yield folder.with_name(f"{folder.name}-{number}")


def first_free(folders: Iterable[Path], files: Callable[[Path], Files]) -> Path:
    """The first folder where `files` replace nothing."""
    return next(folder for folder in folders if not _clashes(files(folder)))


def _clashes(files: Files) -> list[Path]:
    """Writing a file again as it already is replaces nothing."""
    return [path for path, text in files.items() if _exists(path) and not _holds(path, text.encode())]


def _exists(path: Path) -> bool:
    return path.exists() or path.is_symlink()


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


def write_new(files: Files, remedy: str) -> None:
    """Write all of them, or none."""
    if clashes := _clashes(files):
        raise BadInput(f"{clashes[0]} exists, and is left as it is.", remedy)
    if blocked := [folder for path in files for folder in path.parents if _exists(folder) and not folder.is_dir()]:
        raise BadInput(f"{blocked[0]} is not a folder.", "Choose another place with --out.")
    for path, text in files.items():
        if not path.exists():
            write_whole(path, text)


def draft_files(draft: Draft, matrix: Path) -> dict[Path, str]:
    return {matrix.parent / draft.script_path: draft.script, matrix: new_matrix(draft)}


def add_draft(draft: Draft, matrix: Path, beside: Files) -> None:
    """Add to an existing matrix, in its own encoding and with its own permissions, and write `beside` too."""
    raw = matrix.read_bytes()
    mark, encoding = (
        (codecs.BOM_UTF16_BE, "utf-16-be") if raw.startswith(codecs.BOM_UTF16_BE) else (b"", encoding_of(raw))
    )
    text = add_to_matrix(raw[len(mark) :].decode(encoding), draft, matrix, unicode=encoding != "cp1252")
    write_new({**beside, matrix.parent / draft.script_path: draft.script}, "Choose another name with --name.")
    target = matrix.resolve()
    mode = target.stat().st_mode
    write_whole(target, mark + text.encode(encoding))
    target.chmod(mode)
