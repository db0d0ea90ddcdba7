"""Refuse a claim that cannot be what was meant, whether a matrix or the flags state it.

That includes a factor that the program never reads, where its name or value shows that something else was meant.
`{torch: 2.4.1}` on a side installs nothing: both sides would run alike, and be called the same.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches

from pydantic import JsonValue

from repro.errors import BadInput, nearest
from repro.matrix.document import Location
from repro.matrix.load import MAX_PROBLEMS
from repro.model.environment import HOST, TORCH_NAMES
from repro.model.matrix import COMPILE, DEVICE, ENVIRONMENT, FAILED, MODE, VARIABLE, Cell, Claim, Measure, is_factor
from repro.model.metrics import kind_of
from repro.model.placeholders import placeholders
from repro.model.plan import cell_id
from repro.model.symptoms import ANY, MEMORY, OUTPUT, SYMPTOMS, TIME, WARNINGS
from repro.planning.program import Subject

ONLY_FOR = {"fails_with": FAILED, "warns_with": WARNINGS, "rtol": OUTPUT, "atol": OUTPUT}
"""The keys of a claim that go with one metric alone."""
_STACK = (*TORCH_NAMES, "python", "cuda")
_SHORT_FOR_ENVIRONMENT = ("env", "envs", "venv", "environ", "conda_env")
_TERMS = ("metric", "margin", "better", "across", "expect", "fails_with", "candidate", "baseline", "timeout", "rounds")
_SYMPTOM_WORDS = {
    word: metric
    for metric, words in {
        FAILED: "failed failure failures fail fails crash",
        TIME: "time timing",
        MEMORY: "memory mem",
        OUTPUT: "output outputs stdout",
        WARNINGS: "warnings warning warn",
        ANY: "any all",
    }.items()
    for word in words.split()
}
_BACKENDS = ("off", "eager", "aot_eager", "aot_eager_decomp_partition", "inductor", "cudagraphs")
_VERSION = re.compile(r"[=v]*(\d+(\.\d+)+(\.?[a-z]+\d*)*(\+[\w.]+)?|latest|nightly)")


def each_symptom(measure: Measure, lead: str | None = None) -> dict[str, Measure]:
    """What `any` stands for. The margin is for time and memory, or for the symptom `lead`, which comes first."""
    measures = {}
    for symptom in sorted(SYMPTOMS, key=lambda symptom: symptom != lead):
        metric = SYMPTOMS[symptom]
        terms: dict[str, object] = {key: None for key, only in ONLY_FOR.items() if only != metric}
        if not (symptom == lead if lead else metric in (TIME, MEMORY)):
            terms["margin"] = Measure.model_fields["margin"].default
        measures[symptom] = measure.model_copy(update=terms | {"metric": metric})
    return measures


def check_claims(subject: Subject, claims: Mapping[str, Claim], environments: Collection[str]) -> None:
    for key, claim in claims.items():
        shared: Cell = {ENVIRONMENT: HOST, **subject.setup.params, **claim.params}
        measures = each_symptom(claim).values() if claim.metric == ANY else [claim]
        problems = [*_of_cells(claim, shared), *(one for measure in measures for one in _of_measure(measure))]
        _check_settings(subject, key, claim, environments)
        for location, problem in problems:
            raise subject.refuse(("claims", key, *location), problem)
        _check_placeholders(subject, key, claim, shared)
        metrics = (measure.metric for measure in measures if measure.metric)
        if subject.setup.parallel > 1 and (timed := next((m for m in metrics if m == FAILED or kind_of(m).timing), "")):
            problem = f"trials that run at once would disturb the claim '{key}', which is on '{timed}'."
            raise subject.refuse(["parallel"], f"{problem} Leave this out, or give that claim its own scenario.")
    if slips := [subject.refuse(*slip).reason for slip in _slips(subject, claims, environments)]:
        raise BadInput("\n".join(list(dict.fromkeys(slips))[:MAX_PROBLEMS]))


def _of_measure(measure: Measure) -> Iterator[tuple[Location, str]]:
    for key, metric in ONLY_FOR.items():
        if getattr(measure, key) is not None and measure.metric != metric:
            yield [key], f"this goes with 'metric: {metric}' only."
    if measure.largest:
        if measure.metric or ("better" in measure.model_fields_set and measure.better != "higher"):
            yield ["largest"], "this sets the metric, and higher is better: leave those out."
    elif measure.metric is None:
        yield ["metric"], "this key is required."
    elif measure.metric == FAILED:
        if measure.better == "higher":
            yield ["better"], "fewer failures are better: swap the two sides instead."
        if measure.margin.amount >= 1:
            yield ["margin"], "a margin on 'failed' is a rate below 1, such as 0.1."
    elif measure.margin.relative and measure.margin.amount >= 1 and measure.better == "higher":
        yield ["margin"], "where higher is better, a relative margin must be below 100%."


def _check_settings(subject: Subject, key: str, claim: Claim, environments: Collection[str]) -> None:
    """The keys of a cell that are no factors, and so take only a text."""
    places: dict[tuple[str, ...], Mapping[str, JsonValue]] = {("params",): subject.setup.params}
    places |= {("claims", key, part): getattr(claim, part) for part in ("params", "baseline", "candidate")}
    stated = [((*place, name), value) for place, cell in places.items() for name, value in cell.items()]
    stated += [(("claims", key, "across", name), value) for name, values in claim.across.items() for value in values]
    for location, value in stated:
        if (name := location[-1]) == ENVIRONMENT and not isinstance(value, str):
            hint = "State pins under 'environments', and name them here."
            if isinstance(value, list):
                hint = "For a verdict in each of several, write `across: {environment: [...]}` in the claim."
            raise subject.refuse(location, f"must be the name of one environment. {hint}")
        if name == ENVIRONMENT and value not in environments:
            raise subject.refuse(location, f"no environment is named '{value}'. {nearest(str(value), environments)}")
        if not is_factor(name) and (not isinstance(value, str) or "\0" in value):
            raise subject.refuse(location, "must be one text. To leave a variable unset, leave it out.")
        if name.startswith(MODE) and not is_factor(name) and (problem := _mode_problem(name, str(value))):
            raise subject.refuse(location, problem)


def _mode_problem(key: str, value: str) -> str | None:
    """A program may register a backend of its own, so only what looks like a slip is refused."""
    own = f"For a value that the program reads, use the factor (param.{key.removeprefix(MODE)} in a SPEC)."
    if key == DEVICE:
        return None if value in ("cpu", "cuda") else f"the device is cpu or cuda, not '{value}'. {own}"
    if key != COMPILE:
        return f"the modes are {COMPILE} and {DEVICE}."
    close = get_close_matches(value.lower(), _BACKENDS, n=1, cutoff=0.85)
    is_switch = value.lower() in ("on", "true", "false", "yes", "no", "none", "default")
    if value not in _BACKENDS and (close or is_switch or not value.isidentifier()):
        hint = f"Did you mean {close[0]}?" if close else own
        return f"compile is off, or a backend such as inductor or aot_eager, not '{value}'. {hint}"
    return None


def _of_cells(claim: Claim, shared: Cell) -> Iterator[tuple[Location, str]]:
    if cell_id(shared | claim.baseline) == cell_id(shared | claim.candidate):
        yield ["candidate"], "this is the same cell as the baseline; change a factor."
    for factor, values in claim.across.items():
        if factor in claim.baseline or factor in claim.candidate:
            yield ["across", factor], "a factor cannot be both in 'across' and on a side."
        if len({cell_id({factor: value}) for value in values}) < len(values):
            yield ["across", factor], "a value is listed twice."
    if claim.largest and claim.largest.factor in {ENVIRONMENT, *claim.baseline, *claim.candidate, *claim.across}:
        yield ["largest", "factor"], "the search sets this factor, so the claim cannot."
    unmatched = claim.baseline.keys() - claim.candidate.keys()
    for factor in filter(is_factor, sorted(claim.candidate.keys() - claim.baseline.keys() - shared.keys())):
        if close := get_close_matches(factor, sorted(unmatched), n=1, cutoff=0.75):
            problem = f"the baseline has no factor '{factor}'. Did you mean '{close[0]}'? If not, give it a value too."
            yield ["candidate", factor], problem
    for index, expectation in enumerate(claim.expect if isinstance(claim.expect, list) else []):
        for factor, value in expectation.when.items():
            if value not in claim.across.get(factor, []):
                yield ["expect", index, "when", factor], f"'across' has no {factor} of {value}."


def _check_placeholders(subject: Subject, key: str, claim: Claim, shared: Cell) -> None:
    program, searched = subject.program, [claim.largest.factor] if claim.largest else []
    everywhere = {*shared, *claim.across, *searched, *(claim.baseline.keys() & claim.candidate.keys())}
    if clash := sorted(program.data.keys() & {*everywhere, *claim.baseline, *claim.candidate}):
        raise subject.refuse(["data", clash[0]], "a factor has this name too.")
    known = {*everywhere, *program.data, "seed", "artifacts"}
    if unknown := sorted(placeholders(program.command or []) - known):
        problem = f"claim '{key}' gives no value for {{{unknown[0]}}}. {nearest(unknown[0], known)}"
        raise subject.refuse(["command"], problem)


def _slips(
    subject: Subject, claims: Mapping[str, Claim], environments: Collection[str]
) -> Iterator[tuple[Location, str]]:
    for location, values in _factors(subject.setup.params, claims):
        factor = str(location[-1])
        meant = is_factor(factor) and _meant(subject, environments, factor, values)
        if meant and not subject.may_read(factor):
            yield location, f"the program never reads a factor '{factor}', so this changes nothing. {meant}"
    for key, claim in claims.items():
        if (slip := _symptom_slip(claim)) and not subject.may_print(claim.metric or ""):
            yield ("claims", key, slip[0]), slip[1]


def _symptom_slip(claim: Claim) -> tuple[str, str] | None:
    """The key and its problem, unless the program prints a metric of this name."""
    metric = claim.metric or ""
    if metric in (TIME, MEMORY, ANY) and claim.better == "higher":
        return "better", "less time or memory is always better, and a rate is read as a time. Leave this out."
    if (meant := _SYMPTOM_WORDS.get(metric.lower())) and meant != metric:
        return "metric", f"the program prints no metric '{metric}'. Did you mean '{meant}'?"
    return None


def _factors(params: Cell, claims: Mapping[str, Claim]) -> Iterator[tuple[Location, list[JsonValue]]]:
    """Each place that sets a factor, with its values. The two sides of a claim count as one place."""
    for factor, value in params.items():
        yield ("params", factor), [value]
    for key, claim in claims.items():
        for (part, factor), values in _of_claim(claim).items():
            yield ("claims", key, part, factor), values


def _of_claim(claim: Claim) -> dict[tuple[str, str], list[JsonValue]]:
    found = {("params", factor): [value] for factor, value in claim.params.items()}
    found |= {("across", factor): values for factor, values in claim.across.items()}
    for factor in claim.baseline | claim.candidate:
        values = [side[factor] for side in (claim.baseline, claim.candidate) if factor in side]
        found["baseline" if factor in claim.baseline else "candidate", factor] = values
    return found


def _meant(source: Subject, environments: Collection[str], factor: str, values: list[JsonValue]) -> str | None:
    words, key = [str(value) for value in values], factor.lower()
    package = re.sub(r"[-_]version$", "", key)
    is_version = all(_VERSION.fullmatch(word) for word in words)
    if is_version and (package in _STACK or words[0].count(".") > 1 or source.imports(package)):
        return _pin(package, words[0])
    if key in ("pip", "packages", "interpreter", "sources"):
        return f"State '{key}' for each version under 'environments:', and write `{{environment: NAME}}` here."
    is_near = key in _SHORT_FOR_ENVIRONMENT or get_close_matches(key, [ENVIRONMENT], cutoff=0.8)
    if is_near and (source.is_whole or set(words) <= {HOST, *environments}):
        return f"Did you mean `{{environment: {words[0]}}}`, with '{words[0]}' stated under 'environments:'?"
    if MODE + factor in (COMPILE, DEVICE) and source.is_whole and not source.reads_factors:
        return f"For the mode, write {MODE}{factor}."
    if factor.startswith(("param.", "params.")):
        return f"In a matrix a factor has no prefix: write '{factor.partition('.')[2]}'."
    if len(values) == 1 and factor in _TERMS and source.is_whole:
        return f"'{factor}' is a key of the {'claim' if factor in Claim.model_fields else 'scenario'}: move it there."
    if re.fullmatch(r"[A-Z][A-Z0-9]*(_[A-Z0-9]+)+", factor) and source.is_whole and not source.reads_factors:
        return f"To set a variable, write {VARIABLE}{factor}."
    return None


def _pin(package: str, version: str) -> str:
    package, version = "torch" if package in TORCH_NAMES else package, version.lstrip("=v")
    pin = f"{package}: {version}" if package in _STACK else f"pip: [{package}=={version}]"
    return f"To install it, state `NAME: {{{pin}}}` under 'environments:', and write `{{environment: NAME}}` here."
