"""The plain sentences that the page, the summary and the terminal share."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from pydantic import JsonValue

from repro.escapes import without_escapes
from repro.model.accuracy import Accuracy
from repro.model.environment import EnvironmentSpec
from repro.model.matrix import Cell, Verdict
from repro.model.results import BisectionResult, ClaimResult, Comparison, Transition
from repro.model.symptoms import OUTPUT
from repro.report import figures

VERDICTS: dict[Verdict, str] = {
    "reproduced": "Reproduced",
    "inconclusive": "Inconclusive",
    "not_reproduced": "Not reproduced",
    "not_run": "Not run",
}
"""In the order in which a reader wants them."""
ENOUGH: dict[Verdict, str] = VERDICTS | {"reproduced": "Enough", "not_reproduced": "Not enough"}
"""What the verdict on a mixed cell says of its changes."""
_CAVEATS = {
    "imports_left_out",
    "lines_unreached",
    "files_unseen",
    "swallowed",
    "slower_as_a_whole",
    "under_smallest_memory",
    "busy_machine",
    "load_moves_ratio",
    "common_step",
    "earlier_value_worse",
    "few_seeds",
    "one_draw",
    "only_candidate",
    "only_candidate_times_out",
    "parts_at",
    "rounding",
    "only_rounding",
    "tf32_rounding",
    "wrong_result",
    "seeds_varied",
    "some_seeds",
}
CODE = r"(?<!\S)`[^`|\\]+`(?=[.,;:)]*(?:\s|$))"
"""A command or a name in backticks, as remedies and advice have them. It is the only markup that is honoured."""


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"


def short(version: str) -> str:
    """A commit's hash, as people quote it."""
    return version[:10] if re.fullmatch(r"[0-9a-f]{40,}", version) else version


def without_colour(text: str) -> str:
    """Nor any other escape code. A carriage return stays, since it ends a line of a progress bar."""
    return "\r".join(map(without_escapes, text.split("\r")))


def one_line(text: str) -> str:
    """Without line ends, and without the control characters that would command a terminal."""
    return " ".join("".join(char if char.isprintable() else " " for char in without_colour(text)).split())


def sentence(text: str) -> str:
    text = text.strip()
    return text if text.endswith((".", "!", "?", "…")) else f"{text}."


def listed(items: Iterable[str], last: str = "and", limit: int = 8) -> str:
    names = list(items)
    if len(names) > limit:
        names[limit - 1 :] = [f"{len(names) - limit + 1:,} more"]
    return f"{', '.join(names[:-1])} {last} {names[-1]}" if len(names) > 1 else "".join(names)


def value(setting: JsonValue) -> str:
    return setting if isinstance(setting, str) else json.dumps(setting, ensure_ascii=False)


def cell(factors: Cell) -> str:
    return ", ".join(f"{name}={value(setting)}" for name, setting in factors.items())


def pins(spec: EnvironmentSpec) -> str:
    stated = {"Python": spec.python, "torch": spec.torch, "CUDA": spec.cuda}
    stated |= {"torch's build from": {"pypi": "PyPI", "conda": "conda", None: None}[spec.torch_from]}
    stated |= {"the image": spec.image or spec.base, "the interpreter": spec.interpreter}
    stated |= {name: source.commit or source.branch for name, source in spec.sources.items()}
    packages = [*spec.packages, *spec.pip, *spec.companions]
    return listed([*(f"{name} {pin}" for name, pin in stated.items() if pin), *packages], limit=12)


def name(claim: ClaimResult) -> str:
    """What tells one result from the others of its scenario."""
    return with_setting(claim.claim, claim.across)


def with_setting(label: str, across: Cell) -> str:
    return f"{label} [{cell(across)}]" if across else label


def combinations(cells: Sequence[Cell]) -> str:
    """Some `across` combinations; briefly, if they are all that their values make."""
    keys = dict.fromkeys(key for factors in cells for key in factors)
    settings = {key: list(dict.fromkeys(value(factors.get(key)) for factors in cells)) for key in keys}
    if math.prod(map(len, settings.values())) == len(cells):
        return ", ".join(f"{key}={listed(texts, 'or', 5)}" for key, texts in settings.items())
    return listed((f"({cell(factors)})" for factors in cells), "or", 4)


def changes(claim: ClaimResult) -> dict[str, tuple[str, str]]:
    """Each factor in which the two sides differ, with its value on the baseline and on the candidate."""
    sides = claim.baseline_cell, claim.candidate_cell
    found = {}
    for factor in sides[0] | sides[1]:
        before, after = (value(side[factor]) if factor in side else "(unset)" for side in sides)
        if before != after or sides[0].get(factor) != sides[1].get(factor):
            found[factor] = before, after
    return found


def tally(claims: Iterable[Comparison]) -> str:
    counts = Counter(claim.verdict for claim in claims)
    return ", ".join(f"{counts[key]:,} {label.lower()}" for key, label in VERDICTS.items() if counts[key])


def verdict(claim: ClaimResult) -> str:
    return label(claim.verdict, claim.stand_in, claim.accuracy)


def label(verdict: Verdict, stand_in: bool, accuracy: Accuracy | None) -> str:
    return (
        VERDICTS[verdict]
        + (", but only rounding" if accuracy == "rounding" else "")
        + (" (stand-in)" if stand_in else "")
    )


def is_difference(comparison: Comparison, metric: str) -> bool:
    """An output is neither higher nor lower. Its figure is how often it differs."""
    return metric == OUTPUT and comparison.unit == "rate"


def values(comparison: Comparison, metric: str) -> str:
    if counts := figures.counts(comparison, metric):
        before = f"{counts[0]} of {comparison.baseline_rounds or comparison.rounds}"
        after = f"{counts[1]} of {comparison.rounds}"
        return f"differs in {after} runs" if is_difference(comparison, metric) else f"{before} → {after} runs"
    if is_difference(comparison, metric) and comparison.candidate is not None:
        return f"differs in {figures.percent(comparison.candidate)} of rounds"
    metric = figures.with_unit(comparison, metric)
    return f"{figures.quantity(comparison.baseline, metric)} → {figures.quantity(comparison.candidate, metric)}"


def compared(comparison: Comparison, metric: str) -> str:
    """The two values and the effect, or as much of that as agrees."""
    agreement, effect = figures.agreement(comparison), figures.effect(comparison, metric)
    if comparison.effect is None or agreement == "interval" or figures.is_rate(figures.with_unit(comparison, metric)):
        return values(comparison, metric)
    if agreement == "neither":
        level = figures.quantity(comparison.baseline, figures.with_unit(comparison, metric))
        return f"{effect} round by round, from {level}"
    return f"{values(comparison, metric)}, {effect}"


def spread(comparison: Comparison, metric: str) -> str | None:
    """The interval, where something varies."""
    if any(remark.code == "one_draw" for remark in comparison.remarks):
        return "one draw"
    is_moot = comparison.verdict == "not_reproduced" and comparison.effect is None
    return (
        None
        if is_moot or not figures.varies(comparison, metric)
        else f"interval {figures.interval(comparison, metric)}"
    )


def figures_of(comparison: Comparison, metric: str) -> str:
    if comparison.candidate is None:
        return f"{figures.quantity(comparison.baseline, figures.with_unit(comparison, metric))} → no value"
    if figures.counts(comparison, metric) and not figures.varies(comparison, metric):
        return compared(comparison, metric)
    terms = spread(comparison, metric), f"margin {figures.margin(comparison, metric)}"
    rounds = figures.count(comparison.rounds, "round")
    return f"{compared(comparison, metric)} ({'; '.join(filter(None, (*terms, rounds)))})"


def measured(claim: ClaimResult) -> str | None:
    """The figures behind a verdict; None if there are none."""
    if claim.baseline is None and claim.candidate is None:
        return None
    return f"{claim.metric} {figures_of(claim, claim.metric)}"


def headline(claim: ClaimResult) -> str:
    """One line: the verdict, whether it is on a stand-in, and the figures or the reason."""
    figures_or_none = None if claim.verdict == "not_run" else measured(claim)
    parts = [part for part in (claim.reading, figures_or_none, claim.reason) if part]
    return one_line(f"{verdict(claim)}: {'; '.join(parts)}" if parts else verdict(claim))


def evidence(claim: ClaimResult) -> list[str]:
    """What a symptom's figures do not say by themselves: which line, which warning, which kind of memory."""
    return claim.notes if claim.verdict == "reproduced" and (claim.unit or claim.measured) else []


def caveats(claim: ClaimResult) -> list[str]:
    """The notes without which the verdict would be misread."""
    wanted = _CAVEATS - {"one_draw"} if claim.because else _CAVEATS  # It limits a verdict, and here there is none.
    return [note for note, remark in zip(claim.notes, claim.remarks, strict=False) if remark.code in wanted]


def cause(claim: ClaimResult) -> str | None:
    """The changes that are enough to bring the effect."""
    changed = changes(claim)

    def moved(factor: str) -> str:
        return f"{factor} ({' → '.join(changed[factor])})" if factor in changed else factor

    sets = [
        listed(map(moved, factors), limit=12) + (" together" if len(factors) > 1 else "") for factors in claim.causes
    ]
    if len(sets) > 1:
        return f"Caused by any one of: {'; '.join(sets)}."
    return f"Caused by {sets[0]}." if sets else None


def why(claim: ClaimResult) -> str | None:
    """The causes and the cleared factors; None if the trials name neither."""
    cleared = f"Cleared: {listed(claim.cleared, limit=12)}." if claim.cleared else None
    return one_line(" ".join(filter(None, (cause(claim), cleared)))) or None


def failure_bound(comparison: Comparison) -> str | None:
    """None where there is no bound, as when every trial failed."""
    if comparison.failure_rate_bound in (None, 1) or comparison.verdict == "not_run":
        return None
    rounds, rate = figures.count(comparison.rounds, "round"), figures.percent(comparison.failure_rate_bound)
    return f"{rounds} cannot exclude that the candidate fails in up to {rate} of trials."


def surprise(claim: ClaimResult) -> str | None:
    """That the verdict is not the one that the matrix expects."""
    if claim.expect is None or not claim.unexpected:
        return None
    return f"Expected: {VERDICTS[claim.expect].lower()}."


def bounds(step: Transition) -> str:
    """Where a transition lies. It completes "Broke" or "Fixed"."""
    if step.between:
        between = listed(map(short, step.between))
        return f"after {short(step.before)}, and in {short(step.to)} at the latest: {between} could not be judged."
    title = f" ({step.title})" if step.title else ""
    return f"in {short(step.to)}{title}, after {short(step.before)}."


def change(step: Transition, bisection: BisectionResult) -> str:
    """A step between two versions that are both bad neither breaks nor fixes."""
    states = {version.state for version in bisection.versions if version.version in (step.before, step.to)}
    if states == {"bad"}:
        return "worse" if step.change == "broke" else "better"
    return step.change
