"""Hugging Face models: fetched once into the cache, and laid out as the hub's own cache for trials with no network."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Literal

from repro.cancellation import abandonable
from repro.environments.store import cache, strangers
from repro.environments.store.downloads import announce
from repro.environments.store.eviction import entries, make_room
from repro.errors import ReproError, Unavailable
from repro.model.base import digest
from repro.model.plan import Model
from repro.progress import Progress

OTHER_FRAMEWORKS = ("*.h5", "*.msgpack", "*.ot", "*.onnx*", "*.tflite", "*.gguf", "*.mlpackage/*", "*openvino*")
PICKLED_WEIGHTS = ("pytorch_model*.bin*", "original/*")
Token = Literal[False] | None
"""As the hub's client takes it: None is the user's own, and False is none."""


def hub_folder(models: Sequence[Model]) -> Path:
    """Where `fetch_models` puts them."""
    return cache.path_of(_hub_entry(models))


def hub_names(name: str) -> list[str]:
    """What a script's name for a model can mean: sentence-transformers puts an organisation before a bare one."""
    return [name] if "/" in name else [name, f"sentence-transformers/{name}", f"cross-encoder/{name}"]


def _hub_entry(models: Sequence[Model]) -> str:
    return "models/hub-" + digest([model.model_dump() for model in models])[:16]


def _entry(name: str, commit: str | None) -> str:
    return "models/" + digest([name, commit])[:16]


def fetch_models(models: Sequence[Model], progress: Progress, *, offline: bool = False) -> list[Model]:
    """The models, each with its commit, kept from eviction from now on. One that has a commit stays at it.

    A stranger's run gets only what anyone may read, whether it is in the cache or not.
    """
    if not models:
        return []
    pinned = [_fetch_as_named(model, progress, offline, False if strangers.at_work() else None) for model in models]

    def make(hub: Path) -> cache.Marker:
        for model in pinned:
            folder = hub / f"models--{model.name.replace('/', '--')}"
            snapshot, files = folder / f"snapshots/{model.commit}", cache.path_of(_entry(model.name, model.commit))
            shutil.copytree(files, snapshot, copy_function=_link, dirs_exist_ok=True)
            for reference in {"main", model.revision}:  # A script that names no revision gets the stated one.
                (folder / "refs" / reference).parent.mkdir(parents=True, exist_ok=True)
                (folder / "refs" / reference).write_text(str(model.commit))
        for path in (hub, *hub.rglob("*")):  # A container's user is not this one.
            path.chmod(0o755 if path.is_dir() else 0o444)
        return {"needs": [_entry(model.name, model.commit) for model in pinned]}

    cache.hold(_hub_entry(pinned))
    cache.ensure(_hub_entry(pinned), make, progress)
    return pinned


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def _fetch_as_named(model: Model, progress: Progress, offline: bool, token: Token) -> Model:
    """Under the hub's name for it, which is where the script's library will look."""
    failures = []
    for name in [model.name] if model.commit else hub_names(model.name):
        try:
            return _fetch(model.model_copy(update={"name": name}), progress, offline, token)
        except Unavailable as error:
            failures.append(error)
    raise failures[0]


def _fetch(model: Model, progress: Progress, offline: bool, token: Token) -> Model:
    commit = model.commit or _commit_of(model, progress, offline, token)

    def make(folder: Path) -> cache.Marker:
        if offline:
            raise _not_cached(model)
        _download(model.name, commit, folder, progress, token)
        return {"model": [model.name, model.revision], "commit": commit, "public": token is False or not _has_token()}

    cache.hold(_entry(model.name, commit))
    marker = cache.ensure(_entry(model.name, commit), make, progress)
    if token is False and not marker.get("public"):
        _check_public(model.name, commit, offline)
    return model.model_copy(update={"commit": commit})


def _has_token() -> bool:
    from huggingface_hub import get_token

    return get_token() is not None


def _check_public(name: str, commit: str, offline: bool) -> None:
    """Ask for each file, since anyone may read a gated model's list of files and its licence."""
    if offline:
        reason = f"The model {name} was fetched with your token, and offline it cannot be shown to be public."
        raise Unavailable(reason, "Run with the network, or add --trust.")
    folder = cache.path_of(_entry(name, commit))
    with _hub_faults(name, False):
        from huggingface_hub import get_hf_file_metadata, hf_hub_url

        for path in filter(Path.is_file, folder.rglob("*")):
            get_hf_file_metadata(hf_hub_url(name, path.relative_to(folder).as_posix(), revision=commit), token=False)


def _commit_of(model: Model, progress: Progress, offline: bool, token: Token) -> str:
    """What the revision means now, or where the hub cannot be asked, what it meant when it was last used."""
    failure = _not_cached(model)
    if not offline:
        try:
            with _hub_faults(model.name, token):
                from huggingface_hub import model_info

                return str(model_info(model.name, revision=model.revision, timeout=30, token=token).sha)
        except Unavailable as error:
            failure = error
    for entry in reversed(entries()):
        marker = cache.read_marker(entry.name) or {}
        name, revision = marker.get("model", (None, None))
        if name == model.name and model.revision in (revision, marker["commit"]):
            progress.note(f"The model {name} is taken from the cache, at {marker['commit'][:10]}.")
            return str(marker["commit"])
    raise failure


def _download(name: str, commit: str, folder: Path, progress: Progress, token: Token) -> None:
    with _hub_faults(name, token):
        from huggingface_hub import hf_hub_download, model_info
        from huggingface_hub.utils.tqdm import disable_progress_bars

        listed = model_info(name, revision=commit, files_metadata=True, timeout=30, token=token).siblings or []
        sizes = {file.rfilename: file.size or 0 for file in listed}
        wanted = files_for_torch(list(sizes))
        total = sum(sizes[path] for path in wanted)
        make_room(total)
        announce({f"{name}/{path}": sizes[path] for path in wanted}, progress)
        disable_progress_bars()
        with progress.task(f"Fetching the model {name}", total or None, "bytes") as advance:
            for path in wanted:
                abandonable(partial(hf_hub_download, name, path, revision=commit, local_dir=folder, token=token))
                advance(sizes[path])
    cache.remove_tree(folder / ".cache")


def files_for_torch(paths: list[str]) -> list[str]:
    """A repository often holds the same weights five times, for as many frameworks."""
    has_safetensors = any(path.endswith(".safetensors") and "/" not in path for path in paths)
    unwanted = OTHER_FRAMEWORKS + (PICKLED_WEIGHTS if has_safetensors else ())
    return [path for path in paths if not any(fnmatch(path, pattern) for pattern in unwanted)]


@contextmanager
def _hub_faults(name: str, token: Token) -> Iterator[None]:
    """The hub's client raises the errors of whichever HTTP library its release uses."""
    try:
        with cache.disk_faults():
            yield
    except ReproError:
        raise
    except Exception as error:
        said = " ".join(str(error).split())[:300]
        needs = "HF_TOKEN" if token is None else "HF_TOKEN, which a stranger's run gets only with --trust"
        raise Unavailable(
            f"The model {name} cannot be fetched from Hugging Face: {said}",
            f"Check its name, its revision and the network. A gated model needs {needs}.",
        ) from error


def _not_cached(model: Model) -> Unavailable:
    reason = f"The model {model.name} is not in the cache, and this run is offline."
    return Unavailable(reason, "Run once with the network.")
