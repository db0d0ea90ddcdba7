"""Reads compressed files, archives, databases, logs and pickles, whose bytes may vary while their values do not.

Each function raises if there is a part that it cannot read.
"""

import bz2
import contextlib
import gzip
import importlib.util
import io
import json
import lzma
import os
import pickle
import re
import tarfile
import zipfile
from typing import Any, Dict, Iterator, List, Tuple

from _repro import logs
from _repro.capture import MOST_READ

_STREAMS: Dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_ONLY_BUILDS_A_VALUE = re.compile(
    r"builtins (set|frozenset|complex|range|slice|bytearray|list|dict|tuple|int|float|str|bool|object)"
    r"|collections (OrderedDict|defaultdict|Counter|deque)|datetime (date|time|datetime|timedelta|timezone)"
    r"|decimal Decimal|fractions Fraction|pathlib\S* (Pure)?PosixPath|uuid UUID|argparse Namespace"
    r"|types SimpleNamespace|_codecs encode|numpy (dtype|ndarray)|numpy\._?core\.\w+ (_reconstruct|scalar|_frombuffer)"
)


def _whole(stream: Any) -> bytes:
    content: bytes = stream.read(MOST_READ + 1)
    if len(content) > MOST_READ:
        raise ValueError("too large")
    return content


def decompressed(path: str, head: bytes) -> bytes:
    with next((way for start, way in _STREAMS.items() if head.startswith(start)), open)(path, "rb") as stream:
        return _whole(stream)


def as_lines(path: str, content: bytes) -> Iterator[str]:
    """`content` is the file's, decompressed."""
    if content.startswith(b"SQLite format 3\0"):
        yield from _rows(path)
    elif content.startswith(b"PK") or content[257:262] == b"ustar":
        for name, member in _members(io.BytesIO(content)):
            yield from (name, member.decode())
    elif "tfevents" in os.path.basename(path) or path.endswith(".wandb"):
        found = logs.Found()
        logs.read_file(path, None, found)
        for name, points in sorted(found.points.items()):
            yield from ("step {} {}: {!r}".format(step, name, value) for _, step, value in points)
    else:
        yield content.decode()


def _members(stream: Any) -> Iterator[Tuple[str, bytes]]:
    if stream.getvalue().startswith(b"PK"):
        with zipfile.ZipFile(stream) as archive:
            yield from ((name, _whole(archive.open(name))) for name in sorted(archive.namelist()))
    else:
        with tarfile.open(fileobj=stream) as tar:
            files = sorted((one for one in tar if one.isfile()), key=lambda one: one.name)
            yield from ((one.name, _whole(tar.extractfile(one))) for one in files)


def _rows(path: str) -> Iterator[str]:
    """A blob is no JSON, and so leaves the database unread."""
    import sqlite3
    from pathlib import Path

    with contextlib.closing(sqlite3.connect(Path(path).absolute().as_uri() + "?immutable=1", uri=True)) as database:
        for (table,) in sorted(database.execute("select name from sqlite_master where type = 'table'")):
            rows = database.execute('select * from "{}"'.format(table.replace('"', '""')))
            names = [column[0] for column in rows.description]
            yield "table " + table
            yield from (json.dumps(dict(zip(names, row)), ensure_ascii=False) for row in rows)


class _Inert:
    """Stands for a class or a function of the program, and keeps what it is given."""

    def __new__(cls, *arguments: Any, **named: Any) -> "_Inert":
        made = super().__new__(cls)
        vars(made).update(named, arguments=arguments, type=cls.__name__)
        return made

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state if isinstance(state, dict) else {"state": state})


class _ValuesOnly(pickle.Unpickler):
    """Runs no code that the file names. A library's objects change with its releases, and are refused."""

    def __init__(self, stream: Any, folder: str) -> None:
        super().__init__(stream)
        self._folder = folder

    def find_class(self, module: str, name: str) -> Any:
        if _ONLY_BUILDS_A_VALUE.fullmatch("{} {}".format(module.replace("__builtin__", "builtins"), name)):
            return super().find_class(module, name)
        found = None if module == "__main__" else importlib.util.find_spec(module.partition(".")[0])
        if found and not (found.origin or self._folder).startswith(self._folder):
            raise pickle.UnpicklingError(module)
        return type(name, (_Inert,), {})


def unpickled(content: bytes, folder: str) -> Any:
    """`folder` holds the program's own modules. A file may hold several objects."""
    stream = io.BytesIO(content)
    objects: List[Any] = []
    while stream.tell() < len(content):
        objects.append(_ValuesOnly(stream, folder).load())
    return objects if len(objects) > 1 else objects[0]
