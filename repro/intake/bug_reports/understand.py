"""Work out from a report what to run, in three steps.

`read_report` reads the text, once. `likeliest` makes the choices that the text leaves open, and `work_out` derives
all else from those choices. Another `Reading` of the same `Report` can be worked out without reading it again.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice, pairwise
from typing import Any

from repro.analysis.modes import compiles
from repro.errors import BadInput
from repro.intake.bug_reports.claim import failures, symptoms, versions
from repro.intake.bug_reports.claim.exhibits import Exhibit, differing, evidence, find_exhibits, is_of, sort_output
from repro.intake.bug_reports.claim.mentions import Mention, find_mentions
from repro.intake.bug_reports.claim.symptoms import ChosenSymptom
from repro.intake.bug_reports.claim.versions import ChosenVersion, choose_package, own_mentions, package_of
from repro.intake.bug_reports.script import needs
from repro.intake.bug_reports.script.assembly import (
    MOST_SCRIPTS,
    Script,
    leave_out,
    make_script,
    other_choices,
    programs,
    untried,
)
from repro.intake.bug_reports.setup.setups import Machines, read_machines
from repro.intake.bug_reports.setup.stack import choose_stack, gather_pins
from repro.intake.bug_reports.sources import Source
from repro.intake.bug_reports.text.blocks import ReportLine
from repro.intake.bug_reports.text.report_text import ReportText, above, take_apart
from repro.intake.bug_reports.vocabulary import LIBRARIES, NEIGHBOURS, package_name
from repro.intake.pin_files import Pins, pins_for
from repro.model.matrix import FailsWith
from repro.model.reasons import Reason, reason
from repro.model.verification import AGENT_SCRIPT, Build, Origin, OtherScript, Symptom, Understood
from repro.model.versions import series

_REGRESSION = re.compile(
    r"regress|upgrad|updat|used to|no longer|any ?more|\bsince (?:\S+ ){0,2}v?\d+\.\d"
    r"|previous|older|earlier|bec[ao]me|introduc|changed"
    r"|degrad|>= ?\d+\.\d",
    re.I,
)
_LAST_RELEASE = re.compile(r"\b(?:with|in|on|under) (?:the )?previous (?:version|release)\b", re.I)
_BRANCH = re.compile(r"\b(?:on|in|with|to) (?:\w+ )?(?:master|main branch|nightly|trunk)\b(?! ?\(?v?\d)", re.I)
_LEAK = re.compile(r"leak|keeps (?:growing|increasing|rising)|\bgrows\b|(?:not|never) (?:freed|released)", re.I)

MOST_SAID = 300
_NO_LINE = ReportLine(0, "")


@dataclass(frozen=True)
class Overrules:
    """The user's flags. Each takes the place of what the report says.

    Only the user's own word belongs here, since it also says what may be built: see `vouched_for`.
    """

    package: str | None = None
    good: str | None = None
    bad: str | None = None
    symptom: Symptom | None = None
    script: Source | None = None
    build: Build | None = None
    pins: Pins | None = None

    def vouched_for(self) -> list[str]:
        """The packages that the user names with --pins or --script."""
        pinned = [pin.name for pin in self.pins.pins] if self.pins else []
        return sorted({*pinned, *(read_report(self.script).imports if self.script else [])})


@dataclass(frozen=True)
class Report:
    """All that a text says. It allows nothing."""

    source: Source
    text: ReportText
    code: ReportText
    """The text itself, or a script that was given with it."""
    about: str | None
    """The package that it is known to be about."""

    @property
    def title(self) -> str:
        return self.text.title.text if self.text.title else ""

    @cached_property
    def left_out(self) -> dict[int, str]:
        return leave_out(self.code.snippets)

    @cached_property
    def script(self) -> Script:
        """Before the edits that depend on the symptom."""
        return make_script(self.code.snippets, self.left_out)

    @cached_property
    def imports(self) -> list[str]:
        return needs.packages_of(self.script)

    @cached_property
    def mentions(self) -> list[Mention]:
        known = filter(None, (package_of(self.source.repository), self.about))
        found = find_mentions(self.text, {"torch", *LIBRARIES, *NEIGHBOURS, *self.imports, *known})
        pins = [pin for _, file in self.text.pin_files for pin in file.pins if pin.marker]
        python = next((series(one.python) for one in self.machines.setups if one.python), None) if pins else None
        fitting = pins_for(Pins(pins), python).values()
        # Pins for different Pythons are no good and bad version: one of them is installed.
        fits: dict[tuple[str | None, str | None], bool] = {(pin.name, pin.exact): pin in fitting for pin in pins}
        listed = (one for one in found if fits.get((one.package, one.version)))
        said = [one for one in found if (one.package, one.version) not in fits or one.line in self.text.prose]
        return said + [Mention(one.version, one.line, one.package, listed=True) for one in listed]

    @cached_property
    def machines(self) -> Machines:
        imported = {package_name(module) for snippet in self.text.snippets for module in snippet.modules}
        return read_machines(self.text, LIBRARIES | imported - {"torch", "os"})

    @cached_property
    def package(self) -> str:
        home = package_of(self.source.repository)
        package = self.about or choose_package(self.text, self.mentions, self.imports, home)
        if not re.fullmatch(r"[a-z\d][a-z\d-]*", package):
            raise BadInput(f"'{package}' is not the name of a package.", "Name one with --package.")
        return package

    @cached_property
    def exhibits(self) -> list[Exhibit]:
        return find_exhibits(self.text, own_mentions(self.mentions, self.package))

    @cached_property
    def versions(self) -> list[Mention]:
        """What is said and shown of each version of the package."""
        return [*own_mentions(self.mentions, self.package), *evidence(self.exhibits)]

    def complaints(self, good: ChosenVersion | None) -> list[ReportLine]:
        """The output, but for that of the good version."""
        right = {line.number for one in self.exhibits if good and is_of(one, good.version) for line in one.lines}
        return [line for line in self.text.complaints() if line.number not in right]

    def said(self, good: ChosenVersion | None) -> list[str]:
        """The lines that may quote an error, in whatever form. A traceback's frames are none."""
        pairs = pairwise([_NO_LINE, *self.complaints(good)])
        shown = [line.text for above, line in pairs if 'File "' not in above.text + line.text or line.text[:1] != " "]
        lines = dict.fromkeys(text[:400] for text in (*shown, *(line.text for line in self.text.sentences)))
        return [text for text in lines if text.count(" ") >= 2][:MOST_SAID]

    def outputs(self, good: ChosenVersion | None) -> dict[str, list[str]]:
        """The lines that are `shown` as wrong, and those that are `wanted`."""
        sides = {line.number: is_of(one, good.version) for one in self.exhibits if good for line in one.lines}
        blocks = [*self.text.outputs(), *self.text.unfenced_outputs(), *self.text.noted_outputs()]
        # What a script prints before it fails, it also prints where it does not fail.
        blocks = [(lead, lines) for lead, lines in blocks if not failures.shown_failure(lines)]
        shown, wanted = sort_output(blocks, [*self.text.comments, *self.text.quoted_values()], sides)
        return {"shown": shown, "wanted": wanted}


@dataclass(frozen=True)
class Reading:
    """The choices that a text leaves open, and that trials could settle."""

    good: ChosenVersion | None
    bad: ChosenVersion | None
    symptom: ChosenSymptom | None
    left_out: Mapping[int, str]
    """The blocks that are no part of the script: the first line of each, and the reason."""


def understand(source: Source, flags: Overrules) -> Understood:
    """The comments below an issue are read only where its own text is not enough."""
    try:
        report = read_report(source, flags.script or source.script, flags.package)
        found = work_out(report, likeliest(report, flags), flags)
        if not source.comments or (found.bad and (found.symptom or found.good)):
            return found
    except BadInput:
        if not source.comments:
            raise
    found = understand(replace(source, text=whole_text(source), comments=""), flags)
    return found.model_copy(update={"notes": [*found.notes, "The comments were read too."]})


def whole_text(source: Source) -> str:
    return f"{source.text}\n\n{source.comments}" if source.comments else source.text


def read_report(source: Source, script: Source | None = None, package: str | None = None) -> Report:
    text = take_apart(source.text)
    code = take_apart(script.text) if script else text
    text = replace(text, pin_files=[*text.pin_files, *code.pin_files]) if script else text
    return Report(source, text, code, package and package_name(package))


def likeliest(report: Report, flags: Overrules) -> Reading:
    if not programs(report.code.snippets):
        raise BadInput("The report has no Python code to run.", "Give a script with --script FILE.")
    good, bad = _versions(report, flags)
    symptom = ChosenSymptom(flags.symptom, _NO_LINE, []) if flags.symptom else _symptom(report, good)
    return Reading(good, bad, symptom, report.left_out)


def _versions(report: Report, flags: Overrules) -> tuple[ChosenVersion | None, ChosenVersion | None]:
    typed_good = flags.good and versions.as_typed(flags.good, "--good")
    typed_bad = flags.bad and versions.as_typed(flags.bad, "--bad")
    if typed_good and typed_good == typed_bad:
        raise BadInput(f"The good version and the bad version are both {typed_good}.", "Give --good and --bad.")
    good, bad = versions.choose(report.versions, assume=True, good=typed_good, bad=typed_bad)
    if bad and not bad.called and _BRANCH.search(report.title):
        good, bad = replace(bad, assumed=True), None
    return ChosenVersion(typed_good, _NO_LINE) if typed_good else good, bad


def _symptom(report: Report, good: ChosenVersion | None) -> ChosenSymptom | None:
    text = report.text
    other = exhibit.lines if (exhibit := differing(report.exhibits)) else list(filter(None, [text.other_output]))
    words = [*text.sentences, *text.comments]
    chosen = symptoms.choose_symptom(text.title, words, report.complaints(good), report.script.text, other)
    is_logged = symptoms.complained_log(report.title, report.source.text)
    if is_logged and not (chosen and chosen.symptom in ("failure", "warning")):
        return ChosenSymptom("failure", text.title or _NO_LINE, [])
    # Eager mode tells what the compiler gets wrong, and does so better than a word or two such as "returns".
    is_guess = chosen and chosen.is_vague and chosen.symptom == "output" and not symptoms.names_symptom(report.title)
    return None if is_guess and compiles(report.script.text) and not report.outputs(good)["shown"] else chosen


def work_out(report: Report, reading: Reading, flags: Overrules) -> Understood:
    text, package, is_pasted = report.text, report.package, report.code is report.text
    fields, lines = _signs(report, reading)
    hangs = fields.get("fails_with") == FailsWith(kind="timeout")
    make = partial(make_script, symptom=fields["symptom"], hangs=hangs, logs=fields.get("logs"))
    named = {mention.package: mention.line.number for mention in reversed(report.mentions) if mention.package}
    listed = {package, *named, *(pin.name for pin in gather_pins(text, ()).pins)}
    scripts = _scripts(report, reading, make, listed)
    script, bad = scripts[0], reading.bad
    good = reading.good or (bad and _assumed_good(text, script, bad, fields))
    pins = gather_pins(text, {*needs.packages_of(script), "python", "torch", "numpy"})
    pins = Pins([*pins.pins, *flags.pins.pins], [*pins.skipped, *flags.pins.skipped]) if flags.pins else pins
    stack = choose_stack(
        text, report.machines.setups, script, report.mentions, pins, package, bad.version if bad else None
    )
    fields |= stack.fields | ({"build": flags.build} if flags.build else {})
    lines["package"] = named.get(package) or (script.line_of(package.replace("-", ".")) if is_pasted else None)
    lines |= {"bad": bad.line.number if bad else None} | ({"good": good.line.number} if good else {})
    typed = [name for name in ("package", "good", "bad", "symptom", "script", "build") if getattr(flags, name)]
    origins = {name: text.origin(line) for name, line in lines.items()}
    origins |= {"script": Origin(flag=AGENT_SCRIPT)} if report.source.script else {}
    return Understood(
        title=report.title.lstrip("# ")[:200],
        url=report.source.url,
        package=package,
        good=_release(good.version) if good else None,
        good_assumed=bool(good and good.assumed),
        bad=_release(bad.version) if bad else None,
        written=report.source.written or text.last_day,
        said=report.said(reading.good),
        build_overruled=stack.fields.get("build") not in (None, fields.get("build")),
        **dict(_as_stored(script, is_pasted)),
        other_scripts=[_as_stored(other, is_pasted) for other in scripts[1:]],
        doubts=list(_doubts(report, reading, scripts, fields, flags)),
        needs=needs.needs_of(script, {*listed, *(pin.name for pin in pins.pins)}),
        origins=stack.origins | origins | {name: Origin(flag=f"--{name}") for name in typed},
        **fields,
    )


def _scripts(report: Report, reading: Reading, make: Callable[..., Script], listed: set[str]) -> list[Script]:
    """The likeliest that can run comes first. The others need nothing that it does not."""
    snippets = report.code.snippets
    first = make(snippets, reading.left_out)
    choices = other_choices(snippets, reading.left_out) if report.code is report.text else ()
    others = {script.text: script for choice in choices if (script := make(snippets, choice)).text != first.text}

    def lacks(script: Script) -> set[str]:
        return {need.kind for need in needs.needs_of(script, listed)}

    whole = [script for script in others.values() if lacks(script) <= {"gpu"}]
    # Where the script needs a file or a device, a block that does without is only a control.
    first = whole[0] if whole and lacks(first) & {"name", "syntax"} else first
    packages, wants = set(needs.packages_of(first)), lacks(first)
    fitting = (
        one for one in whole if one is not first and lacks(one) == wants and packages >= set(needs.packages_of(one))
    )
    return [first, *islice(fitting, MOST_SCRIPTS - 1)]


def _as_stored(script: Script, is_pasted: bool) -> OtherScript:
    parts = script.parts if is_pasted else []
    return OtherScript(script=script.text, script_lines=parts, edits=script.edits, output_guessed=script.output_guessed)


def _doubts(
    report: Report, reading: Reading, scripts: list[Script], fields: dict[str, Any], flags: Overrules
) -> Iterator[Reason]:
    if reading.bad and (reading.bad.unclear or (not (flags.bad or reading.good) and _may_mean_a_branch(report))):
        yield reason("version_unclear", version=reading.bad.version)
    if fields["symptom"] == "failure" and not flags.symptom and _may_want_the_error(report, reading, fields):
        yield reason("error_may_be_wanted")
    if (first := programs(report.code.snippets)[0].span[0]) in (line.number for line in report.code.prose):
        yield reason("script_in_sentence", line=first)
    if lines := untried(report.code.snippets, scripts, reading.left_out):
        yield reason("block_untried", line=lines[0])
    # Without a good version, all that can clear these is that two results agree, and the complaint may be another.
    is_vague = fields["symptom"] is None or (fields["symptom"] == "output" and "failure" in fields["other_symptoms"])
    if is_vague and not (reading.good or fields["disagree"] or fields.get("shown") or fields.get("wanted")):
        yield reason("symptom_unclear", symptom=fields["symptom"] or "output")
    if flags.symptom or fields["symptom"] not in ("failure", "warning"):
        return
    # Words such as "error" and "breaks" fit much that is no exception, such as a linter's complaint or a log's entry.
    shows_something = any(line.text.strip() for _, lines in report.text.outputs() for line in lines)
    is_named = fields.get("fails_with") or fields.get("warns_with")
    # Beside a good version, what the script prints is compared anyway.
    prints, others = "print(" in scripts[0].text and not reading.good, fields["other_symptoms"]
    is_unclear = (others and prints) if is_named else (others or prints or shows_something)
    shown = failures.shown_failure(report.complaints(reading.good))
    # Such a line is of a log that the reporter had turned on.
    is_logged = shown and not fields["logs"] and any(mark in shown[1].text for mark in ("] [__", "[DEBUG]", "[INFO]"))
    if is_unclear or is_logged or symptoms.is_about_silence(report.title):
        yield reason("symptom_unclear", symptom=fields["symptom"])


def _may_want_the_error(report: Report, reading: Reading, fields: dict[str, Any]) -> bool:
    """Nobody wants a crash. Of an error that is quoted, only the words just above it tell."""
    if (named := fields.get("fails_with")) and named.kind != "exception":
        return False
    shown, sentences = failures.shown_failure(report.complaints(reading.good)), report.text.sentences
    said = [above(sentences, shown[1].number)] if shown else [*sentences, *report.text.comments]
    return symptoms.says_error_is_missing(report.title) or any(symptoms.calls_error_right(one.text) for one in said)


def _may_mean_a_branch(report: Report) -> bool:
    """It speaks of one, and lists no version as installed."""
    is_installed = any(one.listed for one in report.versions)
    return not is_installed and any(_BRANCH.search(line.text) for line in report.text.sentences)


def _release(version: str) -> str:
    """Without `+cpu` or `+cu118`, which name the build."""
    return re.sub(r"\+(?:cpu|cu\d|rocm|xpu)[\w.]*$", "", version)


def _signs(report: Report, reading: Reading) -> tuple[dict[str, Any], dict[str, int | None]]:
    """The fields of `Understood` by which a trial is known to show the symptom, and the line of each."""
    sentences, good = report.text.sentences, reading.good
    chosen, complaints = reading.symptom or _unstated(report, good), report.complaints(good)
    found: dict[str, Any] = {"symptom": None, "disagree": symptoms.is_about_disagreement(report.title)}
    found["logs"] = _logs(report, chosen)
    # In a report of a failure, "this should fail" tells how to see the bug.
    is_open = chosen is None or chosen.symptom == "output"
    is_marked = is_open and any(symptoms.marks_missing_error(one.text) for one in report.text.comments)
    is_typed = reading.symptom and reading.symptom.line == _NO_LINE
    if (is_marked or symptoms.is_about_silence(report.title)) and not (is_typed or failures.shown_failure(complaints)):
        said_at = chosen.line if chosen else report.text.title
        chosen, found["silent"] = ChosenSymptom("output", said_at or _NO_LINE, []), True
    if chosen is None:
        return found, {}
    symptom, line, others, _ = chosen
    found |= {"symptom": symptom, "other_symptoms": others}
    lines: dict[str, int | None] = {"symptom": line.number}
    meant = {symptom, *others}
    found["intermittent"] = symptom == "failure" and failures.is_intermittent(sentences)
    found["leaks"] = symptom == "memory" and any(_LEAK.search(line.text) for line in sentences)
    failure = failures.stated_failure(sentences, complaints)
    # A class that a sentence only names may be one that the reporter wishes for, so --symptom overrules it.
    is_only_named = failure and failure[1] in sentences and failure[0].type and not failure[0].message
    if is_only_named and reading.symptom and line == _NO_LINE:
        failure = None
    if symptom == "memory" and not (failure and "failure" in meant):
        seen = filter(None, [failure, failures.shown_failure(complaints)])
        failure = next((one for one in seen if one[0].kind == "out_of_memory"), None)
    if failure and ("failure" in meant or symptom == "memory"):
        found["fails_with"], lines["fails_with"] = failure[0], failure[1].number
    if "warning" in meant and (warning := failures.stated_warning(sentences, complaints)):
        found["warns_with"], lines["warns_with"] = warning[0], warning[1].number
    is_shown = "output" in meant and symptom not in ("time", "memory")
    return found | (report.outputs(good) if is_shown else {}), lines


def _unstated(report: Report, good: ChosenVersion | None) -> ChosenSymptom | None:
    """Without a good version, output that is pasted says by itself what goes wrong."""
    return ChosenSymptom("output", _NO_LINE, ["failure"], True) if not good and report.outputs(None)["shown"] else None


def _logs(report: Report, chosen: ChosenSymptom | None) -> str | None:
    """Where one whole graph is asked for, a break is an exception.

    Words below the title count only where nothing else is complained of, and the script checks nothing by itself.
    """
    script, text = report.script.text, report.text
    is_open = (chosen is None or chosen.is_vague) and compiles(script) and not re.search("assert|graph_break", script)
    has_values = "print(" in script and any(report.outputs(None).values())
    is_open = is_open and not has_values and not symptoms.names_symptom(report.title)
    log = symptoms.complained_log(report.title, report.source.text, [*text.sentences, *text.comments] * is_open)
    return None if log == "graph_breaks" and "fullgraph=True" in script else log


def _assumed_good(text: ReportText, script: Script, bad: ChosenVersion, fields: dict[str, Any]) -> ChosenVersion | None:
    """A time, a size or an output means nothing alone, so "it got slower in 2.1" is tried against 2.0."""
    words = _LAST_RELEASE if fields.get("shown") or re.search(r"\bassert", script.text) else _REGRESSION
    changed = next((line for line in text.sentences if words.search(line.text)), None)
    if changed is None or fields["symptom"] in ("failure", "warning"):
        return None
    return ChosenVersion(f"<{series(bad.version)}", changed, assumed=True)
