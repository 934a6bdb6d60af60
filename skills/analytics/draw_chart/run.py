import math
from html import escape

from skillramp import SkillError

WIDTH, HEIGHT = 720, 360
LEFT, RIGHT, TOP, BOTTOM = 80, 700, 50, 320
MOST_LABELS = 8
BLUE = "#2563eb"


def run(params, context):
    rows, label, value = params["rows"], params["label"], params["value"]
    if not rows:
        raise SkillError("There are no rows to draw.")
    for number, row in enumerate(rows, 1):
        if label not in row or type(row.get(value)) not in (int, float):
            message = f"Row {number} needs a {label!r}, and a number under {value!r}."
            raise SkillError(message, "INVALID_INPUT")
    labels, values = [row[label] for row in rows], [row[value] for row in rows]
    shapes = "\n".join(draw(labels, values, params["kind"], params["title"]))
    (context.scratch / "chart.svg").write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}"'
        f' font-family="sans-serif" font-size="12">\n{shapes}\n</svg>\n',
        "utf-8",
    )
    return {"file": "chart.svg", "points": len(rows)}


def draw(labels, values, kind, title):
    ticks = axis(values)
    slot = (RIGHT - LEFT) / len(values)
    xs = [round(LEFT + slot * (index + 0.5), 1) for index in range(len(values))]

    def y(value):
        return round(BOTTOM - (BOTTOM - TOP) * (value - ticks[0]) / (ticks[-1] - ticks[0]), 1)

    yield f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>'
    yield text(WIDTH / 2, 28, title, size=16)
    for tick in ticks:
        yield f'<path d="M{LEFT} {y(tick)}H{RIGHT}" stroke="#ddd"/>'
        yield text(LEFT - 8, y(tick) + 4, f"{tick:,.10g}", anchor="end")
    for index in range(0, len(labels), math.ceil(len(labels) / MOST_LABELS)):
        yield text(xs[index], BOTTOM + 20, labels[index])
    points = [(x, y(value)) for x, value in zip(xs, values, strict=True)]
    if kind == "bar":
        bars = "".join(f"M{x} {y(0)}V{top}" for x, top in points)
        yield f'<path d="{bars}" stroke="{BLUE}" stroke-width="{min(slot * 0.7, 80):.1f}"/>'
    else:
        line = " ".join(f"{x},{top}" for x, top in points)
        yield f'<polyline points="{line}" fill="none" stroke="{BLUE}" stroke-width="2"/>'
        yield from (f'<circle cx="{x}" cy="{top}" r="3" fill="{BLUE}"/>' for x, top in points)


def axis(values):
    """Round numbers that span the values and zero."""
    low, high = min(0, *values), max(0, *values)
    if low == high:
        return [0, 1]
    unit = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(unit * times for times in (1, 2, 5, 10) if unit * times * 6 >= high - low)
    return [step * index for index in range(math.floor(low / step), math.ceil(high / step) + 1)]


def text(x, y, content, anchor="middle", size=12):
    shown = escape("".join(letter if letter.isprintable() else " " for letter in str(content)))
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" font-size="{size}">{shown}</text>'
