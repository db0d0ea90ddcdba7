"""Work out from a report what to run: the package, its versions, the symptom and the script."""

import re
from dataclasses import dataclass, replace
from typing import Any

from repro.errors import BadInput
from repro.intake.bug_reports.claim import failures, symptoms, versions
from repro.intake.bug_reports.claim.exhibits import Exhibit, differing, evidence, find_exhibits, is_of
from repro.intake.bug_reports.claim.mentions import Mention, numbers
from repro.intake.bug_reports.claim.shown_output import sort_output
from repro.intake.bug_reports.claim.versions import choose_package, own_mentions, package_of
from repro.intake.bug_reports.script import needs
from repro.intake.bug_reports.script.assembly import Script, make_script
from repro.intake.bug_reports.setup.stack import read_stack
from repro.intake.bug_reports.sources import Source
from repro.intake.bug_reports.text.blocks import ReportLine
from repro.intake.bug_reports.text.report_text import ReportText, read
from repro.intake.bug_reports.vocabulary import LIBRARIES, NEIGHBOURS, package_name
from repro.intake.pin_files import Pins
from repro.model.matrix import FailsWith
from repro.model.verification import Build, Origin, Symptom, Understood

_REGRESSION = re.compile(
    r"regress|upgrad|updat|used to|no longer|any ?more|\bsince (?:\S+ ){0,2}v?\d+\.\d"
    r"|previous|older|earlier|bec[ao]me|introduc|changed"
    r"|degrad|>= ?\d+\.\d",
    re.I,
)
_LAST_RELEASE = re.compile(r"\b(?:with|in|on|under) (?:the )?previous (?:version|release)\b", re.I)
_BRANCH = re.compile(r"\b(?:on|in|with) (?:\w+ )?(?:master|main branch|nightly|trunk)\b(?! ?\(?v?\d)", re.I)
_LEAK = re.compile(r"leak|keeps (?:growing|increasing|rising)|\bgrows\b|(?:not|never) (?:freed|released)", re.I)


@dataclass(frozen=True)
class Overrules:
    """The flags. Each takes the place of what the report says."""

    package: str | None = None
    good: str | None = None
    bad: str | None = None
    symptom: Symptom | None = None
    script: Source | None = None
    build: Build | None = None
    pins: Pins | None = None


def understand(source: Source, flags: Overrules) -> Understood:
    """The comments below an issue are read only where its own text is not enough."""
    try:
        return _understand(source, flags)
    except BadInput:
        if not source.comments:
            raise
    found = _understand(replace(source, text=whole_text(source)), flags)
    return found.model_copy(update={"notes": [*found.notes, "The comments were read too."]})


def whole_text(source: Source) -> str:
    return f"{source.text}\n\n{source.comments}" if source.comments else source.text


def _understand(source: Source, flags: Overrules) -> Understood:
    reading = read(source.text)
    code = read(flags.script.text) if flags.script else reading
    origins = {
        name: Origin(flag=f"--{name}")
        for name in ("package", "good", "bad", "symptom", "script", "build")
        if getattr(flags, name)
    }
    draft = make_script(code.snippets)
    if draft is None:
        raise BadInput("The report has no Python code to run.", "Give a script with --script FILE.")
    package, mentions = _package(source, reading, draft, flags, origins)
    own = own_mentions(mentions, package)
    exhibits = find_exhibits(reading, own)
    fields = _versions(reading, [*own, *evidence(exhibits)], package, flags, origins)
    fields |= _symptom(reading, draft, exhibits, fields["good"], flags, origins)
    hangs = fields.get("fails_with") == FailsWith(kind="timeout")
    script = make_script(code.snippets, fields["symptom"], hangs=hangs) or draft
    if fields["good"] is None:
        fields |= _assumed_good(reading, script, fields, origins)
    files = [
        *reading.pin_files,
        *(code.pin_files if flags.script else []),
        *([(ReportLine(0, ""), flags.pins)] if flags.pins else []),
    ]
    stack = read_stack(replace(reading, pin_files=files), script, mentions, package, fields["bad"])
    fields |= stack.fields | ({"build": flags.build} if flags.build else {}) | _script(script, flags)
    fields["build_overruled"] = stack.fields.get("build") not in (None, fields.get("build"))
    fields["needs"] = needs.needs_of(script, {package, *(mention.package or "" for mention in mentions), *stack.pinned})
    fields |= {name: _release(fields[name]) for name in ("good", "bad") if fields[name]}
    fields["vouched_for"] = _vouched_for(script, flags)
    title = reading.title.text.lstrip("# ")[:200] if reading.title else ""
    return Understood(package=package, url=source.url, title=title, origins=stack.origins | origins, **fields)


def _package(
    source: Source, reading: ReportText, script: Script, flags: Overrules, origins: dict[str, Origin]
) -> tuple[str, list[Mention]]:
    """With the versions that the report mentions, of any package."""
    imports, home = needs.packages_of(script), package_of(source.repository)
    asked = flags.package and package_name(flags.package)
    mentions = reading.mentions({"torch", *LIBRARIES, *NEIGHBOURS, *imports, *filter(None, (home, asked))})
    package = asked or choose_package(reading, mentions, imports, home)
    if not re.fullmatch(r"[a-z\d][a-z\d-]*", package):
        raise BadInput(f"'{package}' is not the name of a package.", "Name one with --package.")
    named = next((mention.line.number for mention in mentions if mention.package == package), None)
    imported = None if flags.script else script.line_of(package.replace("-", "."))
    origins.setdefault("package", reading.origin(named or imported))
    return package, mentions


def _script(script: Script, flags: Overrules) -> dict[str, Any]:
    return {
        "script": script.text,
        "script_lines": [] if flags.script else script.parts,
        "edits": script.edits,
        "output_guessed": script.output_guessed,
    }


def _vouched_for(script: Script, flags: Overrules) -> list[str]:
    pinned = [pin.name for pin in flags.pins.pins] if flags.pins else []
    return sorted({*pinned, *(needs.packages_of(script) if flags.script else [])})


def _release(version: str) -> str:
    """Without `+cpu` or `+cu118`, which name the build."""
    return re.sub(r"\+(?:cpu|cu\d|rocm|xpu)[\w.]*$", "", version)


def _versions(
    reading: ReportText, own: list[Mention], package: str, flags: Overrules, origins: dict[str, Origin]
) -> dict[str, Any]:
    typed_good = flags.good and versions.as_typed(flags.good, "--good")
    typed_bad = flags.bad and versions.as_typed(flags.bad, "--bad")
    if typed_good and typed_good == typed_bad:
        raise BadInput(f"The good version and the bad version are both {typed_good}.", "Give --good and --bad.")
    good, bad = versions.choose(own, package, assume=True, good=typed_good, bad=typed_bad)
    if not bad.called and reading.title and _BRANCH.search(reading.title.text):
        raise BadInput(f"The report is about a branch of {package}, and no release.", "Name a release with --bad.")
    origins.setdefault("bad", reading.origin(bad.line.number))
    if typed_good or not good:
        return {"good": typed_good, "bad": bad.version}
    origins["good"] = reading.origin(good.line.number)
    return {"good": good.version, "bad": bad.version, "good_assumed": good.assumed}


def _symptom(
    reading: ReportText,
    script: Script,
    exhibits: list[Exhibit],
    good: str | None,
    flags: Overrules,
    origins: dict[str, Origin],
) -> dict[str, Any]:
    sentences = reading.sentences
    right = {line.number for one in exhibits if is_of(one, good) for line in one.lines}
    output = [line for line in reading.complaints() if line.number not in right]
    found: dict[str, Any] = {"symptom": flags.symptom}
    other = exhibit.lines if (exhibit := differing(exhibits)) else list(filter(None, [reading.other_output]))
    chosen = symptoms.choose_symptom(reading.title, [*sentences, *reading.comments], output, script.text, other)
    if chosen and not flags.symptom:
        found |= {"symptom": chosen.symptom, "other_symptoms": chosen.others}
        origins["symptom"] = reading.origin(chosen.line.number)
    if not flags.bad:
        _refuse_silence(reading, found["symptom"])
    if found["symptom"] == "failure":
        found["intermittent"] = failures.is_intermittent(sentences)
        if failure := failures.stated_failure(sentences, output):
            found["fails_with"], origins["fails_with"] = failure[0], reading.origin(failure[1].number)
    elif found["symptom"] == "warning" and (warning := failures.stated_warning(sentences, output)):
        found["warns_with"], origins["warns_with"] = warning[0], reading.origin(warning[1].number)
    elif found["symptom"] == "output":
        found["shown"], found["wanted"] = _outputs(reading, exhibits, good)
    elif found["symptom"] is None and good is None:
        found |= _unstated(script, *_outputs(reading, exhibits, good))
        origins["symptom"] = reading.origin(None if flags.script else script.line_of(r"\bassert"))
    return found | {"leaks": found["symptom"] == "memory" and any(_LEAK.search(line.text) for line in sentences)}


def _refuse_silence(reading: ReportText, symptom: Symptom | None) -> None:
    if symptom in ("failure", "warning") and symptoms.is_about_silence(reading.title):
        raise BadInput(
            f"The report is about a {symptom} that has gone, and repro looks for one that has come.",
            "Give the version that still has it as --bad, and the other as --good.",
        )


def _outputs(reading: ReportText, exhibits: list[Exhibit], good: str | None) -> tuple[list[str], list[str]]:
    sides = {line.number: is_of(one, good) for one in exhibits if good for line in one.lines}
    blocks = [*reading.outputs(), *reading.unfenced_outputs()]
    return sort_output(blocks, [*reading.comments, *reading.quoted_values()], sides)


def _unstated(script: Script, shown: list[str], wanted: list[str]) -> dict[str, Any]:
    """A script that asserts the right result says by itself what goes wrong, and so does its pasted output."""
    if re.search(r"(?m)^[^#]*\bassert", script.text):
        return {"symptom": "failure", "fails_with": FailsWith(kind="exception", type="AssertionError")}
    if shown:
        return {"symptom": "output", "shown": shown, "wanted": wanted}
    raise BadInput("The report names no good version, and does not say what goes wrong.", "Give --symptom, or --good.")


def _assumed_good(
    reading: ReportText, script: Script, fields: dict[str, Any], origins: dict[str, Origin]
) -> dict[str, Any]:
    """A time, a size or an output means nothing alone, so "it got slower in 2.1" is tried against 2.0."""
    decides_alone = fields.get("shown") or re.search(r"\bassert", script.text)
    words = _LAST_RELEASE if decides_alone else _REGRESSION
    changed = next((line for line in reading.sentences if words.search(line.text)), None)
    if changed is None or fields["symptom"] in ("failure", "warning"):
        return {}
    origins["good"] = reading.origin(changed.number)
    return {"good": "<" + ".".join(map(str, numbers(fields["bad"])[:2])), "good_assumed": True}
