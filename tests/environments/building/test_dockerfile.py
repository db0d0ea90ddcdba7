import pytest

from repro.environments.building.dockerfile import render_dockerfile, stages, unresolved_dockerfile
from repro.errors import Unavailable
from repro.model.environment import Build, EnvironmentSpec, Source
from repro.model.lock import CondaPackage, Lock, LockedSource

DEVEL = "nvidia/cuda:11.3.1-devel-ubuntu20.04"
PINNED = "nvidia/cuda@sha256:" + "d" * 64


def package(sha256):
    return CondaPackage(name="a", version="1", build="0", url="https://example.invalid/a", sha256=sha256 * 64, size=1)


def lock_with(commit="1", python="a", compiler="b", **build):
    source = Source(git="https://example.invalid/ext", commit=commit * 7, build=Build(**build))
    return Lock(
        spec=EnvironmentSpec(torch="1.12.1", cuda="11.3", sources={"ext": source}),
        conda=[package(python)],
        toolchain=[package(compiler)],
        sources=[LockedSource(name="ext", commit=commit * 40, source=source, compiled=True, cuda=True)],
        images={DEVEL: PINNED},
    )


@pytest.mark.parametrize(
    ("change", "rebuilt"),
    [
        ({}, []),
        ({"commit": "2"}, ["wheel", "final"]),
        ({"args": ["-v"]}, ["wheel", "final"]),
        ({"env": {"A": "1"}}, ["wheel", "final"]),
        ({"architectures": ["8.6"]}, ["wheel", "final"]),
        ({"compiler": "c"}, ["toolchain", "wheel", "final"]),
        ({"python": "c"}, ["environment", "toolchain", "wheel", "final"]),
    ],
)
def test_a_change_renames_just_the_stages_that_it_reaches(change, rebuilt):
    before = {stage.tag for stage in stages(lock_with())}
    assert [stage.kind for stage in stages(lock_with(**change)) if stage.tag not in before] == rebuilt


def test_the_final_image_takes_only_the_built_package():
    text = render_dockerfile(lock_with(image=DEVEL))
    assert f"FROM {PINNED} AS toolchain-1" in text
    assert '"--nvcc=11.3"' in text
    assert text.endswith("FROM environment AS final\nCOPY --from=wheel-1 /tmp/build/overlay/ /opt/sources/ext/\n")


def test_an_environment_without_a_lock_can_be_read():
    text = unresolved_dockerfile(lock_with(image=DEVEL).spec)
    assert text.startswith("# Not locked yet")
    assert f"FROM {DEVEL} AS toolchain-1" in text


def test_text_in_a_lock_cannot_become_an_instruction():
    assert "\nUSER root" not in render_dockerfile(lock_with(args=['"]\nUSER root'], env={"A": "\nUSER root"}))
    with pytest.raises(Unavailable, match="not the name of an image"):
        stages(lock_with(image=DEVEL).model_copy(update={"images": {DEVEL: "a\nUSER root"}}))
