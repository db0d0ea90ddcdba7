"""The sides and claims of a matrix: each `across` combination, and those that the command line chooses."""

import atexit
import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, chdir
from dataclasses import replace
from pathlib import Path

from repro.errors import BadInput, nearest
from repro.matrix.load import MatrixFile
from repro.model.environment import HOST, HOST_SPEC, EnvironmentSpec
from repro.model.matrix import ENVIRONMENT, Cell, Claim, Grid, Measure, Scenario, Verdict
from repro.model.plan import Planned, Program, cell_id
from repro.model.symptoms import ANY
from repro.planning.claims import check_claims, each_symptom
from repro.planning.commands import in_environment
from repro.planning.planner import Claimed, Inquiry, Side, make_plan, stand_in_of
from repro.planning.program import Subject, read_subject
from repro.planning.question import IGNORED, Question
from repro.progress import SILENT
from repro.scratch import scratch_folder

MAX_CELLS = 100_000
Environments = Mapping[str, EnvironmentSpec]
_scratch = ExitStack()
"""Holds the files of a grid's project, which are needed for as long as its plan is."""
atexit.register(_scratch.close)


def plan_matrix(
    file: MatrixFile,
    scenarios: Sequence[str] = (),
    *,
    run: str | None = None,
    command: str = "",
    seed: int | None = None,
    only: Mapping[str, str] | None = None,
    swap: Mapping[str, str] | None = None,
    offline: bool = False,
) -> Planned:
    """Plan the named scenarios (`SCENARIO` or `SCENARIO/CLAIM`), or all.

    `only` keeps the claims that give a factor this value. `swap` runs one environment's claims in another, as
    stand-ins.
    """
    known = {HOST: HOST_SPEC} | file.matrix.environments
    for name in (*(swap or {}), *(swap or {}).values()):
        if name not in known:
            raise BadInput(f"--swap: no environment is named '{name}'. {nearest(name, known)}")
    inquiries = []
    for name, wanted in _selection(file, scenarios).items():
        if grid := file.matrix.scenarios[name].grid:
            inquiry = _grid(file, name, grid, offline)
            claims = [one for one in inquiry.claims if _matches(one, only or {})]
            if any(one.candidate.name in (swap or {}) for one in claims):
                raise BadInput(f"--swap does not apply to '{name}', which is a grid.")
            inquiries += [replace(inquiry, claims=claims)] if claims else []
            continue
        scenario, subject = file.matrix.scenarios[name], _subject(file, name)
        stated = {key: list(_expanded(key, scenario, known)) for key in scenario.claims}
        claims = [one for key in stated if key in wanted for one in stated[key] if _matches(one, only or {})]
        if swap:
            claims = [_swapped(claim, swap, known, scenario) for claim in claims]
            if len({(claim.name, cell_id(claim.across)) for claim in claims}) < len(claims):
                raise BadInput(f"--swap makes two claims of '{name}' the same.", "Choose one with --only.")
        inquiries += [Inquiry(subject, claims, family=list(itertools.chain(*stated.values())))] if claims else []
    if not inquiries:
        raise BadInput(f"{file.path}: no claim matches --only." if only else f"{file.path}: there is no scenario.")
    used = {side.name for inquiry in inquiries for claim in inquiry.claims for side in claim.sides}
    named = [Side(name, spec) for name, spec in known.items() if name in used]
    inquiries[0] = replace(inquiries[0], others=[*named, *inquiries[0].others])
    files = IGNORED if any(inquiry.attach for inquiry in inquiries) else {}
    seed = file.matrix.seed if seed is None else seed
    return make_plan(inquiries, command, seed=seed, run=run, matrix_text=file.text, files=files)


def _selection(file: MatrixFile, names: Sequence[str]) -> dict[str, set[str]]:
    stated = file.matrix.scenarios
    selection: dict[str, set[str]] = {}
    for typed in names or stated:
        name, _, claim = typed.partition("/")
        if name not in stated:
            raise BadInput(f"{file.path} has no scenario '{name}'. {nearest(name, stated)}")
        if claim and claim not in stated[name].claims:
            raise BadInput(f"Scenario '{name}' has no claim '{claim}'. {nearest(claim, stated[name].claims)}")
        selection.setdefault(name, set()).update([claim] if claim else stated[name].claims)
    cells = 0
    for name in selection:
        for key, stated_claim in stated[name].claims.items():
            cells += 2 * math.prod(map(len, stated_claim.across.values()))
            if cells > MAX_CELLS:
                raise file.refusal(("scenarios", name, "claims", key), f"past the limit of {MAX_CELLS:,} cells.")
    return selection


def _subject(file: MatrixFile, name: str) -> Subject:
    scenario = file.matrix.scenarios[name]
    subject = read_subject(name, scenario, file.folder, lambda at, why: file.refusal(("scenarios", name, *at), why))
    check_claims(subject, scenario.claims, [*file.matrix.environments, HOST])
    return subject


def _grid(file: MatrixFile, name: str, grid: Grid, offline: bool) -> Inquiry:
    """It is planned as `repro grid` would be, typed in the matrix's folder."""
    from repro.planning.grids import Asked, grid_inquiry

    scenario, folder = file.matrix.scenarios[name], file.folder
    words = _subject(file, name).program.command
    keys = scenario.model_fields_set - {"script", "command", "grid"}
    params = {key: value for key, value in scenario.params.items() if key != ENVIRONMENT}
    shared = ",".join(str(one) for one in (scenario.params.get(ENVIRONMENT), grid.shared) if one)
    question = Question(
        Path(scenario.script or f"{name}.command"),
        {key: getattr(scenario, key) for key in keys} | {"metric": grid.metric, "params": params},
        program=in_environment(words) if words else (),
        matrix=file.path.absolute(),
        offline=offline,
    )
    asked = Asked([f"{axis}={','.join(values)}" for axis, values in grid.across.items()], grid.bounds, shared)
    try:
        with chdir(folder):
            found = grid_inquiry(question, asked, SILENT, _scratch.enter_context(scratch_folder()), None, f"{name}-")
            found = question.among_project(found)
    except BadInput as error:
        raise BadInput(file.refusal(("scenarios", name, "grid"), error.reason).reason, error.remedy) from error

    def attach(program: Program, root: Path) -> tuple[Program, Path]:
        with chdir(folder):
            return found.attach(program, root) if found.attach else (program, root)

    return replace(found, subject=replace(found.subject, name=name), attach=found.attach and attach)


def _expanded(key: str, scenario: Scenario, known: Environments) -> Iterator[Claimed]:
    claim = scenario.claims[key]
    measures: dict[str, Measure] = {key: claim}
    if claim.metric == ANY:
        measures = {f"{key}.{symptom}": measure for symptom, measure in each_symptom(claim).items()}
    for name, measure in measures.items():
        for values in itertools.product(*claim.across.values()):
            across = dict(zip(claim.across, values, strict=True))
            shared = scenario.params | claim.params | across
            baseline, candidate = (Side.of(shared | cell, known) for cell in (claim.baseline, claim.candidate))
            yield Claimed(name, measure, baseline, candidate, across, _expected(claim, across))


def _expected(claim: Claim, across: Cell) -> Verdict | None:
    if not isinstance(claim.expect, list):
        return claim.expect
    matching = (e for e in claim.expect if all(across[factor] == value for factor, value in e.when.items()))
    return next((expectation.verdict for expectation in matching), None)


def _matches(claim: Claimed, only: Mapping[str, str]) -> bool:
    cells = [claim.across, *(side.cell for side in claim.sides)] if only else []
    return all(
        any(typed in (cell[key], json.dumps(cell[key])) for cell in cells if key in cell) for key, typed in only.items()
    )


def _swapped(claim: Claimed, swap: Mapping[str, str], known: Environments, scenario: Scenario) -> Claimed:
    replaced = [name for name in dict.fromkeys(side.name for side in claim.sides) if name in swap]
    if not replaced:
        return claim

    def moved(cell: Cell) -> Cell:
        return cell | {ENVIRONMENT: swap[str(cell[ENVIRONMENT])]} if cell.get(ENVIRONMENT) in swap else cell

    baseline, candidate = (Side.of(moved(side.cell), known) for side in claim.sides)
    if cell_id(baseline.cell) == cell_id(candidate.cell):
        raise BadInput(f"--swap makes the two sides of '{claim.name}' the same cell.")
    labels = [stand_in_of(claim), *(f"Run in {swap[name]} in place of {name}." for name in replaced)]
    requires = claim.measure.requires
    if requires.gpus is None and scenario.requires.gpus is None and any(known[name].cuda for name in replaced):
        requires = requires.model_copy(update={"gpus": 1})
    measure = claim.measure.model_copy(update={"requires": requires, "stand_in": " ".join(filter(None, labels))})
    return replace(claim, measure=measure, baseline=baseline, candidate=candidate, across=moved(claim.across))
