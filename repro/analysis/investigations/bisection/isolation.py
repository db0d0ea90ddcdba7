"""Whether the bisected package alone is enough for a transition, when its two environments differ in more."""

from collections.abc import Callable, Mapping

from repro.analysis.verdicts import Decision
from repro.model.lock import Difference, Lock, lock_difference
from repro.model.results import Isolation

_HELD = "@"
# One project, which conda-forge ships as several packages.
_PARTS = {
    "torch": {"torch", "pytorch", "libtorch", "pytorch-cpu", "pytorch-gpu", "_pytorch_select"},
    "python": {"python", "python_abi", "cpython"},
}


def held_name(environment: str, like: str) -> str:
    """The name of `environment`, resolved with all that can stay as it is in `like`."""
    return f"{environment}{_HELD}{like}"


def held_pair(name: str) -> tuple[str, str]:
    environment, _, like = name.partition(_HELD)
    return environment, like


def other_differences(package: str, before: Lock, after: Lock) -> list[Difference]:
    own = _PARTS.get(package, {package.lower().replace("_", "-")})
    return [change for change in lock_difference(before, after) if change.package.lower().replace("_", "-") not in own]


def _listed(differences: list[Difference]) -> str:
    names = sorted((d.package for d in differences), key=lambda name: name not in ("python", "mkl", "numpy"))
    return ", ".join(names[:6]) + (f" and {len(names) - 6} more" if len(names) > 6 else "")


def _moved(differences: list[Difference]) -> list[Difference]:
    """What both environments hold, in other versions. The rest are dependencies that a release gained or lost."""
    return [change for change in differences if change.before and change.after]


def _brought(differences: list[Difference]) -> str:
    return f", with the dependencies that it gains or loses ({_listed(differences)})" if differences else ""


def isolate(
    package: str,
    before: str,
    after: str,
    locks: Mapping[str, Lock],
    shows: Callable[[str], tuple[Decision, bool | None]],
) -> Isolation | None:
    """`shows` measures whether an environment has the change that `after` has. None while that is under way."""
    if before not in locks or after not in locks:
        return None
    if not _moved(others := other_differences(package, locks[before], locks[after])):
        explanation = f"The two environments differ in {package} alone{_brought(others)}."
        return Isolation(package_alone=True, explanation=explanation, also_changed=others)
    held = held_name(after, before)
    if held in locks and locks[held].key == locks[after].key:
        held = after
    decision, shown = shows(held)
    if not decision.final:
        return None
    if shown is None or held not in locks:
        reason = f"The rest could not be held still. {decision.comparison.reason}"
        return Isolation(package_alone=None, explanation=reason)
    forced = other_differences(package, locks[before], locks[held])
    if not shown:
        moved = _listed(lock_difference(locks[held], locks[after]))
        explanation = f"With the rest held still the change is gone, so {package} alone is not enough. Look at {moved}."
        return Isolation(package_alone=False, explanation=explanation, also_changed=forced)
    if not _moved(forced):
        explanation = f"With all else held still, {package} alone is enough{_brought(forced)}."
        return Isolation(package_alone=True, explanation=explanation, also_changed=forced)
    explanation = (
        f"It remains with all held still that can be, but {package} cannot change without {_listed(_moved(forced))}."
    )
    return Isolation(package_alone=None, explanation=explanation, also_changed=forced)
