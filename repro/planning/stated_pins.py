"""A side's pins from a project, a file that the user names, or the script's own PEP 723 header."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging.requirements import Requirement

from repro.environments.locking.requirements import requirement
from repro.environments.locking.torch_choice import CONDA, Stated, with_wheels
from repro.environments.registries.channels import package_name
from repro.errors import BadInput
from repro.intake.pin_files import Pin, Pins, name_of
from repro.model.lock import pypi_name
from repro.model.versions import PYTHONS, TORCH_FAMILY, allows, in_order, numbers, pythons_for
from repro.report.words import listed

SUFFIXES = (".txt", ".yml", ".yaml", ".toml", ".lock", ".in")


def pinned_names(stated: Stated) -> set[str]:
    names = {pypi_name(package_name(text)) for text in stated.get("packages", [])}
    names |= {name_of(requirement(text).name) for key in ("pip", "companions") for text in stated.get(key, [])}
    return (names - {"python"}) | {*map(name_of, stated.get("sources", {})), *({"python", "torch"} & stated.keys())}


def with_stated_pins(
    stated: Stated, file: Pins, origin: str, offline: bool, torch: str | None = None
) -> tuple[Stated, list[str]]:
    """A pin of `stated` takes the place of what `file` asks of that package. `torch` is another side's pin.

    Also returns a sentence for each pin that is not used.
    """
    if {"interpreter", "image"} & stated.keys():
        return stated, [f"The pins of {origin} are not used where an interpreter or an image is named."]
    own = pinned_names(stated)
    pins = [pin for pin in file.pins if pin.name not in own]
    limits, unused = _constraints(file, pins, own)
    family = {pin.name for pin in pins if pin.name in TORCH_FAMILY}
    chosen_with_torch = [pin for pin in limits if family and pin.name in (*family, "torch")]
    pins += chosen_with_torch
    pythons = pythons_for(",".join(pin.versions for pin in pins if pin.name == "python"))
    stated, wheels = dict(stated), []
    for pin in pins:
        if pin.name == "python":
            stated |= _python(stated, pin, pythons, origin)
        elif pin.conda and pin.name not in TORCH_FAMILY:
            stated["packages"] = [*stated.get("packages", []), pin.for_conda]
        else:
            wheels.append(pin)
    if others := {str(_for_any_build(pin)) for pin in limits if pin not in chosen_with_torch}:
        stated["constraints"] = sorted({*stated.get("constraints", []), *others})
    build = CONDA if any(pin.conda for pin in wheels) else file.build
    stated = with_wheels(stated, [Requirement(str(pin)) for pin in wheels], pythons, torch, build, offline=offline)
    replaced = own | set(stated.get("companions", []))
    return stated, [
        *_not_used([one for one in (*file.skipped, *unused) if f"/whl/{file.build}" not in one], origin),
        *(
            f"`{pin}` of {origin} gives way to the versions that were asked for."
            for pin in file.pins
            if pin.exact and pin.name in replaced
        ),
    ]


def _not_used(skipped: Sequence[str], origin: str) -> Iterator[str]:
    """One sentence for each reason, since an export of conda has dozens of libraries."""
    by_reason: dict[str, list[str]] = {}
    for text in skipped:
        by_reason.setdefault(text.partition(", which ")[2] or text, []).append(text)
    for why, texts in by_reason.items():
        entries = listed((text.partition(", which ")[0] for text in texts), limit=4)
        yield f"Not used, of {origin}: " + (f"{entries}, each of which {why}." if len(texts) > 1 else f"{texts[0]}.")


def _for_any_build(limit: Pin) -> Pin:
    return replace(limit, extras="", versions=re.sub(r"\+[\w.]+", "", limit.versions))


def _python(stated: Stated, pin: Pin, pythons: Sequence[str], origin: str) -> Stated:
    if pin.exact and "." in pin.exact:
        return {"python": pin.exact}
    if not pythons:
        raise BadInput(f"No Python from 3.6 on meets `{pin}` of {origin}.", "Pin one, as in python=3.11.")
    first, last = in_order(pythons)[0], in_order(pythons)[-1]
    below = "" if last == PYTHONS[-1] else f",<3.{numbers(last)[1] + 1}"
    return {"packages": [*stated.get("packages", []), f"python >={first}{below}"]}


def _constraints(file: Pins, pins: list[Pin], own: set[str]) -> tuple[list[Pin], list[str]]:
    """Those that hold, and what is left out. A side's own pins need other releases of what those depend on."""
    asked = {pin.name: pin for pin in pins}
    limits, unused = [], []
    for limit in (limit for limit in file.constraints if limit.name not in (*own, "python", file.name)):
        if pin := asked.get(limit.name):
            is_one_release = limit.exact and not (limit.marker or pin.marker or "*" in limit.versions)
            if is_one_release and not allows(pin.versions, str(limit.exact)):
                unused.append(f"`{limit}`, which does not meet `{pin}`")
            else:
                limits.append(limit)
        elif own - {"python"}:
            unused.append("the pins of indirect dependencies, since the side has pins of its own")
        else:
            limits.append(limit)
    return limits, list(dict.fromkeys(unused))
