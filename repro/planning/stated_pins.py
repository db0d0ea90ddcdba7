"""A side's pins from a file that the user names, or from the script's own PEP 723 header."""

from packaging.requirements import Requirement

from repro.environments.locking.torch_choice import CONDA, Stated, with_wheels
from repro.environments.registries.channels import package_name as conda_name
from repro.intake.bug_reports.vocabulary import package_name
from repro.intake.pin_files import Pins, python_for
from repro.model.versions import TORCH_FAMILY

SUFFIXES = (".txt", ".yml", ".yaml", ".toml")


def with_stated_pins(stated: Stated, pins: Pins, origin: str, offline: bool) -> tuple[Stated, list[str]]:
    """What `stated` has already stays. Also returns a sentence for each pin that is not used."""
    if {"interpreter", "image"} & stated.keys():
        return stated, [f"The pins of {origin} are not used where an interpreter or an image is named."]
    own = {package_name(conda_name(text)) for key in ("pip", "packages", "companions") for text in stated.get(key, [])}
    own |= {"python", "torch"} & stated.keys()
    notes = [f"Not used, of {origin}: {skipped}." for skipped in pins.skipped]
    stated, wheels, build = dict(stated), [], None
    for pin in pins.pins:
        if pin.name in own:
            notes += [f"`{pin}` of {origin} gives way to the version that was asked for."] if pin.versions else []
        elif pin.name == "python":
            stated["python"] = python_for(pin)
        elif pin.conda and pin.name not in TORCH_FAMILY:
            stated["packages"] = [*stated.get("packages", []), pin.for_conda]
        else:
            wheels.append(Requirement(str(pin)))
            build = CONDA if pin.conda else build
    stated = with_wheels(stated, wheels, build=build, offline=offline)
    moved = [pin for pin in pins.pins if pin.versions and pin.name in {*stated.get("companions", [])} - own]
    return stated, notes + [f"`{pin}` of {origin} gives way to the release that goes with torch." for pin in moved]
