"""Draws the sweep as an SVG: a panel for each operation, with its share against the width."""

import math

from chart import AHEAD, BEHIND, INK, document, text

PANEL_WIDTH, PANEL_HEIGHT, COLUMNS = 286, 170, 3
PLOT_LEFT, PLOT_TOP, PLOT_WIDTH, PLOT_HEIGHT = 42, 28, 226, 112
HEADING_HEIGHT = 52
WIDTH_TICKS = (32, 512, 8192, 262144)
SHARE_TICKS = (0, 40, 80, 100)
HIGHEST_SHARE = 110
COLOURS = {"bf16": BEHIND, "f32": AHEAD}

Curve = list[tuple[int, float]]
"""Has a share in percent for each width."""


def x_of(width: int) -> float:
    return PLOT_LEFT + PLOT_WIDTH * math.log(width / WIDTH_TICKS[0], WIDTH_TICKS[-1] / WIDTH_TICKS[0])


def y_of(share: float) -> float:
    return round(PLOT_TOP + PLOT_HEIGHT * (1 - min(share / HIGHEST_SHARE, 1)), 1)


def panel(place: int, operation: str, curves: dict[str, Curve]) -> list[str]:
    left, top = place % COLUMNS * PANEL_WIDTH, HEADING_HEIGHT + place // COLUMNS * PANEL_HEIGHT
    shapes = [f'<g transform="translate({left} {top})">', text(PLOT_LEFT, 18, operation, bold=True)]
    for share in SHARE_TICKS:
        shapes.append(f'<path d="M{PLOT_LEFT} {y_of(share)}h{PLOT_WIDTH}" stroke="{INK}" opacity="0.3"/>')
        shapes.append(text(PLOT_LEFT - 4, y_of(share) + 4, f"{share}%", size=10, anchor="end"))
    shapes += [text(x_of(it), y_of(0) + 14, f"{it:,}", size=10, anchor="middle") for it in WIDTH_TICKS]
    for dtype, curve in curves.items():
        points = " ".join(f"{x_of(width):.1f},{y_of(share)}" for width, share in curve)
        shapes.append(f'<polyline points="{points}" fill="none" stroke="{COLOURS[dtype]}"/>')
    return [*shapes, "</g>"]


def svg_of(gpu: str, operations: dict[str, dict[str, Curve]]) -> str:
    shapes = [text(8, 42, f"On {gpu}")]
    for place, (dtype, colour) in enumerate(COLOURS.items()):
        left = 300 + 90 * place
        shapes += [
            f'<path d="M{left} 38h24" stroke="{colour}" stroke-width="2"/>',
            text(left + 30, 42, dtype),
        ]
    for place, (operation, curves) in enumerate(operations.items()):
        shapes += panel(place, operation, curves)
    height = HEADING_HEIGHT + math.ceil(len(operations) / COLUMNS) * PANEL_HEIGHT
    return document("The share of the floor rate at each width of a row", height, shapes)
