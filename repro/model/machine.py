"""A machine, as far as it decides what can run."""

from repro.model.base import Record
from repro.model.versions import numbers


class Gpu(Record):
    uuid: str
    name: str
    memory: int | None = None
    capability: str | None = None
    driver: str

    @property
    def tensor_cores(self) -> bool | None:
        """TU116 and TU117 have compute capability 7.5 and no tensor cores, so the capability alone misleads."""
        words = self.name.upper().replace("-", " ").split()
        without = {"1630", "1650", "1660", "MX450", "MX550", "T400", "T500", "T550", "T600", "T1000", "T1200", "T2000"}
        if without & set(words):
            return False
        return numbers(self.capability) >= (7, 0) if self.capability else None


class Machine(Record):
    os: str
    cpu: str
    cores: int
    memory: int
    gpus: list[Gpu] = []
