"""The input and output of a worker in a Docker container."""

import socket
import struct
import time
from contextlib import suppress
from typing import Any

from docker.errors import DockerException, NotFound

from repro.backends.base import Launch
from repro.backends.containers import places_for
from repro.environments.store import engine

_STDERR = 2


class AttachedContainer:
    def __init__(self, api: Any, identity: str, launch: Launch) -> None:
        self.places = places_for(launch)
        self._api, self._identity = api, identity
        self._attachment = api.attach_socket(identity, params={"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
        self._socket: socket.socket = getattr(self._attachment, "_sock", self._attachment)
        self._errors = b""

    def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    def receive(self, timeout: float) -> bytes:
        self._socket.settimeout(timeout)
        while len(header := self._read(8)) == 8:
            stream, length = struct.unpack(">BxxxL", header)
            if stream == _STDERR:
                self._errors = (self._errors + self._read(length))[-4000:]
            elif length:
                return self._read(length)
        return b""

    def _read(self, length: int) -> bytes:
        data = b""
        with suppress(ConnectionError):
            while len(data) < length and (chunk := self._socket.recv(length - len(data))):
                data += chunk
        return data

    def stderr_tail(self) -> str:
        # An engine that is shutting down stops its containers first, and answers for a moment longer.
        time.sleep(1)
        with engine.engine_faults():
            self._api.ping()
        return self._errors.decode(errors="replace")

    def close_input(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.close_input()
        self._attachment.close()
        self._socket.close()
        with suppress(NotFound, DockerException, OSError):
            self._api.kill(self._identity)
