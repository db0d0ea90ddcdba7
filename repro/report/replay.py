"""A replay beside the run that it repeats: as a page, as lines for a terminal, and as JSON."""

from dataclasses import dataclass

from repro.analysis.history import identity
from repro.model.manifest import Original
from repro.model.matrix import Verdict
from repro.model.results import ClaimResult, Results
from repro.report import words
from repro.report.html import render
from repro.report.investigations import view_of

SIDE_BY_SIDE = "side-by-side.html"
_FIGURES = {
    "verdict",
    "reason",
    "stand_in",
    "machine",
    "baseline",
    "candidate",
    "effect",
    "interval",
    "rounds",
    "causes",
}


def _agree(*verdicts: Verdict) -> bool | None:
    return len(set(verdicts)) == 1 if set(verdicts) <= {"reproduced", "not_reproduced"} else None


@dataclass(frozen=True)
class Pair:
    original: ClaimResult
    replay: ClaimResult

    @property
    def agrees(self) -> bool | None:
        """None unless both runs decided the claim: two that were not run confirm nothing."""
        return _agree(self.original.verdict, self.replay.verdict)

    @property
    def finding(self) -> str:
        return {True: "same verdict", False: "DIFFERENT VERDICT", None: "not decided in both"}[self.agrees]


def pair_up(original: Results, replay: Results) -> list[Pair]:
    before = {(identity(claim), claim.part): claim for claim in original.all_claims}
    return [Pair(before[key], claim) for claim in replay.all_claims if (key := (identity(claim), claim.part)) in before]


def agreement(original: Results, replay: Results) -> str:
    """A suite's claims are found in the trials, so the two runs need not have the same, or any."""
    pairs, whole = pair_up(original, replay), []
    if original.suite and replay.suite:
        said = {True: "has the same verdict", False: "has a different verdict", None: "is not decided in both runs"}
        whole.append(f"The test suite {said[_agree(original.suite.verdict, replay.suite.verdict)]}")
    if original.bisection and replay.bisection:
        is_same = original.bisection.conclusion == replay.bisection.conclusion
        whole.append(f"The bisection has {'the same' if is_same else 'another'} conclusion")
    same, different, open_ = (sum(pair.agrees is answer for pair in pairs) for answer in (True, False, None))
    parts = (
        (different, "with a different verdict"),
        (same, "with the same verdict"),
        (open_, "not decided in both runs"),
    )
    claims = ", ".join(f"{count:,} claim{'s' * (count > 1)} {text}" for count, text in parts if count)
    return ". ".join(filter(None, [*whole, claims])) or "The two runs have no claim in common"


def render_replay(original: Original, replay: Results, report: str | None) -> str:
    """`report` is the address of the replay's own page."""
    pairs = sorted(pair_up(original.results, replay), key=lambda pair: (False, True, None).index(pair.agrees))
    return render(
        "replay.html",
        original=original.results,
        replay=replay,
        notes=original.notes,
        pairs=pairs,
        agreement=agreement(original.results, replay),
        view=view_of(replay),
        report=report,
    )


def render_replay_table(original: Original, replay: Results) -> str:
    """For a notebook."""
    pairs = pair_up(original.results, replay)
    return render(
        "replay_table.html",
        original=original.results,
        notes=original.notes,
        pairs=pairs,
        agreement=agreement(original.results, replay),
    )


def replay_lines(original: Original, replay: Results) -> list[str]:
    pairs = pair_up(original.results, replay)
    lines = []
    for pair in pairs:
        lines.append(f"{pair.replay.scenario} / {words.one_line(words.name(pair.replay))}: {pair.finding}")
        for label, claim in (("original", pair.original), ("replay", pair.replay)):
            why = words.why(claim) if len(words.changes(claim)) > 1 else None
            details = (words.headline(claim) + (f" on {claim.machine}" if claim.machine else ""), why)
            lines += [
                f"  {head:9} {words.one_line(text)}" for head, text in zip((label, ""), details, strict=True) if text
            ]
        if pair.replay.verdict == "not_run" and pair.replay.remedy:
            lines.append(f"  {'':9} {words.one_line(pair.replay.remedy)}")
    for label, results in (("original", original.results), ("replay", replay)):
        if results.bisection:
            lines.append(f"  {label:9} {words.one_line(results.bisection.conclusion)}")
        if suite := results.suite:
            lines.append(f"  {label:9} The suite of {suite.tests:,}: {words.VERDICTS[suite.verdict].lower()}.")
    notes = [f"Note: {words.one_line(note)}" for note in original.notes]
    return [*lines, *notes, f"Replay of {original.results.run}: {agreement(original.results, replay)}."]


def replay_document(original: Original, replay: Results) -> dict[str, object]:
    """The replay's own results, with the original's beside them."""
    beside = [
        {
            **pair.replay.model_dump(mode="json", include={"scenario", "claim", "across", "part"}),
            "agrees": pair.agrees,
            "original": pair.original.model_dump(mode="json", include=_FIGURES),
            "replay": pair.replay.model_dump(mode="json", include=_FIGURES),
        }
        for pair in pair_up(original.results, replay)
    ]
    return replay.document() | {
        "original": original.results.document(),
        "side_by_side": beside,
        "notes": original.notes,
    }
