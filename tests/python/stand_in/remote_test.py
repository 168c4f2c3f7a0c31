"""A remote cache, on a server that the test runs on loopback."""

import http.server
import subprocess
import threading

import pytest
from stand_in import BUILD, run


class Store(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(
            *((200, self.server.objects[self.path]) if self.path in self.server.objects else (404, b""))
        )

    def do_PUT(self):
        self.server.objects[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(201, b"")

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def url(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Store) as server:
        server.objects = {}
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_what_one_machine_pushes_another_launches_without_nvrtc(url, tmp_path):
    key = subprocess.check_output(
        [BUILD / "python/kiln/bin/kiln", "key", "generate", tmp_path / "ci"], text=True
    ).strip()
    program = 'kiln.Program("__global__ void k(int) {}")'
    pushing = f"""
    import kiln
    kiln.configure(cache_dir="{tmp_path}/a", remote="{url}", remote_signing_key="{tmp_path}/ci.key")
    print(kiln.warm({program}, arch="9.0", push=True).pushed)
    """
    assert run(pushing) == "1\n"

    launching = f"""
    import kiln
    remote = dict(remote="{url}", remote_keys=["{key}"], remote_timeout=60)
    kiln.configure(cache_dir="{tmp_path}/b", nvrtc="none", **remote)
    print(kiln.warm({program}, arch="9.0", check_only=True, remote=True).missing)
    {program}.kernel("k").launch(1, grid=1, block=1)
    print(kiln.counters().remote_hits)
    """
    assert run(launching) == "0\n1\n"
