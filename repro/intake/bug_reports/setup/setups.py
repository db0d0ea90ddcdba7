"""Sort a report's facts into set-ups: one for each machine or stack that it describes."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from repro.errors import BadInput
from repro.intake.bug_reports.setup.facts import (
    CONDA_TORCH,
    cards,
    cards_in,
    model_of,
    read_lines,
    sentences,
    statements,
)
from repro.intake.bug_reports.text.report_text import ReportText
from repro.intake.bug_reports.vocabulary import BLOCK, GPU, PACKAGE, Fact, Rank
from repro.intake.pin_files import FOR_SOME_PYTHONS, Pins, pins_for, python_for
from repro.model.cuda_builds import cuda_builds
from repro.model.intake import ReportedSetup
from repro.model.versions import build_of, release_of, series, unreleased

MOST_SETUPS = 50
MOST_GROUPS = 1000

Group = dict[str, Fact]

_VERSIONS = ("torch", "python", "cuda", "driver")


class Machines(NamedTuple):
    setups: list[ReportedSetup]
    other_cards: list[str]
    """Those that the text names and that belong to none of its set-ups."""
    lists_torch: bool
    """A labelled line or a list gives torch's version, and not only a sentence."""


def read_machines(text: ReportText, packages: set[str]) -> Machines:
    facts, rest = read_lines(statements(FOR_SOME_PYTHONS.sub("", text.words)), packages)
    if not any(fact.key == "torch" for fact in facts):
        # A pyproject.toml or a script's header states its pins in a form that no listing has.
        pins = Pins([pin for _, file in text.pin_files for pin in file.pins])
        exact = {pin.name: python_for(pin) for pin in pins.pins if pin.name == "python"}
        python = next((series(fact.value) for fact in facts if fact.key == "python"), exact.get("python"))
        exact |= {name: pin.exact for name, pin in pins_for(pins, python).items()}
        facts += read_lines([f"{name}=={version}" for name, version in exact.items() if version], packages)[0]
    named = cards(rest)
    groups = _with_prose(_group_facts(facts), list(sentences(rest, packages)), named)
    setups = [_to_setup(group) for group in groups if group.keys() & {"torch", "python", "image"}]
    owned = set(map(model_of, cards(card for setup in setups for card in setup.gpus)))
    others = [card for card in named if model_of(card) not in owned]
    return Machines(setups, others, any(fact.key == "torch" for fact in facts))


def _group_facts(facts: Iterable[Fact]) -> list[Group]:
    """Cut the facts into runs, then join the runs that do not contradict each other."""
    groups: list[Group] = []
    for run in _runs(facts):
        home = next((group for group in reversed(groups) if not _contradict(group, run)), None)
        if home is None:
            groups.append(home := {})
            _refuse_too_many(len(groups), MOST_SETUPS)
        for fact in run.values():
            _add(home, fact)
    # What is left over from a contradiction, and names no torch, is no set-up of its own.
    return [group for group in groups if "torch" in group or BLOCK in group] or groups


def _runs(facts: Iterable[Fact]) -> list[Group]:
    runs: list[Group] = [{}]
    labels: dict[str, Fact] = {}
    for fact in facts:
        if _starts_run(fact, runs[-1], labels):
            runs.append({})
            labels = {}
            _refuse_too_many(len(runs), MOST_GROUPS)
        labels.setdefault(fact.label, fact)
        _add(runs[-1], fact)
    return list(filter(None, runs))


def _refuse_too_many(count: int, limit: int) -> None:
    if count > limit:
        raise BadInput(f"The report has more than the limit of {MOST_SETUPS} set-ups.", "Give one report at a time.")


def _starts_run(fact: Fact, run: Group, labels: dict[str, Fact]) -> bool:
    block = run[BLOCK].value if BLOCK in run else None
    if fact.key == BLOCK:
        return not (block == "sections" and "torch" not in run)
    if fact.rank == Rank.PROSE or fact.key not in run:
        return False
    if block:
        # A package list after a tool's output belongs to it, even where it shows a second torch.
        return fact.key == "torch" and fact.rank > Rank.LISTED and _differ(run["torch"], fact)
    if fact.key in ("torch", "python") and run[fact.key].rank > Rank.PROSE and _differ(run[fact.key], fact):
        return True
    first = next(iter(labels.values()))
    return (fact.label, fact.key) == (first.label, first.key) and len(run) > 1


def _add(group: Group, fact: Fact) -> None:
    known = group.get(fact.key)
    if known is None:
        group[fact.key] = fact
    elif _differ(known, fact):
        group[fact.key] = max(known, fact, key=lambda one: one.rank)
    elif fact.key != BLOCK:
        fuller = max(known, fact, key=lambda one: (fact.key == "os" and one.rank, len(one.value)))
        group[fact.key] = Fact(fact.key, fuller.value, fuller.label, max(known.rank, fact.rank))


def _differ(one: Fact, other: Fact) -> bool:
    """Whether they cannot both be true. 1.4 may be 1.4.0+cu100, and Linux may be Ubuntu."""
    if one.key == "os":
        return system_of(one.value) != system_of(other.value)
    short, long = sorted((re.split(r"[.+]", one.value), re.split(r"[.+]", other.value)), key=len)
    return short != long[: len(short)]


def _contradict(group: Group, run: Group) -> bool:
    shared = (group.keys() & run.keys()) - {BLOCK}
    if BLOCK in group and BLOCK in run and group[BLOCK].value == run[BLOCK].value:
        return any(group[key].value != run[key].value for key in shared)
    if BLOCK in group or BLOCK in run:
        # A tool's output overrules what was typed beside it, unless that is about another torch or system.
        shared &= {"torch", "os"} if BLOCK in group.keys() ^ run.keys() else {*_VERSIONS, "os"}
    else:
        shared &= {*_VERSIONS, "os", "gpus", "cuda_stated"}
    return any(_differ(group[key], run[key]) for key in shared if min(group[key].rank, run[key].rank) > Rank.PROSE)


def system_of(os: str) -> str:
    if re.search(r"wsl|linux|ubuntu", os, re.I):
        return "Linux"
    if re.search(r"mac|os ?x|darwin", os, re.I):
        return "macOS"
    return "Windows" if re.search(r"\bwin|microsoft", os, re.I) else "Linux"


def _with_prose(groups: list[Group], said: list[list[Fact]], named: list[str]) -> list[Group]:
    """Fill gaps with what the sentences say, where they say only one thing.

    Without a labelled torch, each torch that a sentence names makes a set-up.
    """
    general = [fact for facts in said if all(fact.key != "torch" for fact in facts) for fact in facts]
    unowned = _agreed([*general, *(Fact("gpus", card, rank=Rank.PROSE) for card in named)])
    mentions = [mention for facts in said for mention in _mentions(facts)]
    if len(groups) <= 1 and not any("torch" in group or _is_whole(group) for group in groups):
        base = groups[0] if groups else {}
        return [unowned | mention | base for mention in _joined(mentions)] or [unowned | base]
    filled = []
    for group in groups:
        same = [one for one in mentions if "torch" in group and not _differ(one["torch"], group["torch"])]
        own = _agreed([fact for mention in same for fact in mention.values()])
        filled.append(group if _is_whole(group) else unowned | own | group)
    return filled


def _is_whole(group: Group) -> bool:
    """collect_env has looked for everything, so what it did not find is not taken from prose."""
    return BLOCK in group and group[BLOCK].value in ("collect_env", "sections")


def _mentions(facts: list[Fact]) -> list[Group]:
    """Each torch in a sentence, with what the sentence agrees on and what stands between it and the next."""
    starts = [index for index, fact in enumerate(facts) if fact.key == "torch"]
    shared = _agreed(facts)
    ends = [*starts[1:], len(facts)]
    # Where the sentence puts a CUDA before its first torch, what follows a torch may be about the next one.
    leading = {fact.key for fact in facts[: starts[0]]} if starts else set()
    return [
        shared | _agreed([fact for fact in facts[start:end] if fact.key not in leading])
        for start, end in zip(starts, ends, strict=False)
    ]


def _joined(mentions: list[Group]) -> list[Group]:
    groups: list[Group] = []
    for mention in mentions:
        fitting = (one for one in groups if not any(_differ(one[key], mention[key]) for key in one.keys() & mention))
        if (home := next(fitting, None)) is None:
            groups.append(home := {})
            _refuse_too_many(len(groups), MOST_SETUPS)
        for fact in mention.values():
            _add(home, fact)
    return groups


def _agreed(facts: list[Fact]) -> Group:
    agreed: Group = {}
    disputed = set()
    for fact in facts:
        if fact.key in agreed and _differ(agreed[fact.key], fact):
            disputed.add(fact.key)
        _add(agreed, fact)
    return {key: fact for key, fact in agreed.items() if key not in disputed}


def _to_setup(group: Group) -> ReportedSetup:
    values = {key: fact.value for key, fact in group.items()}
    numbered = sorted((int(key.removeprefix(GPU)), card) for key, card in values.items() if key.startswith(GPU))
    stated = {key: value for key, value in values.items() if key in ReportedSetup.model_fields and key != "gpus"}
    return ReportedSetup.model_validate(
        stated
        | _build(group, values)
        | {
            "gpus": [card for _, card in numbered] or (cards_in(values["gpus"]) if "gpus" in values else []),
            "packages": {key.removeprefix(PACKAGE): value for key, value in values.items() if key.startswith(PACKAGE)},
        }
    )


def _build(group: Group, values: dict[str, str]) -> dict[str, object]:
    """What torch was built for. Neither the toolkit's CUDA nor the driver's says."""
    torch, stated = values.get("torch", ""), values.get("cuda_stated")
    build, cuda = build_of(torch.partition("+")[2])
    found: dict[str, object] = {}
    if CONDA_TORCH in values:
        version, tag, channel = values[CONDA_TORCH].split(" ")
        if not build and release_of(version) == release_of(torch):
            build, cuda = build_of(tag)
            if channel and series(values.get("cuda", cuda or "")) == (cuda or ""):
                found["installer"] = channel.rstrip("/").rpartition("/")[2]
    if values.get("build") in ("rocm", "xpu") or not build:
        build, cuda = values.get("build"), None
    if values.get("cuda") == "none":
        build, cuda = build if build in ("rocm", "xpu") else "cpu", None
    elif "cuda" in values:
        build, cuda = "cuda", values["cuda"]
    elif stated and not build and _fits(torch, stated, group["cuda_stated"].label):
        build, cuda = "cuda", stated
        found["cuda_inferred"] = not re.search("cudnn|pytorch-cuda|image", group["cuda_stated"].label)
    return found | {"build": build, "cuda": cuda}


def _fits(torch: str, cuda: str, label: str) -> bool:
    """PyTorch's issue template asks for torch's CUDA. Anywhere else, a bare CUDA may be the system's."""
    if cuda.count(".") > 1 and "cudnn" not in label:
        return False  # Only a toolkit gives a version in three parts.
    builds = [] if unreleased(torch) else cuda_builds(torch)
    return series(cuda) in builds if builds else bool(torch) and "cudnn" in label
