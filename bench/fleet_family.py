"""The family `fleet`: a remote cache on nginx, against compiling. It needs no GPU."""

import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from fleet_servers import nginx, start_relay
from tables import Case, Results

TRIALS = 5
ROUND_TRIP = 0.05
COLD_PROCESSES = 200
ALTERED_OBJECTS = 1000


def case_of(name: str, us: float, baseline: float) -> Case:
    return {"family": "fleet", "name": name, "us": us, "floor_us": baseline, "problem": {}, "peers": {}}


def require(holds: bool, what: object) -> None:
    if not holds:
        raise SystemExit(f"The family fleet went wrong: {what}")


class Fleet:
    """Machines with empty caches, and their one server."""

    def __init__(self, bench: Path, directory: Path, port: int) -> None:
        self.bench = bench
        self.tool = bench.with_name("kiln")
        self.directory = directory
        self.port = port
        self.key = subprocess.run(
            [self.tool, "key", "generate", directory / "ci"], capture_output=True, text=True, check=True
        ).stdout.strip()
        self.signing = {"KILN_REMOTE_SIGNING_KEY": str(directory / "ci.key")}

    def environment(self, port: int | None, **more: str) -> dict[str, str]:
        """Without a port, the machine has no remote cache."""
        own = {name: value for name, value in os.environ.items() if not name.startswith("KILN_REMOTE")}
        remote = {"KILN_REMOTE": f"http://127.0.0.1:{port}", "KILN_REMOTE_KEYS": self.key, "no_proxy": "*"}
        return own | (remote if port else {}) | more

    def start_warming(self, environment: dict[str, str], *flags: str) -> subprocess.Popen[bytes]:
        cache = tempfile.mkdtemp(dir=self.directory)
        return subprocess.Popen(
            [self.tool, "warm", "--arch", "9.0", "--json", "--cache-dir", cache, *flags],
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )

    def warm(self, environment: dict[str, str], *flags: str) -> tuple[Any, float]:
        """Returns the command's report, and the microseconds of its whole process."""
        start = time.perf_counter()
        output = self.start_warming(environment, *flags).communicate()[0]
        return json.loads(output), (time.perf_counter() - start) * 1e6

    def requests(self) -> int:
        return len((self.directory / "access.log").read_text().splitlines())

    def measure_set(self, how: str, port: int, binaries: int, compiling: float) -> Case:
        before = self.requests()
        trials = [self.warm(self.environment(port)) for _ in range(TRIALS)]
        require(all(report["fetched"] == binaries for report, _ in trials), trials)
        name = f"{binaries} built-in binaries {how}, in {(self.requests() - before) / TRIALS:g} request(s)"
        return case_of(name, statistics.median(us for _, us in trials), compiling)

    def small_kernels(self, environment: dict[str, str], mode: str) -> dict[str, float]:
        command = [str(self.bench), "--small-kernels", tempfile.mkdtemp(dir=self.directory), mode]
        printed = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
        times: dict[str, float] = json.loads(printed)
        return times

    def measure_hit(self) -> Case:
        self.small_kernels(self.environment(self.port, **self.signing), "push")
        hits = self.small_kernels(self.environment(self.port), "get")
        require(hits["compiles"] == 0, hits)
        compiles = self.small_kernels(self.environment(None), "get")
        return case_of("one small kernel on an open connection", hits["us"], compiles["us"])

    def measure_crowd(self, binaries: int, compiling: float) -> Case:
        # On a few cores, each process waits long for its turn.
        environment = self.environment(self.port, KILN_REMOTE_WAIT="10min", KILN_REMOTE_TIMEOUT="10min")
        start = time.perf_counter()
        processes = [self.start_warming(environment) for _ in range(COLD_PROCESSES)]
        fetched = [json.loads(it.communicate()[0])["fetched"] for it in processes]
        us = (time.perf_counter() - start) * 1e6 / COLD_PROCESSES
        require(fetched == [binaries] * COLD_PROCESSES, fetched)
        return case_of(f"{COLD_PROCESSES} cold processes at once, each: none compiles", us, compiling)

    def measure_altered(self, binaries: int, compiling: float) -> Case:
        """Flips a bit of every object on the server, again and again. This spoils the server."""
        files = {path: path.read_bytes() for path in (self.directory / "data/ac").iterdir()}
        bits = random.Random(1)
        times: list[float] = []
        while len(times) * binaries < ALTERED_OBJECTS:
            for path, original in files.items():
                altered = bytearray(original)
                altered[bits.randrange(len(altered))] ^= 1 << bits.randrange(8)
                path.write_bytes(b"" if original.startswith(b"kiln-pack") else altered)
            report, us = self.warm(self.environment(self.port, KILN_NVRTC="none"))
            require(report["failed"] == binaries, report)
            times.append(us)
        name = f"refusing the set, {len(times) * binaries} altered objects in all: none loads"
        return case_of(name, statistics.median(times), compiling)


def measure(bench: Path) -> Results:
    with tempfile.TemporaryDirectory() as name, nginx(Path(name)) as port:
        fleet = Fleet(bench, Path(name), port)
        report, compiling = fleet.warm(fleet.environment(None))
        binaries = report["compiled"]
        pushed, _ = fleet.warm(fleet.environment(port, **fleet.signing), "--push")
        require(pushed["pushed"] == binaries, pushed)

        far = start_relay(port, ROUND_TRIP)
        cases = [
            fleet.measure_set("on loopback", port, binaries, compiling),
            fleet.measure_set(f"with {ROUND_TRIP * 1e3:g} ms of delay", far, binaries, compiling),
            fleet.measure_hit(),
            fleet.measure_crowd(binaries, compiling),
            fleet.measure_altered(binaries, compiling),
        ]
    cores = len(os.sched_getaffinity(0))
    return {
        "gpu": f"No GPU, {cores} cores",
        "cuda": "",
        "copy_gb_per_s": 0,
        "peer_versions": {},
        "cases": cases,
    }
