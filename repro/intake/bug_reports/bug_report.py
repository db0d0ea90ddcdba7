"""Read a bug report, as its author pasted it."""

import re

from repro.errors import BadInput
from repro.intake.bug_reports.claim import versions
from repro.intake.bug_reports.claim.mentions import numbers, same_release
from repro.intake.bug_reports.claim.versions import choose_package, own_mentions
from repro.intake.bug_reports.setup import facts as prose
from repro.intake.bug_reports.setup import releases, setups
from repro.intake.bug_reports.setup.facts import read_field, read_flattened_rows, read_listing, statements
from repro.intake.bug_reports.text.report_text import ReportText, read
from repro.intake.bug_reports.text.syntax import code_blocks
from repro.intake.bug_reports.vocabulary import LIBRARIES, NEIGHBOURS, Fact, package_name
from repro.intake.pin_files import Pin, python_for, read_pins
from repro.intake.text import plain, split_bullet
from repro.model.intake import BugReport, ReportedSetup, VersionChange

LARGEST_REPORT = 2**20
"""Sixteen times the longest text that GitHub takes in an issue."""


def read_report(text: str, origin: str) -> BugReport:
    if not text.strip():
        raise BadInput(f"{origin}: empty.", "Save the text of the report in it.")
    blocks = code_blocks(text)
    packages = LIBRARIES | {package_name(module) for block in blocks for module in block.imports} - {"torch", "os"}
    words = plain(text)
    reading = read(text)
    whole = read_pins(text)
    files = [whole] if whole else [file for _, file in reading.pin_files]
    pins = {pin.name: pin for file in files for pin in file.pins}
    # A pyproject.toml or a script's header states its pins in a form that no listing has.
    stated = [f"{pin.name}=={version}" for pin in pins.values() if (version := _release(pin))]
    facts, sentences = _read_lines(statements(words), packages)
    if not any(fact.key == "torch" for fact in facts):
        facts += _read_lines(stated, packages)[0]
    cards = prose.cards(sentences)
    said = list(prose.sentences(sentences, packages))
    groups = setups.with_prose(setups.group_facts(facts, origin), said, cards, origin)
    found = [setups.to_setup(group) for group in groups if group.keys() & {"torch", "python", "image"}]
    change = _change(reading, packages)
    if change and change.package == "torch" and not any(fact.key == "torch" for fact in facts):
        found = _with_both_sides(found, change)
    found = found or ([ReportedSetup()] if pins else [])
    owned = set(map(prose.model_of, prose.cards(card for setup in found for card in setup.gpus)))
    return BugReport(
        environments=found,
        commits=prose.commits(words),
        gpus_mentioned=[card for card in cards if prose.model_of(card) not in owned],
        code_blocks=blocks,
        change=change,
        pip=[str(pin) for pin in pins.values() if not pin.conda and pin.name != "python"],
        conda=[pin.for_conda for pin in pins.values() if pin.conda and pin.name != "python"],
        unused=[skipped for file in files for skipped in file.skipped],
    )


def _release(pin: Pin) -> str | None:
    return python_for(pin) if pin.name == "python" else pin.exact


def _change(reading: ReportText, packages: set[str]) -> VersionChange | None:
    mentions = reading.mentions({"torch", *packages, *NEIGHBOURS})
    try:
        package = choose_package(reading, mentions, [], None)
        good, bad = versions.choose(own_mentions(mentions, package), package, assume=False)
    except BadInput:
        return None
    is_stated = good and good.version[0] != "<" and numbers(good.version) < numbers(bad.version)
    return VersionChange(package=package, good=good.version, bad=bad.version) if good and is_stated else None


def _with_both_sides(found: list[ReportedSetup], change: VersionChange) -> list[ReportedSetup]:
    """An upgrade from one torch to another is two set-ups, which share the rest of what the report says."""
    like = (
        found[0].model_copy(update={"build": None, "cuda": None, "cuda_inferred": False}) if found else ReportedSetup()
    )
    kept = [setup for setup in found if setup.torch]
    for version in (change.good, change.bad):
        if not any(same_release(setup.torch or "0", version) for setup in kept):
            build, cuda = releases.build_of(version.partition("+")[2])
            kept.append(like.model_copy(update={"torch": version, "build": build, "cuda": cuda}))
    return kept


def _read_lines(lines: list[str], packages: set[str]) -> tuple[list[Fact], list[str]]:
    """The labelled and listed facts, in order, and the text that is neither."""
    facts, sentences = [], []
    bare = [line if line.startswith(("[pip", "[conda")) else split_bullet(line)[1] for line in lines]
    for line, following in zip(bare, [*bare[1:], ""], strict=False):
        if found := read_listing(line) or read_flattened_rows(line, packages):
            rest = re.sub(r"(?<!\S)[^\s=]+ ?== ?\S+", "", line) if "==" in line else ""
        else:
            found, rest = read_field(line, following, packages)
        facts += found
        sentences.append(rest)
    return facts, list(filter(None, sentences))
