"""Expand one stated claim into its `across` combinations, each with two whole cells."""

import itertools
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from repro.errors import nearest
from repro.matrix.load import MatrixFile
from repro.matrix.symptoms import ONLY_FOR, each_symptom
from repro.model.environment import HOST
from repro.model.matrix import ENVIRONMENT, FAILED, Cell, Claim, ClaimTerms, Requires, Verdict
from repro.model.metrics import kind_of
from repro.model.placeholders import placeholders
from repro.model.plan import PlannedClaim, Program, cell_id, environment_of
from repro.model.units import Margin

Here = tuple[str, str, str, str]


def expand_claim(file: MatrixFile, scenario_name: str, name: str, program: Program) -> Iterator[PlannedClaim]:
    for part, claim in each_symptom(name, file.matrix.scenarios[scenario_name].claims[name]).items():
        yield from _expand(file, ("scenarios", scenario_name, "claims", name), part, claim, program)


def _expand(file: MatrixFile, here: Here, name: str, claim: Claim, program: Program) -> Iterator[PlannedClaim]:
    scenario = file.matrix.scenarios[here[1]]
    shared: Cell = {ENVIRONMENT: HOST, **scenario.params, **claim.params}
    _check_environments(file, here, claim, scenario.params)
    _check_factors(file, here, claim, shared)
    _check_placeholders(file, here, claim, shared, program)
    terms: dict[str, Any] = {key: getattr(claim, key) for key in ClaimTerms.model_fields}
    terms |= _measure(file, here, claim)
    if scenario.parallel > 1 and (terms["metric"] == FAILED or kind_of(terms["metric"]).timing):
        problem = f"trials that run at once would disturb the claim '{here[3]}', which is on '{terms['metric']}'."
        raise file.refusal((*here[:2], "parallel"), f"{problem} Leave this out, or give that claim its own scenario.")
    terms["requires"] = Requires(**_stated(scenario.requires) | _stated(claim.requires))
    for values in itertools.product(*claim.across.values()):
        across = dict(zip(claim.across, values, strict=True))
        baseline, candidate = shared | across | claim.baseline, shared | across | claim.candidate
        specs = [file.matrix.environments.get(environment_of(cell)) for cell in (baseline, candidate)]
        labels = dict.fromkeys(filter(None, [claim.stand_in, *(spec.stand_in for spec in specs if spec)]))
        terms["stand_in"] = " ".join(labels) or None
        yield PlannedClaim(
            **terms,
            name=name,
            better_stated="better" in claim.model_fields_set,
            across=across,
            baseline=baseline,
            candidate=candidate,
            expect=_expected(claim, across),
        )


def _stated(requires: Requires) -> dict[str, Any]:
    return requires.model_dump(exclude_none=True)


def _measure(file: MatrixFile, here: Here, claim: Claim) -> dict[str, Any]:
    for key, metric in ONLY_FOR.items():
        if getattr(claim, key) is not None and claim.metric != metric:
            raise file.refusal((*here, key), f"this goes with 'metric: {metric}' only.")
    if claim.largest:
        if claim.metric or ("better" in claim.model_fields_set and claim.better != "higher"):
            raise file.refusal((*here, "largest"), "this sets the metric, and higher is better: leave those out.")
        return {"metric": f"largest_{claim.largest.factor}", "better": "higher", "margin": claim.margin}
    if claim.metric is None:
        raise file.refusal((*here, "metric"), "this key is required.")
    margin = claim.margin
    if claim.metric == FAILED:
        if claim.better == "higher":
            raise file.refusal((*here, "better"), "fewer failures are better: swap the two sides instead.")
        if margin.amount >= 1:
            raise file.refusal((*here, "margin"), "a margin on 'failed' is a rate below 1, such as 0.1.")
        margin = Margin(amount=margin.amount, relative=False)
    elif margin.relative and margin.amount >= 1 and claim.better == "higher":
        raise file.refusal((*here, "margin"), "where higher is better, a relative margin must be below 100%.")
    return {"metric": claim.metric, "margin": margin}


def _check_environments(file: MatrixFile, here: Here, claim: Claim, params: Cell) -> None:
    named: list[tuple[tuple[str, ...], object]] = [((*here[:2], "params", ENVIRONMENT), params.get(ENVIRONMENT, HOST))]
    named += [
        ((*here, side, ENVIRONMENT), getattr(claim, side).get(ENVIRONMENT, HOST))
        for side in ("params", "baseline", "candidate")
    ]
    named += [((*here, "across", ENVIRONMENT), value) for value in claim.across.get(ENVIRONMENT, [])]
    for location, value in named:
        if not isinstance(value, str):
            hint = "State pins under 'environments', and name them here."
            if isinstance(value, list):
                hint = "For a verdict in each of several, write `across: {environment: [...]}` in the claim."
            raise file.refusal(location, f"must be the name of one environment. {hint}")
        if value != HOST and value not in file.matrix.environments:
            known = [*file.matrix.environments, HOST]
            raise file.refusal(location, f"no environment is named '{value}'. {nearest(value, known)}")


def _check_factors(file: MatrixFile, here: Here, claim: Claim, shared: Cell) -> None:
    if cell_id(shared | claim.baseline) == cell_id(shared | claim.candidate):
        raise file.refusal((*here, "candidate"), "this is the same cell as the baseline; change a factor.")
    for factor, values in claim.across.items():
        if factor in claim.baseline or factor in claim.candidate:
            raise file.refusal((*here, "across", factor), "a factor cannot be both in 'across' and on a side.")
        if len({cell_id({factor: value}) for value in values}) < len(values):
            raise file.refusal((*here, "across", factor), "a value is listed twice.")
    if claim.largest and claim.largest.factor in {ENVIRONMENT, *claim.baseline, *claim.candidate, *claim.across}:
        raise file.refusal((*here, "largest", "factor"), "the search sets this factor, so the claim cannot.")
    unmatched = claim.baseline.keys() - claim.candidate.keys()
    for factor in sorted(claim.candidate.keys() - claim.baseline.keys() - shared.keys()):
        if close := get_close_matches(factor, sorted(unmatched), n=1, cutoff=0.75):
            problem = f"the baseline has no factor '{factor}'. Did you mean '{close[0]}'? If not, give it a value too."
            raise file.refusal((*here, "candidate", factor), problem)
    for index, expectation in enumerate(claim.expect if isinstance(claim.expect, list) else []):
        for factor, value in expectation.when.items():
            if value not in claim.across.get(factor, []):
                raise file.refusal((*here, "expect", index, "when", factor), f"'across' has no {factor} of {value}.")


def _check_placeholders(file: MatrixFile, here: Here, claim: Claim, shared: Cell, program: Program) -> None:
    searched = [claim.largest.factor] if claim.largest else []
    everywhere = {*shared, *claim.across, *searched, *(claim.baseline.keys() & claim.candidate.keys())}
    if clash := sorted(program.data.keys() & {*everywhere, *claim.baseline, *claim.candidate}):
        raise file.refusal((*here[:2], "data", clash[0]), "a factor has this name too.")
    known = {*everywhere, *program.data, "seed", "artifacts"}
    if unknown := sorted(placeholders(program.command or []) - known):
        problem = f"claim '{here[3]}' gives no value for {{{unknown[0]}}}. {nearest(unknown[0], known)}"
        raise file.refusal((*here[:2], "command"), problem)


def _expected(claim: Claim, across: Cell) -> Verdict | None:
    if not isinstance(claim.expect, list):
        return claim.expect
    matching = (e for e in claim.expect if all(across[factor] == value for factor, value in e.when.items()))
    return next((expectation.verdict for expectation in matching), None)
