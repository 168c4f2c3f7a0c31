"""The format of results, and their tables. As a script, it writes the tables and the chart of the docs."""

import json
import re
from pathlib import Path
from typing import Any, TypedDict

import chart
import sweep_chart

BENCH = Path(__file__).resolve().parent
HOST_FAMILIES = (
    "runtime",
    "calls",
    "python",
    "apex",
    "fleet",
)  # their cases have a baseline in place of a floor
LEAST_BYTES_WITH_FLOOR = 100e6  # smaller cases take the time of their latency, not of their bytes
FAMILY_TITLES = {
    "norm": "Norms",
    "softmax": "Softmax",
    "attention": "Attention",
    "loss": "Losses",
    "rope": "Rotary embedding",
    "optim": "Optimizers and lists",
    "dense": "Dense layers",
    "conv": "Convolution and storage",
    "channel_norm": "Batch and group norm",
    "transducer": "Transducer",
    "index": "Indexed multiply",
    "copy": "Strided copy",
    "map": "Formulas",
    "model": "Whole models",
}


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


def read_results(name: str) -> Results:
    results: Results = json.loads((BENCH / "results" / name).read_text())
    return results


def section_of(name: str) -> str:
    results = read_results(name)
    versions = ", ".join(f"{peer} {version}" for peer, version in results["peer_versions"].items())
    setting = f"{results['gpu']}, CUDA {results['cuda']}, copy rate {results['copy_gb_per_s']:.0f} GB/s."
    heading = f"{setting} Peers: {versions or 'none'}." if results["cuda"] else f"{results['gpu']}."
    return f"{heading}\n\n{table_of(results, results['cases'][0]['family'])}"


def update_docs() -> None:
    marked = re.compile(r"(<!-- results: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
    for page in (BENCH.parent / "docs").rglob("*.md"):
        page.write_text(
            marked.sub(lambda match: f"{match[1]}{section_of(match[2])}\n{match[3]}", page.read_text())
        )


def comparison_of(case: Case) -> chart.Comparison:
    peer, us = min(case["peers"].items(), key=lambda it: it[1])
    times = f"{time_text(case['us'])} µs against {time_text(us)}"
    return chart.Comparison(case["name"], peer, times, us / case["us"])


def update_chart() -> None:
    measured = {file.stem for file in (BENCH / "results").glob("*.json")}
    unknown = measured - {*FAMILY_TITLES, *HOST_FAMILIES, "sweep"}
    if unknown:
        raise SystemExit(f"The chart would leave out {', '.join(sorted(unknown))}. Add to FAMILY_TITLES.")

    families = {
        title: read_results(f"{family}.json") for family, title in FAMILY_TITLES.items() if family in measured
    }
    gpus = " and ".join(sorted({results["gpu"] for results in families.values()}))
    comparisons = {
        title: [comparison_of(case) for case in results["cases"] if case["peers"]]
        for title, results in families.items()
    }
    svg = chart.svg_of(gpus, {title: cases for title, cases in comparisons.items() if cases})
    (BENCH.parent / "docs/performance/peers.svg").write_text(svg, encoding="utf-8")


def update_sweep_chart() -> None:
    results = read_results("sweep.json")
    operations: dict[str, dict[str, sweep_chart.Curve]] = {}
    for case in results["cases"]:
        problem = case["problem"]
        curve = operations.setdefault(problem["op"], {}).setdefault(problem["dtype"], [])
        curve.append((problem["width"], 100 * case["floor_us"] / case["us"]))
    svg = sweep_chart.svg_of(results["gpu"], operations)
    (BENCH.parent / "docs/performance/sweep.svg").write_text(svg, encoding="utf-8")


if __name__ == "__main__":
    update_docs()
    update_chart()
    update_sweep_chart()
