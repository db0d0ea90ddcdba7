"""What a developer's machine has beside Python's packages. An environment is supplied with each when it needs it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

MANYLINUX_LIBRARIES = (
    *("libstdc++.so.6", "libgcc_s.so.1", "libgomp.so.1", "libatomic.so.1", "libz.so.1", "libexpat.so.1", "libGL.so.1"),
    *("libX11.so.6", "libXext.so.6", "libXrender.so.1", "libICE.so.6", "libSM.so.6"),
    *("libglib-2.0.so.0", "libgobject-2.0.so.0", "libgthread-2.0.so.0"),
)
"""What a wheel may expect of the system, beside glibc."""
UNLOADABLE = ": cannot open shared object file"


@dataclass(frozen=True)
class Supply:
    title: str
    packages: tuple[str, ...] = ()
    """From conda."""
    complaint: str = ""
    """A pattern for the errors of programs that lack it."""
    programs: tuple[str, ...] = ()
    """A trial that calls one of these needs it, whether or not it then fails."""
    wheel: str | None = None
    """A package from PyPI, in the release that suits the rest."""


def _not_found(*programs: str) -> str:
    name = "(?:{})".format("|".join(map(re.escape, programs)))
    return rf"No such file or directory: '{name}'|(?<![\w.+-]){name}: (?:command )?not found|'which', '{name}'"


_COMPILERS = tuple(prefix + name for prefix in ("", "x86_64-conda-linux-gnu-") for name in ("gcc", "g++", "cc", "c++"))
BUILD_TOOLS = Supply(
    "ninja and make",
    ("ninja", "make"),
    rf"Ninja is required to load C\+\+ extensions|{_not_found('ninja', 'make')}",
    ("ninja", "make"),
)
COMPILERS = Supply(
    "a C and C++ compiler",
    ("gcc", "gxx", *BUILD_TOOLS.packages),
    rf"No working C\+\+ compiler found|Failed to find C compiler|{_not_found(*_COMPILERS)}",
    _COMPILERS,
)
NVCC = Supply(
    "CUDA's compiler",
    COMPILERS.packages,
    r"CUDA_HOME environment variable is not set|\bnvcc: (?:command )?not found|No such file or directory: '\S*nvcc'"
    r"|fatal error: (?:cuda_runtime(?:_api)?|crt/\w+|cusparse|cublas_v2|cusolverDn)\.h: No such file",
)
LIBRARIES = Supply(
    "the system libraries that wheels rely on",
    (
        *("libstdcxx-ng", "libgcc-ng", "libzlib", "libexpat", "libgl", "libglib"),
        *("xorg-libx11", "xorg-libxext", "xorg-libxrender", "xorg-libice", "xorg-libsm"),
    ),
    "(?:{}){}".format("|".join(map(re.escape, MANYLINUX_LIBRARIES)), UNLOADABLE),
)
GIT = Supply("git", ("git",), rf"Bad git executable|command git not found|{_not_found('git')}")
SUPPLIES = (COMPILERS, BUILD_TOOLS, NVCC, LIBRARIES, GIT)


def supplies_for(errors: str, called: Iterable[str] = ()) -> list[Supply]:
    """Those that a program lacked which gave these errors, or called these programs in vain."""
    called = set(called)
    return [one for one in SUPPLIES if called.intersection(one.programs) or re.search(one.complaint, errors)]
