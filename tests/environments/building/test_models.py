"""Hugging Face models, from a hub that the test serves."""

import hashlib
import json
import threading
from contextlib import nullcontext
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from repro.environments.building.models import fetch_models, files_for_torch
from repro.environments.store.cache import releasing_holds
from repro.environments.store.strangers import kept_apart
from repro.errors import Unavailable
from repro.model.plan import Model, Plan
from repro.model.run import Run
from repro.progress import SILENT
from tests.support.project import Project

FILES = {"config.json": b"{}", "model.safetensors": b"weights", "pytorch_model.bin": b"again", "tf_model.h5": b"again"}
SCRIPT = """
    folder = os.path.join(os.environ["HF_HUB_CACHE"], "models--org--tiny")
    snapshot = os.path.join(folder, "snapshots", open(os.path.join(folder, "refs/main")).read())
    assert os.environ["HF_HUB_OFFLINE"] == "1" and "-models" not in P
    assert sorted(os.listdir(snapshot)) == ["config.json", "model.safetensors"]
    say(value=len(open(os.path.join(snapshot, "model.safetensors")).read()))
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.tokens.add(self.headers["Authorization"])
        known = "/org/tiny" in self.path or "/sentence-transformers/mini" in self.path
        info = {"id": "org/tiny", "sha": self.server.commit, "siblings": [{"rfilename": name} for name in FILES]}
        name = self.path.rpartition("/")[2]
        body = json.dumps(info).encode() if self.path.startswith("/api/") else FILES.get(name, b"")
        tag = f'"{hashlib.sha256(body).hexdigest()}"'
        refused = self.server.gated and name == "model.safetensors" and not self.headers["Authorization"]
        self.send_response(401 if refused else 200 if known else 404)
        for header, value in {"Content-Length": len(body), "ETag": tag, "X-Repo-Commit": info["sha"]}.items():
            self.send_header(header, str(value))
        self.end_headers()
        if self.command == "GET":
            self.server.fetched += [name] if name in FILES else []
            self.wfile.write(body)

    do_GET = do_HEAD

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.commit, server.fetched, server.tokens, server.gated = "a" * 40, [], set(), False
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def project_with(model, hub, folder, script=SCRIPT):
    project = Project(folder, script, models=[model])
    project.env |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "REPRO_CACHE": str(folder / "cache")}
    project.env |= {"HF_HOME": str(folder / "hf"), "HF_HUB_DISABLE_TELEMETRY": "1"}
    return project


@pytest.mark.slow
def test_a_model_is_fetched_once_and_its_commit_is_recorded(hub, tmp_path):
    project = project_with("org/tiny", hub, tmp_path)
    for flags in ([], ["--offline"]):
        project.out = tmp_path / f"out{len(flags)}"
        assert project.run(*flags)["baseline"] == len(b"weights")
        plan = json.loads((project.out / "plan.json").read_text())
        assert plan["scenarios"][0]["program"]["models"][0]["commit"] == "a" * 40
    assert hub.fetched == ["config.json", "model.safetensors"]


@pytest.mark.slow
def test_a_bare_name_is_laid_out_where_sentence_transformers_looks(hub, tmp_path):
    project = project_with("mini", hub, tmp_path, SCRIPT.replace("org--tiny", "sentence-transformers--mini"))
    assert project.run()["baseline"] == len(b"weights")


@pytest.mark.slow
def test_a_model_that_is_not_there_is_not_run(hub, tmp_path):
    claim = project_with("org/absent", hub, tmp_path).run()
    assert claim["verdict"] == "not_run"
    assert "The model org/absent cannot be fetched" in claim["reason"]


@pytest.mark.slow
@pytest.mark.parametrize("gated", [False, True])
def test_a_stranger_gets_only_what_anyone_may_read(hub, tmp_path, monkeypatch, gated):
    hub.gated = gated
    address = f"http://127.0.0.1:{hub.server_port}"
    monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", address)
    monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", address)
    template = address + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setenv("HF_TOKEN", "made-up")
    monkeypatch.setenv("REPRO_CACHE", str(tmp_path))
    models = [Model.stated("org/tiny")]
    theirs = Run(Plan(run="theirs", created="", tool="", command="", environments={}, scenarios=[]))
    with releasing_holds():
        fetch_models(models, SILENT)
        assert hub.tokens - {None} == {"Bearer made-up"}
        hub.tokens.clear()
        with kept_apart(theirs), pytest.raises(Unavailable):
            fetch_models(models, SILENT, offline=True)
        with kept_apart(theirs), pytest.raises(Unavailable) if gated else nullcontext():
            fetch_models(models, SILENT)
    assert (hub.fetched, hub.tokens) == (["config.json", "model.safetensors"], {None})


def test_pickled_weights_are_taken_only_without_safetensors():
    assert files_for_torch(["pytorch_model.bin", "onnx/model.onnx", "vocab.txt"]) == ["pytorch_model.bin", "vocab.txt"]
