"""What only a whole process can show: its import, options, signals, forks and exit."""

import contextlib
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from stand_in import BUILD, run, start

LAUNCH = """
import kiln
program = kiln.Program("__global__ void k(int) {}")
def launch(): program.kernel("k").launch(1, grid=1, block=1)
"""

# Each level doubles the work of the compiler's front end.
ENDLESS = """
import kiln
program = kiln.Program('''
template <int N, long long M> struct Tree {
  enum { value = Tree<N - 1, 2 * M>::value + Tree<N - 1, 2 * M + 1>::value };
};
template <long long M> struct Tree<0, M> { enum { value = 0 }; };
__global__ void k(int* out) { *out = Tree<30, 1>::value; }''')
"""


def parents():
    """Returns the parent of each process that is running."""
    found = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, ValueError):
            state, parent = stat.read_bytes().rpartition(b")")[2].split()[:2]
            if state != b"Z":
                found[int(stat.parent.name)] = int(parent)
    return found


def wait_until(condition):
    end = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < end
        time.sleep(0.01)
    return result


def test_importing_loads_no_library_and_starts_no_thread():
    script = """
    import os, sys
    before = set(sys.modules)
    import kiln
    kiln.Program("__global__ void k() {}").kernel("k")
    assert not {"typing", "logging", "re", "torch", "numpy"} & (set(sys.modules) - before)
    import kiln.ops
    assert len(os.listdir("/proc/self/task")) == 1
    print(open("/proc/self/maps").read())
    """
    libraries = run(script)
    assert "_native" in libraries
    assert not any(it in libraries for it in ("libcuda", "libnvrtc", "libtorch"))


def test_making_modules_and_optimizers_touches_no_gpu():
    script = """
    import sys, torch, kiln.torch
    assert "torch._dynamo" not in sys.modules
    optimizer = kiln.torch.AdamW(kiln.torch.LayerNorm(8).parameters())
    try:
        kiln.torch.layer_norm(torch.ones(2, 8), [8])
    except ValueError as error:
        print(error)
    """
    assert run(script, STAND_IN_FORBID_INIT=1) == "layer_norm: input is on cpu, but must be on a CUDA GPU\n"


@pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="this machine has a driver")
def test_without_a_driver_a_launch_says_so():
    script = LAUNCH + "try: launch()\nexcept kiln.Error as error: print(error.code, error)"
    assert run(script, LD_LIBRARY_PATH="").startswith("no_driver the NVIDIA driver was not found")


def test_a_recording_warms_a_cache_that_needs_no_compile(tmp_path):
    manifest, cache = tmp_path / "app.json", tmp_path / "cache"
    run(LAUNCH + "launch()", KILN_RECORD=manifest)
    assert json.loads(manifest.read_text())["programs"]
    subprocess.run(
        [sys.executable, "-m", "kiln", "warm", manifest, "--arch", "9.0", "--cache-dir", cache], check=True
    )

    script = f"""
kiln.configure(cache_dir={str(cache)!r}, on_miss="error")
assert kiln.preload({str(manifest)!r}).wait()
launch()
print(kiln.counters().compiles, kiln.counters().disk_hits, "libnvrtc" in open("/proc/self/maps").read())
"""
    assert run(LAUNCH + script) == "0 1 False\n"


def test_warming_counts_and_reports_its_progress(tmp_path):
    script = """
seen = []
print(*kiln.warm(program, arch="8.0;9.0", check_only=True))
print(*kiln.warm(program, arch="8.0;9.0", progress=lambda *it: seen.append(it)), *seen[-1])
print(*kiln.warm(program, arch="8.0"))
"""
    assert (
        run(LAUNCH + script, KILN_CACHE_DIR=tmp_path, STAND_IN_FORBID_INIT=1)
        == "0 0 2 0 0\n2 0 0 0 0 2 2\n0 1 0 0 0\n"
    )


def test_long_warming_shows_progress():
    with start(ENDLESS + "kiln.warm(program, arch='9.0')") as process:
        line = process.stdout.readline()
        process.send_signal(signal.SIGINT)
    assert line == "kiln: warming\n"


def test_a_wrong_or_late_option_is_refused():
    script = """
for options in ({"on_miss": "never"}, {"compile_jobs": -1}, {"check": True}, {"check": False}):
    try:
        kiln.configure(**options)
        launch()
    except kiln.Error as error:
        print(error)
"""
    messages = run(LAUNCH + script).splitlines()
    for message, part in zip(
        messages, ["on_miss is 'never'", "compile_jobs", "before the first"], strict=True
    ):
        assert part in message


def test_messages_go_to_logging(tmp_path):
    script = """
import logging
logging.basicConfig(level=logging.INFO, format="%(name)s %(levelname)s %(message)s")
kiln.configure(on_miss="warn")
launch()
"""
    output = run(LAUNCH + script, KILN_CACHE_DIR=tmp_path)
    assert "kiln WARNING" in output
    assert "kiln INFO" in output
    assert "DEBUG" not in output
    assert run(LAUNCH + "launch()", KILN_CACHE_DIR=tmp_path / "quiet") == ""
    assert run(LAUNCH + "launch()", KILN_CACHE_DIR=tmp_path / "loud", KILN_LOG="info").startswith("kiln: ")


@pytest.mark.parametrize(
    "wait",
    [
        "program.kernel('k').launch(None, grid=1, block=1)",
        "kiln.warm(program, arch='9.0', progress=False)",
        "kiln.tune(program, 'k', [kiln.Candidate(block=1)], print)",
    ],
)
def test_ctrl_c_ends_a_compile_and_leaves_kiln_working(wait):
    script = (
        f"{ENDLESS}try: {wait}\nexcept KeyboardInterrupt: print('interrupted', flush=True){LAUNCH}launch()"
    )
    with start(script) as process:
        workers = wait_until(lambda: {pid for pid, parent in parents().items() if parent == process.pid})
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=20)[0] == "interrupted\n"
    assert process.returncode == 0
    wait_until(lambda: workers.isdisjoint(parents()))


def test_an_exit_does_not_wait_for_a_daemon_threads_compile():
    script = (
        "import threading, time\nthreading.Thread(target=program.kernel('k').load, daemon=True).start()\n"
    )
    started = time.monotonic()
    run(ENDLESS + script + "time.sleep(1)")
    assert time.monotonic() - started < 30


def test_a_child_works_if_it_was_forked_before_cuda_started_and_is_refused_after():
    script = """
import os
def in_child():
    if os.fork() == 0:
        try:
            launch()
            print("works")
        except kiln.Error as error:
            print(error)
        raise SystemExit
    assert os.wait()[1] == 0

in_child()
kiln.warm(program, arch="9.0")
kiln.counters()
in_child()
launch()
in_child()
launch()
"""
    before, after_warming, after_launching = run(LAUNCH + script, PYTHONWARNINGS="ignore").splitlines()
    assert before == after_warming == "works"
    assert "'spawn'" in after_launching


def test_nvidias_wheels_are_found_anywhere_on_the_path_and_before_a_toolkit(tmp_path):
    library = tmp_path / "nvidia" / "cu13" / "lib"
    library.mkdir(parents=True)
    (library / "libnvrtc.so.13").write_bytes((BUILD / "decoy" / "libnvrtc.so.13").read_bytes())
    (library / "libnvrtc-builtins.so.13.0").touch()
    script = f"""
    import sys
    sys.path.append({str(tmp_path)!r})
    import subprocess, kiln._install
    subprocess.run([kiln._install.TOOL, "doctor"])
    """
    assert f"in {library}/libnvrtc.so.13" in run(script)
