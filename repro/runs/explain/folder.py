"""Explain one claim of a run's folder, and write the files."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from repro.analysis.investigations import investigation_of
from repro.analysis.places.screen import ORDER, symptoms_of
from repro.errors import BadInput, Unavailable
from repro.execution.data import fingerprinted, with_models
from repro.execution.recording import Sides, with_sides
from repro.files import write_whole
from repro.model.explanation import Explanation
from repro.model.matrix import ENVIRONMENT, MODES, Cell, modes_of
from repro.model.plan import SCRIPT, PlannedClaim, PlannedScenario
from repro.model.reasons import reason
from repro.model.results import Culprit, Results
from repro.model.run import Run
from repro.model.suite import TEST
from repro.privacy.storing import RunSecrets
from repro.progress import Progress
from repro.report.explanation import explanation_document, marked_lines, render_comment, render_explanation
from repro.runs.execute import Options
from repro.runs.explain.compiler import for_many_compiles, may_be_the_compilers
from repro.runs.explain.search import search
from repro.runs.folder import RunFolder
from repro.scratch import scratch_folder

SUBFOLDER, DOCUMENT, MINIMAL, PAGE, COMMENT = "explain", "explain.json", "minimal.py", "index.html", "comment.md"


@dataclass(frozen=True)
class Subject:
    scenario: PlannedScenario
    claim: PlannedClaim
    symptoms: Sequence[str]
    names: Mapping[str, str] = field(default_factory=dict)
    """What the user would call the environments that a search mixed."""


def subject_of_question(run: Run) -> Subject:
    """With the metric `any` there is a claim for each symptom, and each has only its own terms."""
    (scenario,) = run.plan.scenarios
    names = ("fails_with", "warns_with", "rtol", "atol")
    terms = {name: value for claim in scenario.claims for name in names if (value := getattr(claim, name)) is not None}
    asked = {symptom for claim in scenario.claims for symptom in symptoms_of(claim.metric)}
    return Subject(scenario, scenario.claims[0].model_copy(update=terms), [one for one in ORDER if one in asked])


def subject_of_results(run: Run, results: Results, metric: str | None) -> Subject | None:
    """The first claim that is reproduced. For a bisection, the two versions or environments between which it broke."""
    culprits = results.upgrade.culprits if results.upgrade else []
    claims = [*(culprit.step for culprit in culprits), *results.all_claims]
    result = next((one for one in claims if one.verdict == "reproduced" and metric in (None, one.metric)), None)
    if result is None:
        return None
    scenario = next(one for one in run.plan.scenarios if (one.name, one.part) == (result.scenario, result.part))
    named = (one for one in scenario.all_claims if (one.name, one.across) == (result.claim, result.across))
    claim = next(named, scenario.all_claims[0])  # A test of pytest has no planned claim of its own.
    sides = {"baseline": result.baseline_cell, "candidate": result.candidate_cell}
    test = (
        {"test": result.across[TEST], "metric": result.metric}
        if scenario.program.pytest and TEST in result.across
        else {}
    )
    versions, search = investigation_of(scenario).versions(), results.bisection
    broke = [one for one in search.transitions if one.change == "broke"] if search else []
    if versions and search and broke and search.metric == result.metric:
        names = {version.label: version.environment for version in versions}
        for side, label in (("baseline", broke[0].before), ("candidate", broke[0].to)):
            sides[side] = sides[side] | {ENVIRONMENT: names[label]}
    called = next((_called(culprit) for culprit in culprits if culprit.step is result), {})
    return Subject(scenario, claim.model_copy(update=sides | test), symptoms_of(claim.metric), called)


def _called(culprit: Culprit) -> dict[str, str]:
    sides = (
        (culprit.step.baseline_cell, culprit.last_good),
        (culprit.step.candidate_cell, culprit.first_bad or culprit.bad),
    )
    return {
        str(cell[ENVIRONMENT]): f"{culprit.package} {release}" if release else f"no {culprit.package}"
        for cell, release in sides
    }


def explain_subject(folder: RunFolder, run: Run, subject: Subject, options: Options, progress: Progress) -> Explanation:
    """The caller holds the folder."""
    folder.check_scripts(run.plan)
    program, claim = subject.scenario.program, subject.claim
    if any(trial.start == "cold" for trial in run.trials if trial.scenario == subject.scenario.name):
        program = program.model_copy(update={"cold": program.cold or "the run's trials did", "preload": []})
    if script := claim.candidate.get(SCRIPT):
        sides = {
            side: {k: v for k, v in getattr(claim, side).items() if k != SCRIPT} for side in ("baseline", "candidate")
        }
        program, claim = program.model_copy(update={"script": script}), claim.model_copy(update=sides)
    searches = dict.fromkeys(("bisection", "upgrade", "verification", "fix"))
    scenario = subject.scenario.model_copy(update={"claims": [claim], "program": program, **searches})
    scripts, fields = folder.scripts(scenario.name), dict[str, Any]()
    source = (scripts / program.workdir / program.script).read_text(errors="replace") if program.script else None

    if may_be_the_compilers(claim.candidate, subject.symptoms, source):
        scenario = for_many_compiles(
            scenario, source, [trial for trial in run.trials if trial.scenario == scenario.name]
        )

    def work(sides: Sides) -> None:
        fields.update(search(sides, subject.symptoms, source, progress), trials=sides.trials)

    try:
        scenario = with_models(fingerprinted(scenario), progress, offline=options.offline)
        # An environment that a search mixed is stated only in its lock.
        specs = {name: lock.spec for name, lock in run.locks.items()} | run.plan.environments
        plan = run.plan.model_copy(update={"scenarios": [scenario], "environments": specs})
        alone = Run(plan, locks=dict(run.locks))
        with scratch_folder() as scratch:
            readable = folder.readable_scripts(scenario.name, scratch)
            with_sides(
                alone,
                readable,
                folder,
                work,
                progress,
                backend=options.backend,
                offline=options.offline,
                caches=options.caches,
            )
    except Unavailable as error:
        fields = {
            "no_place": reason("not_run", reason=error.reason, remedy=error.remedy),
            "no_script": reason("no_place"),
        }
    fields |= {side: _label(getattr(claim, side), claim, subject.names) for side in ("baseline", "candidate")}
    return RunSecrets(run.plan, os.environ).record(Explanation(run=run.plan.run, **fields))


def _label(cell: Cell, claim: PlannedClaim, names: Mapping[str, str]) -> str:
    factors = [f"{name}={json.dumps(cell.get(name))}" for name in sorted(claim.changes - {ENVIRONMENT, *MODES})]
    factors += [f"{mode}={value}" for mode, value in modes_of(cell).items()]
    return ", ".join([names.get(name := str(cell[ENVIRONMENT]), name), *factors])


def check_free(out: Path, *, follow: bool = False) -> None:
    """Refuse a folder in which an explanation would replace something that repro did not write."""
    remedy = "Give --out a new or empty folder."
    if out.is_symlink() and not follow:
        raise BadInput(f"{out} is a link.", remedy)
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    try:
        earlier = json.loads((out / DOCUMENT).read_bytes())
        _, _, script = earlier["run"], earlier["places"], earlier["script"]
        written = script and script["source"]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise BadInput(f"{out} is not empty, and holds no explanation.", remedy) from error
    if (out / MINIMAL).exists() and (out / MINIMAL).read_text("utf-8", "replace") != written:
        raise BadInput(f"{out / MINIMAL} is not as repro wrote it, and would be overwritten.", "Move it away.")


def write_explanation(explanation: Explanation, out: Path, scripts: Path | None, files: Mapping[str, str]) -> None:
    """`files` says where each of the candidate's is stored. A trace may name any path, and no other is read."""
    named = dict.fromkeys(one.file for one in (*marked_lines(explanation), *explanation.leads) if one.file in files)
    sources = {name: (scripts / files[name]).read_text(errors="replace") for name in named} if scripts else {}
    (out / MINIMAL).unlink(missing_ok=True)
    if explanation.script:
        write_whole(out / MINIMAL, explanation.script.source)
    document = explanation_document(explanation, MINIMAL if explanation.script else None)
    write_whole(out / DOCUMENT, json.dumps(document, indent=1) + "\n")
    write_whole(out / COMMENT, render_comment(explanation))
    write_whole(out / PAGE, render_explanation(explanation, sources))
