"""A side's pins from a file that the user names, or from the script's own PEP 723 header."""

from typing import Any

from repro.environments.locking.releases import releases
from repro.environments.registries.channels import package_name as conda_name
from repro.environments.registries.indexes import TORCH_FAMILY
from repro.errors import BadInput
from repro.intake.bug_reports.vocabulary import package_name
from repro.intake.pin_files import Pin, Pins, allows, python_for
from repro.model.environment import EnvironmentSpec

SUFFIXES = (".txt", ".yml", ".yaml", ".toml")


def with_stated_pins(
    stated: dict[str, Any], pins: Pins, origin: str, offline: bool
) -> tuple[dict[str, Any], list[str]]:
    """What `stated` has already stays. Also returns a sentence for each pin that is not used."""
    if {"interpreter", "image"} & stated.keys():
        return stated, [f"The pins of {origin} are not used where an interpreter or an image is named."]
    own = {package_name(conda_name(text)) for key in ("pip", "packages", "companions") for text in stated.get(key, [])}
    own |= {"python", "torch"} & stated.keys()
    notes = [f"Not used, of {origin}: {skipped}." for skipped in pins.skipped]
    stated = dict(stated)
    for pin in pins.pins:
        if pin.name in own:
            notes += [f"`{pin}` of {origin} gives way to the version that was asked for."] if pin.versions else []
        elif pin.name == "python":
            stated["python"] = python_for(pin)
        elif pin.name == "torch":
            stated["torch"] = _torch(pin, origin, offline)
        elif pin.name in TORCH_FAMILY and not pin.conda and ("torch" in own or not pin.versions):
            stated["companions"] = [*stated.get("companions", []), pin.name]
            notes += [f"`{pin}` of {origin} gives way to the release that goes with torch."] if pin.versions else []
        else:
            key, text = ("packages", pin.for_conda) if pin.conda else ("pip", str(pin))
            stated[key] = [*stated.get(key, []), text]
            # A wheel that is compiled against torch loads only beside torch's own wheel.
            if pin.name in TORCH_FAMILY and not pin.conda and any(other.name == "torch" for other in pins.pins):
                stated.setdefault("torch_from", "pypi")
    return stated, notes


def _torch(pin: Pin, origin: str, offline: bool) -> str:
    if pin.exact or not pin.versions:
        return pin.exact or "latest"
    found = [] if offline else releases("torch", EnvironmentSpec(python="3"))[1]
    if not (allowed := [release for release in found if allows(pin.versions, release)]):
        raise BadInput(f"No release of torch is known to meet `{pin}` of {origin}.", "Name one, as in torch=2.5.1.")
    return allowed[-1]
