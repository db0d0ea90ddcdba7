"""Which availability zones of a region sell which machines."""

from collections.abc import Collection
from itertools import combinations

from repro.remote.cloud.aws.api import Service
from repro.remote.cloud.aws.machines import SIZES

_FAMILIES = {"T4": "g4dn", "A10G": "g5", "A100": "p4d"}
"""The template's parameter for each card."""


def zones_selling(ec2: Service, instance_types: Collection[str]) -> dict[str, set[str]]:
    asked = {"LocationType": "availability-zone", "Filters": [{"Name": "instance-type", "Values": [*instance_types]}]}
    sold: dict[str, set[str]] = {}
    for offer in ec2.every("describe_instance_type_offerings", "InstanceTypeOfferings", **asked):
        sold.setdefault(offer["InstanceType"], set()).add(offer["Location"])
    return sold


def suggested_parameters(ec2: Service) -> str:
    """For a new stack: the two zones that sell the most kinds of machine, and the cards that they lack."""
    sold = zones_selling(ec2, SIZES)
    zones_of = {
        family: set.intersection(*(sold.get(name, set()) for name in SIZES if name.startswith(f"{family}.")))
        for family in ("m6i", "g4dn", "g5", "p4d", "m5")
    }
    pairs = combinations(sorted(set().union(*sold.values())), 2)
    best = max(pairs, key=lambda pair: [len(zones & set(pair)) for zones in zones_of.values()], default=())
    lacking = [f"{card}=false" for card, family in _FAMILIES.items() if not zones_of[family] & set(best)]
    return " ".join([*(f"Zone{letter}={zone}" for letter, zone in zip("AB", best, strict=False)), *lacking])
