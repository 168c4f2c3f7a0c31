"""The format of results, and their tables. Run as a script, it puts those of bench/results/ into the docs."""

import json
import re
from pathlib import Path
from typing import Any, TypedDict

BENCH = Path(__file__).resolve().parent
HOST_FAMILIES = ("runtime", "calls")  # their cases have a baseline in place of a floor
LEAST_BYTES_WITH_FLOOR = 100e6  # smaller cases take the time of their latency, not of their bytes


class Case(TypedDict):
    family: str
    name: str
    us: float
    floor_us: float
    problem: dict[str, Any]  # what the peers are to run
    peers: dict[str, float]


class Results(TypedDict):
    gpu: str
    cuda: str
    copy_gb_per_s: float
    peer_versions: dict[str, str]
    cases: list[Case]


def time_text(us: float | None) -> str:
    if us is None:
        return "-"
    return f"{us:.2f}" if us < 10 else f"{us:.1f}" if us < 1000 else f"{us:.0f}"


def table_of(results: Results, family: str) -> str:
    """One family's cases in Markdown, aligned so that a terminal shows it well too."""
    cases = [case for case in results["cases"] if case["family"] == family]
    peers = list(dict.fromkeys(peer for case in cases for peer in case["peers"]))
    against_bare = family in HOST_FAMILIES
    floor_headings = ["baseline", "kiln / baseline"] if against_bare else ["floor", "share of floor rate"]

    rows = [["Case (times in µs)", "kiln", *floor_headings, *peers]]
    for case in cases:
        us, floor = case["us"], case["floor_us"]
        ratio = f"{us / floor:#.3g}" if against_bare else f"{floor / us:.1%}"
        peer_times = [time_text(case["peers"].get(peer)) for peer in peers]
        has_floor = against_bare or floor * results["copy_gb_per_s"] * 1e3 >= LEAST_BYTES_WITH_FLOOR
        floor_cells = [time_text(floor), ratio] if has_floor else ["-", "-"]
        rows.append([case["name"], time_text(us), *floor_cells, *peer_times])

    widths = [max(len(cell) for cell in column) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    lines = (
        [
            row[0].ljust(widths[0]),
            *(cell.rjust(width) for cell, width in zip(row[1:], widths[1:], strict=True)),
        ]
        for row in rows
    )
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def section_of(name: str) -> str:
    results: Results = json.loads((BENCH / "results" / name).read_text())
    versions = ", ".join(f"{peer} {version}" for peer, version in results["peer_versions"].items())
    setting = f"{results['gpu']}, CUDA {results['cuda']}, copy rate {results['copy_gb_per_s']:.0f} GB/s."
    return f"{setting} Peers: {versions or 'none'}.\n\n{table_of(results, results['cases'][0]['family'])}"


def update_docs() -> None:
    marked = re.compile(r"(<!-- results: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
    for page in (BENCH.parent / "docs").rglob("*.md"):
        page.write_text(
            marked.sub(lambda match: f"{match[1]}{section_of(match[2])}\n{match[3]}", page.read_text())
        )


if __name__ == "__main__":
    update_docs()
