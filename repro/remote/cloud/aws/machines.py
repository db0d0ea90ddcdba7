"""The sizes of EC2's machines."""

from typing import NamedTuple

from repro.model.units import show_bytes
from repro.remote.cloud.tables import plural

USABLE_MEMORY = 0.95
"""The kernel and the ECS agent keep some of a machine's memory."""


class Size(NamedTuple):
    cpus: int
    memory: int
    gpus: int

    def holds(self, needed: "Size") -> bool:
        return self.cpus >= needed.cpus and self.memory * USABLE_MEMORY >= needed.memory and self.gpus >= needed.gpus

    def __str__(self) -> str:
        return f"{self.cpus} vCPUs, {show_bytes(self.memory)} and {plural(self.gpus, 'GPU')}"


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
