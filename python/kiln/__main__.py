"""The `kiln` command, which is a program within this package."""

import os
import signal
import sys

from kiln._install import TOOL


def _report_two_apexes() -> None:
    """Both own the same files, so whichever came later has overwritten some of the other's."""
    from importlib.metadata import distributions

    if all(any(distributions(name=it)) for it in ("apex", "kiln-apex")):
        advice = "Run: pip uninstall apex kiln-apex, and then install one of them"
        print(
            f"kiln: the distributions apex and kiln-apex are both installed. {advice}",
            file=sys.stderr,
            flush=True,
        )


def main() -> None:
    if sys.argv[1:2] == ["doctor"]:
        _report_two_apexes()

    if sys.platform == "win32":
        import subprocess

        # Windows cannot replace a process. Ctrl-C reaches both, and the command deals with it.
        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(subprocess.call([TOOL, *sys.argv[1:]]))

    # Python ignores these signals, which the command would inherit.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(TOOL, ["kiln", *sys.argv[1:]])


if __name__ == "__main__":
    main()
