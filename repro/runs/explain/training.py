"""What parts first in two training runs: the batches, the random state, or a computation."""

import math
from typing import Any

from repro.analysis.places.calls import Found
from repro.analysis.places.screen import Screen
from repro.analysis.places.steps import Parted, first_parting, guilty_call, last_sharp_step
from repro.execution.recording import Sides
from repro.model.explanation import Place
from repro.model.reasons import Reason, reason
from repro.model.steps import Followed, StepEvent, Valued
from repro.model.traces import Recorded
from repro.runs.explain.base import Located

_WHAT = {
    "weights": "first weights",
    "batch": "batches",
    "input": "inputs",
    "output": "outputs",
    "loss": "losses",
    "gradient": "gradients",
    "clipped": "gradients that the optimizer gets",
    "update": "updated weights",
}


class TrainingSearch:
    def __init__(self, sides: Sides, screen: Screen) -> None:
        self._sides = sides

    def _runs(
        self, *, align: bool, detail: tuple[dict[str, Any], ...] = ({}, {})
    ) -> tuple[Followed, list[Followed], Followed]:
        follow = self._sides.follow
        if not (baseline := follow("baseline", align=align, perturb=0, detail=detail[0])):
            return {}, [], {}
        noisy = follow("baseline", align=align, perturb=1, detail=detail[0])
        return baseline, [noisy], follow("candidate", align=align, perturb=0, detail=detail[1])

    def locate(self) -> Located:
        baseline, noisy, candidate = runs = self._runs(align=False)
        if not baseline or not candidate:
            return Located(no_place=reason("no_training"))
        if (first := first_parting(*runs)) is None:
            return Located(no_place=reason("within_band", steps=last_sharp_step(baseline, noisy)))
        if not first.other_generators:
            return Located([self._looked_into(first, runs, align=False)])
        evidence = [
            reason(
                "other_random_state", generators=" and ".join(first.other_generators), what=_WHAT[first.candidate.kind]
            )
        ]
        if not (first.baseline.sees_calls and first.candidate.sees_calls):
            return Located([_found(first, first.candidate, "random_state", evidence)])
        # Other random numbers would hide whatever else differs, so both sides are given the same.
        aligned = self._runs(align=True)
        second = first_parting(*aligned)
        is_luck = second is not None and second.candidate.kind == "batch" and set(second.other_generators) - {"torch"}
        if second and second.order <= first.order and not is_luck:
            return Located([self._looked_into(second, aligned, align=True)])
        if second is None:
            evidence.append(reason("only_random_state", steps=last_sharp_step(*aligned[:2])))
        later = [self._looked_into(second, aligned, align=True)] if second and not is_luck else []
        return Located([_found(first, first.candidate, "random_state", evidence), *later])

    def _looked_into(self, parted: Parted, runs: tuple[Followed, list[Followed], Followed], *, align: bool) -> Found:
        """Runs again, and records each module and call since the event before."""
        event, fine = parted.candidate, parted
        if event.kind != "update":
            ranges = (_range(runs[0], parted.process, parted.baseline), _range(runs[2], parted.process, event))
            again = first_parting(*self._runs(align=align, detail=ranges))
            fine = again if again and (again.process, again.order) == (parted.process, parted.order) else parted
        gap = f"{parted.distance:.2g}" if math.isfinite(parted.distance) else "their shape, type or a NaN"
        what = _WHAT[event.kind] + (f" of {event.name.partition(':')[2]}" if event.kind == "weights" else "")
        evidence = [reason("leaves_band", what=what, distance=gap, band=f"{parted.band:.2g}")]
        evidence += [reason("same_draws")] if align else []
        parts = "batches" if event.kind == "batch" else "computation"
        if call := guilty_call(fine):
            same = next((one for one in fine.baseline.calls if (one.name, one.own) == (call.name, call.own)), None)
            given = {"baseline": "; ".join(same.arguments)} if same and same.arguments != call.arguments else {}
            backward = event.kind == "gradient"
            return _found(
                fine, call, parts, evidence, call=call.name, arguments=call.arguments, backward=backward, **given
            )
        name = event.call or ("torch.utils.data.DataLoader.__next__" if event.name == "DataLoader" else None)
        return _found(fine, fine.candidate, parts, evidence, call=name, **_other_settings(parted))

    def shows(self, source: str, found: Found) -> bool:
        """No short script trains."""
        return False

    def shows_plainly(self, baseline: Recorded, candidate: Recorded) -> bool:
        return False


def _range(run: Followed, process: str, event: StepEvent) -> dict[str, Any]:
    """From the event before, but a gradient depends on the whole forward pass. First weights come in a row."""
    earlier = ("batch", "gradient", "update") if event.kind == "gradient" else _WHAT.keys() - {"weights"}
    start = max((one.index + 1 for one in run[process] if one.index < event.index and one.kind in earlier), default=0)
    return {process: {"kind": event.kind, "from": start, "to": event.index}}


def _other_settings(parted: Parted) -> dict[str, str]:
    before, after = parted.baseline.settings, parted.candidate.settings
    names = [name for name in before if name in after and before[name] != after[name]][:6]
    sides = {"baseline": before, "candidate": after}
    return {side: ", ".join(f"{name}={values[name]}" for name in names) for side, values in sides.items() if names}


def _found(parted: Parted, at: Valued, parts: Any, evidence: list[Reason], **more: Any) -> Found:
    file, line = at.own or at.library or ("the program", 0)
    if at.own and at.library:
        evidence = [*evidence, reason("inside_library", file=at.library[0], line=at.library[1])]
    rank = parted.process.partition("-")[2]
    place = Place(
        file=file, line=line, parts=parts, step=parted.candidate.step, module=at.module, evidence=evidence, **more
    )
    return Found(place.model_copy(update={"rank": int(rank) if rank.isdigit() else None}), f"{file}:{line}:0")
