"""The servers of the family `fleet`, all on loopback: nginx, and a relay that adds a delay."""

import asyncio
import contextlib
import os
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path

CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{ worker_connections 4096; }}
http {{
  access_log access.log; log_not_found off; sendfile on;
  client_body_temp_path body; proxy_temp_path body;
  fastcgi_temp_path body; uwsgi_temp_path body; scgi_temp_path body;
  server {{
    listen 127.0.0.1:{port};
    root data; dav_methods PUT; create_full_put_path on; client_max_body_size 512m;
  }}
}}
"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextlib.contextmanager
def nginx(directory: Path) -> Iterator[int]:
    """Serves `directory`/data and yields the port. Each request adds a line to `directory`/access.log."""
    program = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")
    if program is None:
        raise SystemExit("The family fleet needs nginx.")

    port = free_port()
    (directory / "nginx.conf").write_text(CONFIGURATION.format(port=port))
    with subprocess.Popen([program, "-p", directory, "-c", directory / "nginx.conf"]) as server:
        try:
            while not (directory / "nginx.pid").exists() and server.poll() is None:
                time.sleep(0.01)
            yield port
        finally:
            server.terminate()


async def _forward(source: asyncio.StreamReader, sink: asyncio.StreamWriter, seconds: float) -> None:
    loop = asyncio.get_running_loop()
    with contextlib.suppress(ConnectionError):
        while data := await source.read(1 << 20):
            loop.call_later(seconds, sink.write, data)
    loop.call_later(seconds, sink.close)


def start_relay(port: int, round_trip: float) -> int:
    """Returns a port that leads to `port`, on which connecting and each exchange take `round_trip` longer."""
    listener = socket.create_server(("127.0.0.1", 0))

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await asyncio.sleep(round_trip)
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(
            _forward(reader, far_writer, round_trip / 2), _forward(far_reader, writer, round_trip / 2)
        )

    async def serve() -> None:
        await (await asyncio.start_server(relay, sock=listener)).serve_forever()

    threading.Thread(target=lambda: asyncio.run(serve()), daemon=True).start()
    return int(listener.getsockname()[1])
