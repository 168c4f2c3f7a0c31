"""Draws kiln against its fastest peer as an SVG: a row for each family, and a dot for each case."""

import math
from dataclasses import dataclass
from html import escape

WIDTH, HEADING_HEIGHT, ROW_HEIGHT, LEGEND_HEIGHT = 860, 74, 54, 34
AXIS_LEFT, AXIS_RIGHT = 340, 762
TICKS = (0.5, 1, 2, 4, 8)  # a longer axis would squeeze the many close cases together
DOT_LANES, LANE_HEIGHT = 5, 5  # so that cases of one ratio do not hide each other

# Middle tones on no background, because an image cannot tell whether its page is light or dark.
INK, AHEAD, BEHIND = "#737d88", "#2f81f7", "#d9660b"


@dataclass(frozen=True)
class Comparison:
    case: str
    peer: str  # the fastest
    times: str  # of both, as text
    ratio: float  # the peer's time over kiln's


def x_of(ratio: float) -> float:
    """A ratio beyond the axis lies at its end."""
    along = math.log(ratio / TICKS[0]) / math.log(TICKS[-1] / TICKS[0])
    return AXIS_LEFT + min(max(along, 0), 1) * (AXIS_RIGHT - AXIS_LEFT)


def text(x: float, y: float, words: str, size: int = 12, anchor: str = "start", bold: bool = False) -> str:
    style = f'font-size="{size}" text-anchor="{anchor}"' + (' font-weight="bold"' if bold else "")
    return f'<text x="{x:.1f}" y="{y}" {style}>{escape(words)}</text>'


def dot(x: float, y: float, colour: str) -> str:
    return f'<circle cx="{x:.1f}" cy="{y}" r="2.5" fill="{colour}" fill-opacity="0.8"/>'


def median_mark(x: float, y: float) -> str:
    return f'<path d="M{x:.1f} {y - 16}v32" stroke="{INK}" stroke-width="3"/>'


def axis(bottom: float) -> list[str]:
    shapes = []
    for tick in TICKS:
        x, opacity = x_of(tick), 0.9 if tick == 1 else 0.25
        shapes.append(f'<path d="M{x:.1f} {HEADING_HEIGHT}V{bottom}" stroke="{INK}" opacity="{opacity}"/>')
        shapes.append(text(x, HEADING_HEIGHT - 6, f"{tick}", anchor="middle"))
    shapes.append(text(AXIS_RIGHT + 24, HEADING_HEIGHT - 6, "Range", bold=True))
    return shapes


def row(y: float, family: str, cases: list[Comparison]) -> list[str]:
    """The case that is named is the median one, so that nobody picks it."""
    ranked = sorted(cases, key=lambda it: it.ratio)
    median = ranked[(len(ranked) - 1) // 2]
    shapes = [
        text(8, y - 10, family, size=14, bold=True),
        text(8, y + 5, median.case),
        text(8, y + 19, f"{median.times} for {median.peer}"),
        text(AXIS_RIGHT + 12, y + 4, f"{ranked[0].ratio:.2f} to {ranked[-1].ratio:.1f}"),
        median_mark(x_of(median.ratio), y),
    ]
    for place, it in enumerate(ranked):
        lane = place % DOT_LANES - DOT_LANES // 2
        shapes.append(dot(x_of(it.ratio), y + lane * LANE_HEIGHT, AHEAD if it.ratio >= 1 else BEHIND))
    return shapes


def legend(y: float) -> list[str]:
    return [
        dot(12, y - 4, AHEAD),
        text(22, y, "kiln is faster"),
        dot(132, y - 4, BEHIND),
        text(142, y, "A peer is faster"),
        median_mark(272, y - 4),
        text(282, y, f"The median case, named at the left. Ratios over {TICKS[-1]} are drawn at {TICKS[-1]}"),
    ]


def document(title: str, height: int, shapes: list[str]) -> str:
    frame = f'width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
    pen = f'font-family="Helvetica, Arial, sans-serif" fill="{INK}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {frame} {pen}>'
    heading = text(8, 22, title, size=17, bold=True)
    return "\n".join([opening, f"<title>{title}</title>", heading, *shapes, "</svg>\n"])


def svg_of(gpu: str, families: dict[str, list[Comparison]]) -> str:
    bottom = HEADING_HEIGHT + ROW_HEIGHT * len(families)
    count = sum(len(cases) for cases in families.values())

    shapes = [text(8, 42, f"All {count} cases with a peer, on {gpu}")]
    shapes += axis(bottom)
    for place, (family, cases) in enumerate(families.items()):
        shapes += row(HEADING_HEIGHT + ROW_HEIGHT * (place + 0.5), family, cases)
    shapes += legend(bottom + LEGEND_HEIGHT - 6)
    return document("The fastest peer's time over kiln's", bottom + LEGEND_HEIGHT + 8, shapes)
