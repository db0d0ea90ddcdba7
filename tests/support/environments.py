"""A real environment that is quick to build, and channels, indexes and repositories made in folders."""

import functools
import io
import json
import os
import subprocess
import sys
import tarfile
import zipfile
from datetime import datetime
from urllib.parse import quote

from repro.environments.locking.locks import obtain_lock
from repro.files import sha256_of, write_whole
from repro.model.environment import Build, EnvironmentSpec
from repro.model.versions import series
from repro.progress import SILENT

TINY = EnvironmentSpec(python="3.11")


@functools.cache
def tiny_lock():
    """Python and nothing else, from conda-forge. Mark the test `registry`."""
    return obtain_lock("tiny", TINY, None, SILENT)


def conda_package(
    channel, name, version, build="0", *, files=None, links=None, depends=(), day=None, paths=None, subdir="linux-64"
):
    """Add a package to the channel in a folder. `paths` overrides what it says that it holds."""
    index = {"name": name, "version": version, "build": build, "build_number": 0, "depends": list(depends)}
    index["subdir"] = subdir
    if day:
        index["timestamp"] = int(datetime.fromisoformat(f"{day}T12:00Z").timestamp() * 1000)
    files, links = files or {}, links or {}
    listed = [
        {"_path": path, "path_type": "softlink" if path in links else "hardlink"} for path in paths or files | links
    ]
    info = {"info/index.json": json.dumps(index), "info/paths.json": json.dumps({"paths": listed, "paths_version": 1})}
    file = channel / subdir / f"{name}-{version}-{build}.tar.bz2"
    file.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(file, "w:bz2") as archive:
        for path, text in (info | files).items():
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(text.encode()), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
        for path, target in links.items():
            member = tarfile.TarInfo(path)
            member.type, member.linkname = tarfile.SYMTYPE, target
            archive.addfile(member)
    for platform in ("noarch", "linux-64"):
        if not (listing := channel / platform / "repodata.json").exists():
            write_whole(listing, json.dumps({"info": {"subdir": platform}, "packages": {}}))
    listing = channel / subdir / "repodata.json"
    repodata = json.loads(listing.read_text())
    repodata["packages"][file.name] = index | {"sha256": sha256_of(file), "size": file.stat().st_size}
    write_whole(listing, json.dumps(repodata))


def fake_python(channel, version):
    """A launcher for the Python that runs the tests, which reports `version` and sees only its own prefix."""
    site = f"lib/python{series(version)}/site-packages"
    launcher = (
        f'#!/bin/sh\nPYTHONPATH="$PYTHONPATH:$CONDA_PREFIX/{site}" exec {os.path.realpath(sys.executable)} "$@"\n'
    )
    pretend = f"import platform, sys\nplatform.python_version = lambda: {version!r}\n"
    pretend += "sys.path[:] = [path for path in sys.path if not path.startswith(sys.prefix) or '-packages' not in path]"
    conda_package(channel, "python", version, files={"bin/python": launcher, f"{site}/sitecustomize.py": pretend})


def fake_torch_files(version, cuda):
    return {
        "torch/__init__.py": "from torch import version\nfrom torch.version import __version__\n"
        "class _C:\n    _cuda_getArchFlags = lambda: 'sm_70 sm_86 compute_86'\n",
        "torch/version.py": f"__version__ = {version!r}\ncuda = {cuda!r}\n",
    }


def fake_torch(channel, version, build, python, cuda=None, depends=()):
    files = {f"lib/python{python}/site-packages/{path}": text for path, text in fake_torch_files(version, cuda).items()}
    conda_package(channel, "pytorch", version, build, files=files, depends=[f"python {python}.*", *depends])


def fake_channel(channel):
    """Pythons, numpy, what an image's root is locked from, and torch under both styles of build string."""
    for version in ("3.9.13", "3.9.20", "3.11.4", "3.12.1"):
        fake_python(channel, version)
    for name, version in (("sysroot_linux-64", "2.28"), ("bash", "5"), ("coreutils", "9"), ("grep", "3"), ("sed", "4")):
        conda_package(channel, name, version)
    for version, day in (("1.21.5", "2022-01-01"), ("1.26.4", "2024-02-01"), ("2.1.0", "2024-08-01")):
        conda_package(channel, "numpy", version, "py_0", day=day)
    fake_torch(channel, "1.12.1", "cpu_py39h0_1", "3.9")
    fake_torch(channel, "1.12.1", "py3.9_cuda11.3_cudnn8.3.2_0", "3.9", "11.3")
    fake_torch(channel, "1.12.1", "cuda112py39h0_1", "3.9", "11.2")
    fake_torch(channel, "2.4.0", "cpu_mkl_py39h0_1", "3.9")
    fake_torch(channel, "2.4.0", "cpu_mkl_py311h0_1", "3.11")
    fake_torch(channel, "2.4.1", "cpu_generic_py311h0_1", "3.11")
    fake_torch(channel, "2.4.1", "cpu_mkl_py39h0_1", "3.9")
    fake_torch(channel, "2.10.0", "cpu_mkl_py312_h0_1", "3.12")
    fake_torch(channel, "2.10.0", "cuda129_mkl_py312_h0_1", "3.12", "12.9")
    return channel


def wheel(index, name, version, *, files=None, requires=(), tag="py3-none-any", day=None, yanked=False, build=""):
    """Add a wheel to the index in a folder."""
    info = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    content = (files or {f"{name}.py": f"VERSION = {version!r}\n"}) | {
        f"{info}/METADATA": metadata + "".join(f"Requires-Dist: {text}\n" for text in requires),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    content[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*content, f"{info}/RECORD"])
    (index / name).mkdir(parents=True, exist_ok=True)
    file = "-".join(filter(None, (name, version, build, tag))) + ".whl"
    with zipfile.ZipFile(index / name / file, "w") as archive:
        for path, text in content.items():
            archive.writestr(path, text)
    _list_file(index / name, file, day, yanked)


def sdist(index, name, version, files, day=None):
    """Add a source distribution to the index in a folder."""
    (index / name).mkdir(parents=True, exist_ok=True)
    with tarfile.open(index / name / f"{name}-{version}.tar.gz", "w:gz") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(f"{name}-{version}/{path}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    _list_file(index / name, f"{name}-{version}.tar.gz", day)


def _list_file(folder, name, day=None, yanked=False):
    more = (f' data-upload-time="{day}T12:00:00Z"' if day else "") + (' data-yanked=""' if yanked else "")
    with (folder / "index.html").open("a") as page:
        page.write(f'<a href="{quote(name)}"{more}>{name}</a>\n')


def git(repository, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "protocol.file.allow=always"]
    return subprocess.check_output(["git", "-C", repository, *identity, *arguments], text=True).strip()


def commit(repository, files):
    """Commit `files`, making the repository if need be, and return the hash."""
    for path, text in files.items():
        write_whole(repository / path, text)
    if not (repository / ".git").exists():
        git(repository, "init", "-q", "-b", "main")
    git(repository, "add", ".")
    git(repository, "commit", "-qm", "Change")
    return git(repository, "rev-parse", "HEAD")


def python_package(name, code):
    return {
        "setup.py": f"from setuptools import setup\nsetup(name={name!r}, py_modules=[{name!r}])",
        f"{name}.py": code,
    }


C_EXTENSION = {
    "setup.py": """
import os, sys
from setuptools import Extension, setup
wanted = "--c_ext" in sys.argv
if wanted:
    sys.argv.remove("--c_ext")
answer = Extension("answer_C", ["answer.c"], define_macros=[("ANSWER", os.environ.get("ANSWER", "0"))])
setup(name="answer", py_modules=["answer"], ext_modules=[answer] * wanted)
""",
    "pyproject.toml": '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n',
    "answer.py": "",
    "answer.c": """
#include <Python.h>
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "answer_C"};
PyMODINIT_FUNC PyInit_answer_C(void) {
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "VALUE", ANSWER);
  return module;
}
""",
}
C_BUILD = Build(args=["--config-settings=--build-option=--c_ext"], env={"ANSWER": "42"})


def says(stack, code, client=None):
    """What `code` prints in a built environment: in a bare local process, or in a locked-down container."""
    command = [*stack.python, "-c", code]
    if client is None:
        return subprocess.check_output(command, env={"PATH": "/usr/bin:/bin"} | stack.env, text=True).strip()
    limits = {"read_only": True, "network_mode": "none", "user": "4321:4321", "cap_drop": ["ALL"]}
    return client.containers.run(stack.image, entrypoint=command, remove=True, **limits).decode().strip()
