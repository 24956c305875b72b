"""Lays out a plot for each numeric value in a device's readings."""

from decimal import Decimal
from typing import NamedTuple

from ...engine.data.values import Json

_AXIS_CHARACTERS = 14


class Point(NamedTuple):
    x: float
    y: float
    """Both are percentages of the plot, from its top left."""
    at: float
    value: int | float
    late: bool


def plots(readings: list[dict[str, Json]]) -> dict[str, list[Point]]:
    """Takes the readings oldest first. All plots share one span of time."""
    series: dict[str, list[dict[str, Json]]] = {}
    for reading in readings:
        values = reading["values"] if isinstance(reading["values"], dict) else {"value": reading["values"]}
        for name, value in values.items():
            if type(value) in (int, float):
                series.setdefault(name, []).append(reading | {"value": value})
    return {name: _points(found, readings[0]["at"], readings[-1]["at"]) for name, found in series.items()}


def _points(series: list[dict[str, Json]], start: float, end: float) -> list[Point]:
    values = [reading["value"] for reading in series]
    high, low = max(values), min(values)
    return [
        Point(_percent(reading["at"], start, end), _percent(value, high, low), reading["at"], value, reading["late"])
        for reading, value in zip(series, values, strict=True)
    ]


def _percent(number: float, first: float, last: float) -> float:
    """In decimals, because an integer may be too long for a float."""
    if first == last:
        return 50
    return round(abs(float((Decimal(number) - Decimal(first)) / (Decimal(last) - Decimal(first)))) * 100, 2)


def levels(points: list[Point]) -> list[str]:
    """The axis: the highest and lowest value. Long ones are rounded, but never so far that they read alike."""
    ends = list(dict.fromkeys(pick(point.value for point in points) for pick in (max, min)))
    for digits in range(6, 18):
        spelled = [str(end) if len(str(end)) <= _AXIS_CHARACTERS else f"{Decimal(end):.{digits}g}" for end in ends]
        if len(set(spelled)) == len(ends):
            break
    return spelled
