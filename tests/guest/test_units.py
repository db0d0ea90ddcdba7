import runpy

from repro.bundled import GUEST
from repro.model.units import BYTES, SECONDS


def test_the_guest_knows_the_units_of_the_host():
    guest = runpy.run_path(str(GUEST / "python-path/_repro/units.py"))["_UNITS"]
    tables = {"time": SECONDS, "memory": BYTES}
    assert guest == {name: (kind, size) for kind, table in tables.items() for name, size in table.items()}
