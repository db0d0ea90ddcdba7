"""Reports about a small package whose releases are in a folder."""

from repro.environments.registries import channels, indexes
from tests.support.environments import fake_channel, wheel

RELEASES = ("1.0.0", "1.1.0", "1.2.0", "1.3.0", "1.4.0")
DEMO = """
VERSION = {version!r}
def mended():
    if {version!r} in ("1.0.0", "1.1.0", "1.2.0"):
        raise ValueError("size 3 is odd")
def broken():
    raise KeyError("no such layer")
"""


def publish_demo(folder, monkeypatch):
    if not (folder / "pypi").exists():
        for month, version in enumerate(RELEASES, 1):
            files = {"demo.py": DEMO.format(version=version)}
            wheel(folder / "pypi", "demo", version, files=files, day=f"2024-0{month}-01")
        fake_channel(folder / "channel")
    monkeypatch.setenv("REPRO_CACHE", str(folder / "cache"))
    monkeypatch.setattr(indexes, "PYPI", str(folder / "pypi"))
    monkeypatch.setattr(channels, "DEFAULT_CHANNEL", str(folder / "channel"))


def report(call, error):
    code = f"```python\nimport demo\ndemo.{call}()\n```"
    return f"# {call}() <b>fails</b>\nIt fails with demo 1.0.0 on Python 3.11.\n{code}\n```\n{error}\n```\n"


MENDED = report("mended", "ValueError: size 3 is odd")
BROKEN = report("broken", "KeyError: 'no such layer'")
PROSE = "# mended() fails\nWith demo 1.0.0 on Python 3.11, mended raises `ValueError: size 3 is odd`.\n"
