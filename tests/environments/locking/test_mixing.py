import pytest

from repro.environments.building import unpacked_wheels
from repro.environments.building.local import local_stack
from repro.environments.locking.mixing import mixed_lock
from repro.environments.locking.moves import groups_between
from repro.model.upgrades import Mix, Upgrade
from repro.progress import SILENT
from tests.support.environments import conda_package, says, sdist, wheel

pytestmark = pytest.mark.slow


def upgrade_between(good, bad):
    return Upgrade(good="old", bad="new", locked=("old", "new"), groups=groups_between(good, bad))


def places(upgrade):
    return {move.package: number for number, group in enumerate(upgrade.groups) for move in group.moves}


@pytest.fixture
def ends(pypi, lock_of):
    for release in "123":
        wheel(pypi, "core", release)
        wheel(pypi, "vision", release, requires=[f"core=={release}"])
        wheel(pypi, "app", release, requires=["parser"] if release < "3" else ["kit[fast]"])
    wheel(pypi, "parser", "1", files={"parser/__init__.py": ""})
    wheel(pypi, "kit", "1", requires=["speed>=2; extra == 'fast'"])
    for release in "12":
        wheel(pypi, "speed", release)
    return [lock_of(python="3.11", pip=[f"vision=={n}", f"app=={n}", f"speed=={min(n, 2)}"]) for n in (1, 3)]


def test_what_must_move_together_does_and_each_mix_has_what_it_needs(ends):
    upgrade = upgrade_between(*ends)
    at = places(upgrade)
    assert at["core"] == at["vision"]
    assert upgrade.groups[at["core"]].moves[0].between == ["2"]

    def wheels(mix):
        assert upgrade.mix_of(upgrade.name_of(mix)) == mix
        return {one.name: one.version for one in mixed_lock(upgrade, mix, *ends).pip}

    old = {"core": "1", "vision": "1", "app": "1", "parser": "1", "speed": "1"}
    assert wheels(Mix(upgrade.with_needs([at["app"]]))) == old | {"app": "3", "kit": "1", "speed": "2"}
    assert wheels(Mix(upgrade.with_needs([at["parser"]]))).keys() == {"core", "vision", "app", "kit", "speed"}
    assert wheels(Mix(1 << at["core"]).at("core", "2")) == old | {"core": "2", "vision": "2"}


def test_a_mix_installs_only_what_it_changes_and_leaves_its_original_alone(ends, monkeypatch):
    upgrade, linked, link = upgrade_between(*ends), [], unpacked_wheels.link
    code = "import app, core, importlib.util as u; print(app.VERSION, core.VERSION, bool(u.find_spec('parser')))"
    with local_stack(ends[0].spec, ends[0], SILENT) as good:
        assert says(good, f"import parser; {code}") == "1 1 True"
        monkeypatch.setattr(unpacked_wheels, "link", lambda one, *rest: (linked.append(one.name), link(one, *rest)))
        lock = mixed_lock(upgrade, Mix(upgrade.with_needs([places(upgrade)["parser"]])), *ends)
        with local_stack(lock.spec, lock, SILENT) as mixed:
            assert says(mixed, code) == "3 1 False"
        assert says(good, code) == "1 1 True"
    assert sorted(linked) == ["app", "kit", "speed"]


def test_python_moves_apart_from_what_has_builds_for_both(pypi, channel, lock_of):
    for name, release, minors in (
        ("both", "1", (9, 12)),
        ("both", "2", (9, 12)),
        ("late", "1", (9,)),
        ("late", "2", (12,)),
    ):
        for minor in minors:
            wheel(pypi, name, release, tag=f"cp3{minor}-cp3{minor}-manylinux_2_17_x86_64")
    conda_package(channel, "libstdcxx-ng", "1")
    ends = [lock_of(python=python, pip=[f"both=={n}", f"late=={n}"]) for n, python in ((1, "3.9"), (2, "3.12"))]
    upgrade = upgrade_between(*ends)
    python = upgrade.groups[places(upgrade)["python"]]
    assert ([move.package for move in python.moves], python.rival.package) == (["python", "late"], "late")
    assert python.moves[0].between == ["3.10", "3.11"]
    lock = mixed_lock(upgrade, Mix(1 << places(upgrade)["python"]), *ends)
    assert [one.url.rpartition("/")[2][:12] for one in lock.pip] == ["both-1-cp312", "late-2-cp312"]


def test_a_release_that_has_no_wheel_stays_where_it_was(pypi, lock_of):
    about = "Metadata-Version: 2.2\nName: plain\nVersion: 1\n"
    sdist(pypi, "plain", "1", {"PKG-INFO": about, "setup.py": "", "plain.py": ""})
    for name in ("plain", "core", "pip", "setuptools", "wheel"):
        wheel(pypi, name, "2")
    for release in "13":
        wheel(pypi, "core", release)
    ends = [lock_of(python="3.11", pip=["plain==1", f"core=={n}"]) for n in (1, 3)]
    upgrade = upgrade_between(*ends)
    versions = mixed_lock(upgrade, Mix(1 << places(upgrade)["core"]).at("core", "2"), *ends).versions()
    assert (versions["plain"], versions["core"]) == ("1", "2")
