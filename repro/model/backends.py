"""The table of backends. It imports none of them, so the command line can read it at no cost."""

from typing import NamedTuple

AUTO = "auto"
TOOLKIT_REMEDY = "Install the NVIDIA Container Toolkit and restart Docker, or use --backend apptainer or local."


class BackendKind(NamedTuple):
    """What is known of a backend before it is opened."""

    name: str
    title: str
    implementation: str
    """Its class, as `module:name`."""
    sandbox: bool
    """Whether a stranger's code may run in it."""
    automatic: bool = True
    """Whether `--backend auto` may choose it."""
    contains_interpreters: bool = False
    """Whether it also takes an `interpreter:` environment that does not ask for a sandbox."""
    scratch_in_memory: bool = False
    """Whether a trial's own folders count towards its memory. If they do, filling them is no fault of the machine."""
    no_gpu_reason: str = "It needs a GPU, and this backend cannot give it one."
    no_gpu_remedy: str = "Use another backend."


DOCKER = BackendKind(
    "docker",
    "Docker",
    "repro.backends.docker:DockerBackend",
    sandbox=True,
    scratch_in_memory=True,
    no_gpu_reason="It needs a GPU, and Docker has no NVIDIA runtime to give it one.",
    no_gpu_remedy=TOOLKIT_REMEDY,
)
APPTAINER = BackendKind(
    "apptainer",
    "Apptainer",
    "repro.backends.apptainer:ApptainerBackend",
    sandbox=True,
    automatic=False,
    contains_interpreters=True,
)
LOCAL = BackendKind("local", "Local processes", "repro.backends.local:LocalBackend", sandbox=False)

BACKENDS = {kind.name: kind for kind in (DOCKER, APPTAINER, LOCAL)}
"""In the order in which `auto` tries them."""
BACKEND_CHOICES = (AUTO, *BACKENDS)
JOB_BACKENDS = tuple(name for name in BACKENDS if name != DOCKER.name)
"""Those that need no daemon, which a scheduler's job could not control."""


def known_backend(name: str) -> str:
    if name not in BACKENDS:
        raise ValueError(f"there is no backend '{name}'")
    return name
