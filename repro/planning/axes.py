"""A grid's axes, from NAME=VALUES as it is typed to the values themselves."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from repro.environments.locking.releases import only_as_wheels, releases
from repro.environments.registries import indexes
from repro.errors import BadInput, Unavailable
from repro.intake.pin_files import Pin, name_of
from repro.model.environment import EnvironmentSpec
from repro.model.grid import LOWEST
from repro.model.matrix import MODE_WORDS
from repro.model.versions import LATEST, allows, in_order, meets, numbers, padded, parse, pythons_for, series

NO_CUDA = ("cpu", "none")
MOST_VALUES = 200
_SETTINGS = (*MODE_WORDS, "cuda", "torch_from", "as_of", "index", "image", "base", "environment", "interpreter")
_RANGE = re.compile(r"([\w.+]+?)\s*\.\.\s*(\w[\w.+]*)")
_VALUES = "VALUES is a list such as 1.26,2.1, a range such as 2.4..latest, or `lowest`."


def is_package(axis: str) -> bool:
    """Python counts as one."""
    is_variable = re.fullmatch(r"[A-Z][A-Z0-9]*(_[A-Z0-9]+)+", axis)
    return not (is_variable or axis in _SETTINGS or axis.startswith(("param.", "env.", "mode.")))


def read_axes(typed: Sequence[str]) -> dict[str, list[str]]:
    """An axis that is given twice has the values of both."""
    axes: dict[str, list[str]] = {}
    for text in typed:
        name, _, values = (part.strip() for part in text.partition("="))
        items = [item.strip() for item in values.removeprefix("=").strip("[]{}").split(",") if item.strip()]
        if not (items and re.fullmatch(r"\w[\w.-]*", name)):
            raise BadInput(f"--across: '{text}' is not like NAME=VALUES.", _VALUES)
        if other := next((item for item in items if "=" in item and is_package(name)), None):
            raise BadInput(f"--across {name}: '{other}' is no version.", "Give each axis its own --across.")
        axes.setdefault(name_of(name) if is_package(name) else name, []).extend(items)
    return axes


def setting_values(axis: str, typed: Sequence[str]) -> list[str]:
    """Those of an axis that is no package. A range is of whole numbers."""
    values: list[str] = []
    for item in typed:
        if ends := re.fullmatch(r"(-?\d{1,9})\.\.(-?\d{1,9})", item):
            if not 0 <= int(ends[2]) - int(ends[1]) < MOST_VALUES:
                raise BadInput(f"--across {axis}: {item} must go upwards, through at most {MOST_VALUES} values.")
            values += map(str, range(int(ends[1]), int(ends[2]) + 1))
        elif axis == "cuda" and not (item in NO_CUDA or re.fullmatch(r"\d+\.\d+", item)):
            raise BadInput(f"--across cuda: '{item}' is no release of CUDA.", "List them, as in cpu,11.8,12.6.")
        else:
            values.append(item)
    return list(dict.fromkeys(values))


@dataclass(frozen=True)
class Releases:
    """Those of one package that can be installed here, without the yanked ones. Python's are its series."""

    package: str
    spec: EnvironmentSpec
    """The rest of the environment, which says where to look."""
    declared: Callable[[str], Pin | None]
    """What the project asks of a package."""
    offline: bool

    @cached_property
    def all(self) -> list[str]:
        if self.offline:
            raise BadInput(f"Listing the releases of {self.package} needs the network.", "Name whole versions.")
        try:
            kind, found = releases(self.package, self.spec)
            found = in_order([*found, *only_as_wheels(self.spec)]) if kind == "torch" else found
            wheels = indexes.wheels(indexes.PYPI, self.package) if kind == "pip" and not self.spec.index else []
        except Unavailable as error:
            factor = f"For a value that the program reads, write param.{self.package}."
            raise BadInput(error.reason, f"{error.remedy} {factor}") from error
        if kind == "python":
            return in_order(map(series, found))
        python = self.declared("python")
        tags = {"cp" + one.replace(".", "") for one in pythons_for(python.versions if python else None)}
        usable = {
            wheel.version.public
            for wheel in wheels
            if wheel.version and any(t.interpreter in tags or t.abi in ("none", "abi3") for t in wheel.tags)
        }
        return [one for one in found if one in usable] or found

    def values(self, typed: Sequence[str]) -> list[str]:
        """Oldest first. A version that does not exist stays as it is typed, and its cells are unavailable."""
        found = []
        for item in typed:
            ends = _RANGE.fullmatch(item)
            found += self._between(ends[1], ends[2]) if ends else [self._one(item)]
        return sorted(dict.fromkeys(found), key=lambda version: parse(version) or 0)

    def _one(self, typed: str) -> str:
        if typed == LATEST:
            return self.all[-1]
        if typed == LOWEST:
            return self._lowest()
        if not parse(typed):
            factor = f"For a value that the program reads, write param.{self.package}."
            raise BadInput(f"--across {self.package}: '{typed}' is no version.", f"{_VALUES} {factor}")
        typed = typed.removeprefix("v")
        if self.offline or len(numbers(typed)) > (1 if self.package == "python" else 2) or "+" in typed:
            return typed
        return next((one for one in reversed(self.all) if meets(one, typed)), typed)

    def _lowest(self) -> str:
        pin = self.declared(self.package)
        if not (pin and re.search(r">|~=|==", pin.versions)):
            raise BadInput(f"--across {self.package}=lowest: the project declares no lower bound of {self.package}.")
        if found := next((one for one in self.all if allows(pin.versions, one)), None):
            return found
        raise BadInput(f"--across {self.package}=lowest: no release that meets {pin.versions} can be installed here.")

    def _between(self, first: str, last: str) -> list[str]:
        """The newest release of each series, at as many parts as the ends are typed with."""
        parts = max(len(numbers(end)) for end in (first, last)) or 2
        low, high = (self._one(end) if end in (LOWEST, LATEST) or not parse(end) else end for end in (first, last))
        inside = [v for v in self.all if padded(low) <= padded(v) and padded(v)[: len(numbers(high))] <= numbers(high)]
        if not inside:
            known = f"Its releases go from {self.all[0]} to {self.all[-1]}, and a range starts at its older end."
            raise BadInput(f"--across {self.package}: no release lies in {first}..{last}.", known)
        parts = max(parts, 2) if self.package == "python" else parts
        return [*([low] if first == LOWEST else []), *{padded(one)[:parts]: one for one in inside}.values()]
