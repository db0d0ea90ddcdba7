"""An image registry of the tests' own."""

import json
import os
import urllib.request
from contextlib import ExitStack, contextmanager

from tests.support.slurm import daemon, free_port, until


@contextmanager
def registry(folder, client):
    """Debian's docker-registry on loopback, which Docker trusts without TLS. Gives a repository's address."""
    address = f"127.0.0.1:{free_port()}"
    settings = {"version": "0.1", "storage": {"filesystem": {"rootdirectory": str(folder)}}, "http": {"addr": address}}
    (folder / "registry.yaml").write_text(json.dumps(settings))

    def answers():
        try:
            return urllib.request.urlopen(f"http://{address}/v2/").status
        except OSError:
            return False

    with ExitStack() as stack:
        command = ["docker-registry", "serve", str(folder / "registry.yaml")]
        stack.enter_context(daemon(command, folder / "log", {"PATH": os.environ["PATH"]}))
        until(answers)
        try:
            yield f"{address}/runner"
        finally:
            for tag in [tag for image in client.images.list() for tag in image.tags if tag.startswith(f"{address}/")]:
                client.images.remove(tag)
