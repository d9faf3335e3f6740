"""A hub that cannot be reached, or that refuses a model. The hub is a server on this machine."""

import http.server
import json
import shutil
import socket
import threading

import huggingface_hub.constants
import pytest

import logitbook

COMMIT = "a" * 40


@pytest.fixture
def hub_at(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")

    def point(port):
        address = f"http://127.0.0.1:{port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", address)
        monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)

    return point


def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Gate(http.server.BaseHTTPRequestHandler):
    """As on the hub, a gated model's description is public and its files are not."""

    def do_GET(self):
        file = {"rfilename": "config.json", "path": "config.json", "type": "file", "size": 2, "oid": COMMIT}
        described = [file] if "/tree/" in self.path else {"id": "lab/model", "sha": COMMIT, "siblings": [file]}
        is_public = self.path.startswith("/api/")
        self.send_response(200 if is_public else 401)
        if not is_public:
            self.send_header("X-Error-Code", "GatedRepo")
        self.end_headers()
        self.wfile.write(json.dumps(described).encode() * is_public)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.mark.parametrize("timeout", [10, 1_500_000_000])
def test_a_gated_model_says_how_to_get_it(hub_at, timeout, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", timeout)
    with http.server.HTTPServer(("127.0.0.1", 0), Gate) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hub_at(server.server_port)
        with pytest.raises(logitbook.InputError, match=r"lab/model is gated.*hf auth login"):
            logitbook.score(["One."], "lab/model")
        server.shutdown()


def test_with_no_network_a_new_model_is_refused_and_a_cached_one_runs(hub_at, folder, tmp_path):
    hub_at(closed_port())
    with pytest.raises(logitbook.LogitbookError, match=r"'lab/model' .* the hub cannot be reached"):
        logitbook.score(["One."], "lab/model")
    cached = tmp_path / "hub/models--lab--model"
    (cached / "refs").mkdir(parents=True)
    (cached / "refs/main").write_text(COMMIT)
    shutil.copytree(folder, cached / "snapshots" / COMMIT)
    assert len(logitbook.score(["One."], "lab/model")) == 1
