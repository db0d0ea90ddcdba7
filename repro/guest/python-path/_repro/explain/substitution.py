"""Puts the baseline's results in place of the candidate's, to test whether a call is the cause."""

import json
import sys
from typing import Any, Dict, List, Tuple

from _repro.explain.names import attempt, is_array, is_scalar, is_tensor
from _repro.explain.observer import BACKWARD, Call
from _repro.explain.sketches import agree, flat, from_bytes, gap, sketch, to_bytes
from _repro.explain.tracing import Values, random_state

MOST_KEPT_BYTES = 40 << 20


class _AtSites(Values):
    def wants(self, call: Call) -> bool:
        return call.key in self.request["keys"] or call.key + BACKWARD in self.request["keys"]

    def skipped(self, call: Call) -> None:
        """Nothing is needed of other calls."""

    def name(self, key: str, number: int) -> str:
        return "{} {} {}".format(self.recorder.process, key, number)


class Keep(_AtSites):
    """The baseline's whole results at some sites. A site that has more than its share of the room is `partial`."""

    def __init__(self, recorder: Any) -> None:
        super().__init__(recorder)
        self._kept: Dict[str, Dict[str, Any]] = {key: {} for key in self.request["keys"]}
        share = MOST_KEPT_BYTES // len(self._kept) // (1 if recorder.process == "main" else 8)
        self._left = dict.fromkeys(self._kept, share)

    def outputs(self, call: Call) -> List[Any]:
        call.notes["slots"] = sorted(call.forward.notes.get("gradients", {})) if call.forward else []
        return super().outputs(call)

    def observed(self, call: Call, outputs: List[Any]) -> None:
        left = self._left.get(call.key, -1)
        if left < 0:
            return
        self._left[call.key] = -1
        if sum(len(flat(one)) for one in outputs if is_array(one)) > left:
            return
        kept = {
            "inputs": call.notes["inputs"],
            "arrays": [to_bytes(one) for one in outputs if is_array(one)],
            "slots": call.notes["slots"],
            "plain": attempt(lambda: json.dumps(call.result)) if call.result is not None else None,
            "scalar": to_bytes(call.result) if is_scalar(call.result) else None,
            "random": to_bytes(random_state()) if call.notes["drew"] else None,
        }
        self._left[call.key] = left - len(json.dumps(kept))
        if self._left[call.key] >= 0 and any(kept[part] for part in ("arrays", "plain", "scalar", "random")):
            self._kept[call.key][self.name(call.key, call.number)] = kept

    def findings(self) -> Dict[str, Any]:
        return {"kept": self._kept, "partial": [key for key, left in self._left.items() if left < 0]}


def _fit(call: Call, arrays: List[Any], kept: List[Any]) -> bool:
    """Whether each array has its own among the baseline's. Only a whole result can change its shape."""
    return len(arrays) == len(kept) and all(
        mine is call.result or list(mine.shape) == theirs["shape"] for mine, theirs in zip(arrays, kept)
    )


class Substitute(_AtSites):
    """Only a call that is given what the baseline's was gets its result. Any other would hide an earlier difference."""

    def __init__(self, recorder: Any) -> None:
        super().__init__(recorder)
        self._replaced: Dict[str, int] = {}
        self._shown: Dict[str, List[str]] = {}

    def _kept_for(self, call: Call) -> Any:
        kept = self.request["kept"].get(self.name(call.key, call.number))
        return kept if kept and agree(kept["inputs"], call.notes.get("inputs", []), 1e-3) else None

    def observed(self, call: Call, outputs: List[Any]) -> None:
        kept = self._kept_for(call)
        arrays = [one for one in outputs if is_array(one)]
        if kept is None or not _fit(call, arrays, kept["arrays"]):
            return
        both = list(zip(arrays, map(from_bytes, kept["arrays"])))
        self._show(call.key, both)
        if call.forward is not None:
            return  # Its gradients were exchanged as they left.
        if kept["random"]:
            sys.modules["torch"].set_rng_state(from_bytes(kept["random"]))
        if kept["scalar"]:
            call.result = from_bytes(kept["scalar"])[()]
        elif kept["plain"]:
            call.result = type(call.result)(json.loads(kept["plain"]))
        for mine, theirs in both:
            if mine is call.result and (mine.shape != theirs.shape or mine.dtype != theirs.dtype):
                call.result = theirs.to(mine.device) if is_tensor(mine) else theirs
            elif is_tensor(mine):
                mine.data.copy_(theirs)
            else:
                mine[...] = theirs
        self._replaced[call.key] = self._replaced.get(call.key, 0) + 1

    def gradients(self, call: Call, slots: List[Any], gradients: Any) -> Any:
        backward = self.recorder.stack[-1]
        kept = self._kept_for(backward) if backward.forward is call else None
        if kept is None:
            return None
        theirs, given, changed = dict(zip(kept["slots"], kept["arrays"])), set(call.notes["gradients"]), list(gradients)
        super().gradients(call, slots, gradients)
        for index, (slot, mine) in enumerate(zip(slots, gradients)):
            if slot in theirs and mine is not None:
                # The baseline's is the sum over all the nodes, so only the first of them passes it on.
                changed[index] = mine.new_zeros(mine.shape) if slot in given else from_bytes(theirs[slot]).to(mine)
                given.add(slot)
        self._replaced[backward.key] = self._replaced.get(backward.key, 0) + 1
        return tuple(changed)

    def _show(self, key: str, both: List[Tuple[Any, Any]]) -> None:
        """The two results that differ most, from the first element in which they clearly do."""
        if key in self._shown or not both:
            return
        mine, theirs = max(both, key=lambda pair: gap(sketch(pair[0]), sketch(pair[1])))
        if mine.shape != theirs.shape:
            return
        pairs = list(zip(flat(theirs)[:100000].tolist(), flat(mine)[:100000].tolist()))
        gaps = [abs(a - b) if a == a and b == b and a != b else float((a != a) != (b != b)) for a, b in pairs]
        largest = max(gaps, default=0)
        if largest:
            start = next(index for index, size in enumerate(gaps) if size >= largest / 100)
            lists = (", ".join("{:.7g}".format(pair[side]) for pair in pairs[start : start + 6]) for side in (0, 1))
            self._shown[key] = ["from element {}: {}".format(start, values) for values in lists]

    def findings(self) -> Dict[str, Any]:
        return {"replaced": self._replaced, "shown": self._shown}
