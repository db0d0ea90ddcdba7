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
QUESTIONS = {
    "verify": "report.md --trust --rounds 3 --newest",
    "compare": "use.py --baseline python=3.11,demo==1.2.0 --candidate python=3.11,demo==1.3.0",
    "bisect": "use.py --package demo --good 1.1.0 --bad 1.3.0 --with python=3.11",
    "grid": "use.py --across demo=1.1.9,1.2.0,1.3.0 --with python=3.11",
}


def ask(repro, folder, command, *flags):
    """Run one of the QUESTIONS in the working folder, and check its answer."""
    (folder / "report.md").write_text(MENDED)
    (folder / "use.py").write_text("import demo\nassert demo.VERSION < '1.3'\n")
    done = repro(command, *QUESTIONS[command].split(), *flags)
    if command == "verify":
        assert (done["verdict"], done["newest"]["state"]) == ("reproduced", "good")
    elif command == "compare":
        assert [claim["verdict"] for claim in done["claims"]] == ["reproduced"]
    elif command == "bisect":
        assert [(step["to"], step["change"]) for step in done["bisection"]["transitions"]] == [("1.3.0", "broke")]
    else:
        assert [cell["state"] for cell in done["cells"]] == ["unavailable", "passes", "fails"]
    return done
