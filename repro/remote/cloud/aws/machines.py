"""The sizes of EC2's machines, and the availability zones that sell them."""

from collections.abc import Collection
from itertools import combinations
from typing import NamedTuple

from repro.model.units import show_bytes
from repro.remote.cloud.aws.api import Service
from repro.report import figures

USABLE_MEMORY = 0.95
"""The kernel and the ECS agent keep some of a machine's memory."""


class Size(NamedTuple):
    cpus: int
    memory: int
    gpus: int

    def holds(self, needed: "Size") -> bool:
        return self.cpus >= needed.cpus and self.memory * USABLE_MEMORY >= needed.memory and self.gpus >= needed.gpus

    def __str__(self) -> str:
        return f"{self.cpus} vCPUs, {show_bytes(self.memory)} and {figures.count(self.gpus, 'GPU')}"


SIZES = {
    **{
        f"{family}.{size}": Size(cpus, cpus * 4 * 2**30, gpus)
        for family, gpus in (("m6i", 0), ("m5", 0), ("g4dn", 1), ("g5", 1))
        for size, cpus in (("xlarge", 4), ("2xlarge", 8), ("4xlarge", 16))
    },
    "g4dn.12xlarge": Size(48, 192 * 2**30, 4),
    "g5.12xlarge": Size(48, 192 * 2**30, 4),
    "p4d.24xlarge": Size(96, 1152 * 2**30, 8),
}
"""The template's instance types. `repro doctor` asks EC2 about any others."""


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
