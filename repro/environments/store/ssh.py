"""A Docker engine on another machine, through the user's own `ssh` with its keys, aliases and jump hosts.

The SDK's transports need paramiko, and one ignores ProxyJump while the other ignores timeouts. So each connection to a
local socket is handed to `ssh HOST docker system dial-stdio`, as Docker's own command does.
"""

import atexit
import functools
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from pathlib import Path
from urllib.parse import urlsplit

from repro.errors import MachineFailure

_REMEDY = "`ssh HOST docker version` must work without a password, and without a question about the host's key."


def engine_address() -> str | None:
    """The ssh:// address that DOCKER_HOST or Docker's current context names."""
    from docker.context import ContextAPI

    address = os.environ.get("DOCKER_HOST") or ContextAPI.kwargs_from_context().get("base_url", "")
    return address if address.startswith("ssh://") else None


@functools.cache
def relay(address: str) -> str:
    """The address of a socket that leads to that engine, for as long as this process lives."""
    folder = Path(tempfile.mkdtemp(prefix="repro-ssh-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    parts = urlsplit(address)
    # One login serves many connections, and ends by itself soon after the last.
    options = [
        "BatchMode=yes",
        "ConnectTimeout=15",
        "ServerAliveInterval=15",
        "ControlMaster=auto",
        "ControlPersist=10",
    ]
    command = ["ssh", "-T", *(f"-o{option}" for option in options), "-S", str(folder / "login"), "--"]
    command += [f"ssh://{parts.netloc}", "docker", *([f"--host=unix://{parts.path}"] if parts.path.strip("/") else [])]
    _check([*command, "version"], address, folder / "errors")
    listener = socket.create_server(str(folder / "engine"), family=socket.AF_UNIX, backlog=64)
    threading.Thread(target=_hand_over, args=(listener, [*command, "system", "dial-stdio"]), daemon=True).start()
    return f"unix://{folder / 'engine'}"


def _check(command: list[str], address: str, errors: Path) -> None:
    try:
        with errors.open("wb") as said:  # The login would keep a pipe open.
            done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=said)
    except FileNotFoundError as error:
        raise MachineFailure(f"{address} needs ssh, which is not installed.", "Install OpenSSH's client.") from error
    if done.returncode:
        reason = " ".join(errors.read_text(errors="replace").split())[-400:]
        raise MachineFailure(f"No Docker engine answers at {address}: {reason}", _REMEDY)


def _hand_over(listener: socket.socket, command: list[str]) -> None:
    while True:
        with listener.accept()[0] as connection:
            # In a session of its own, so that after Ctrl-C the containers can still be removed.
            end = connection.fileno()
            ssh = subprocess.Popen(command, stdin=end, stdout=end, stderr=subprocess.DEVNULL, start_new_session=True)
        threading.Thread(target=ssh.wait, daemon=True).start()
