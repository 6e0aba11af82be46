"""Synthetic drawings, for the demo and for anything else that must work without data."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.random import Generator

from pipeline.drawing import NON_TEXT, TEXT, Drawing, Ink

Strokes = list[np.ndarray]  # of complex points, with y downwards


def _draw_line(*corners: complex) -> np.ndarray:
    positions = np.linspace(0, len(corners) - 1, 5 * len(corners))
    return np.interp(positions, range(len(corners)), np.array(corners, complex))


def _draw_oval(center: complex, width: float, height: float, start: float = 0, turns: float = 1) -> np.ndarray:
    angles = 2 * np.pi * (start + np.linspace(0, turns, 20))
    return center + width * np.cos(angles) + 1j * height * np.sin(angles)


def _draw_box(center: complex, width: float, height: float) -> np.ndarray:
    corners = [(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]
    return center + _draw_line(*(complex(x * width, y * height) for x, y in corners))


def _sample_directions(rng: Generator, min_count: int, max_count: int) -> np.ndarray:
    """Return evenly spaced unit vectors. `max_count` is exclusive."""
    count = int(rng.integers(min_count, max_count))
    return np.exp(2j * np.pi * (np.arange(count) / count + rng.random()))


def _draw_house(rng: Generator) -> Strokes:
    width = rng.uniform(0.6, 1)
    roof = _draw_line(-width - 0.6j, -1j * rng.uniform(1, 1.6), width - 0.6j)
    door = _draw_box(rng.uniform(-0.4, 0) + 0.3j, 0.15, 0.3)
    return [_draw_box(0, width, 0.6), roof, door, _draw_box(0.4 - 0.2j, 0.12, 0.12)]


def _draw_face(rng: Generator) -> Strokes:
    eye_offset = rng.uniform(0.25, 0.45)
    eye_radius = rng.uniform(0.04, 0.15)
    eyes = [_draw_oval(sign * eye_offset - 0.3j, eye_radius, eye_radius) for sign in (-1, 1)]
    head = _draw_oval(0, rng.uniform(0.8, 1), 1, rng.random())
    return [head, *eyes, _draw_oval(0.3j, 0.45, rng.uniform(0, 0.35), 0, 0.5)]


def _draw_sun(rng: Generator) -> Strokes:
    radius = rng.uniform(0.3, 0.6)
    rays = [_draw_line(ray * (radius + 0.1), ray * rng.uniform(0.8, 1.1)) for ray in _sample_directions(rng, 5, 9)]
    return [_draw_oval(0, radius, radius), *rays]


def _draw_flower(rng: Generator) -> Strokes:
    petals = [direction * _draw_oval(0.45, 0.28, rng.uniform(0.1, 0.2)) for direction in _sample_directions(rng, 4, 7)]
    return [_draw_oval(0, 0.18, 0.18), *petals, _draw_line(0.2j, rng.uniform(-0.3, 0.3) + 1j * rng.uniform(1, 1.8))]


def _draw_clock(rng: Generator) -> Strokes:
    hands = [_draw_line(0, length * np.exp(2j * np.pi * rng.random())) for length in (0.7, 0.45)]
    dial = _draw_oval(0, 1, 1, rng.random())
    return [dial, *hands, *(_draw_line(0.85 * mark, mark) for mark in _sample_directions(rng, 2, 5))]


def _draw_fish(rng: Generator) -> Strokes:
    tail_height = rng.uniform(0.25, 0.5)
    tail = _draw_line(1, 1.5 - 1j * tail_height, 1.5 + 1j * tail_height, 1)
    return [_draw_oval(0, 1, rng.uniform(0.3, 0.6)), tail, _draw_oval(-0.6 - 0.1j, 0.05, 0.05)]


def _draw_car(rng: Generator) -> Strokes:
    wheel_radius = rng.uniform(0.15, 0.28)
    top = -1j * rng.uniform(0.5, 0.8)
    wheels = [_draw_oval(sign * 0.6 + 0.3j, wheel_radius, wheel_radius) for sign in (-1, 1)]
    return [_draw_box(0, 1, 0.25), _draw_line(-0.6 - 0.25j, -0.35 + top, 0.4 + top, 0.6 - 0.25j), *wheels]


def _draw_ladder(rng: Generator) -> Strokes:
    half_width = rng.uniform(0.2, 0.45)
    rails = [_draw_line(sign * half_width - 1j, sign * half_width + 1j) for sign in (-1, 1)]
    heights = np.linspace(-0.7, 0.7, rng.integers(3, 6))
    return [*rails, *(_draw_line(-half_width + 1j * y, half_width + 1j * y) for y in heights)]


SHAPES: dict[str, Callable[[Generator], Strokes]] = {
    "house": _draw_house,
    "face": _draw_face,
    "sun": _draw_sun,
    "flower": _draw_flower,
    "clock": _draw_clock,
    "fish": _draw_fish,
    "car": _draw_car,
    "ladder": _draw_ladder,
}


def _add_drift(stroke: np.ndarray, deviation: float, rng: Generator) -> np.ndarray:
    drift = rng.normal(0, deviation, (4, 2)) @ [1, 1j]
    return stroke + np.interp(np.linspace(0, 3, len(stroke)), range(4), drift)


def _convert_to_ink(strokes: Strokes) -> Ink:
    return Ink.from_strokes([np.stack([stroke.real, stroke.imag]).round() for stroke in strokes])


def generate_sketches(count_per_label: int, seed: int = 0) -> Iterator[Drawing]:
    """Yield `count_per_label` sketches of each of the `SHAPES`, with random order, rotation and mirroring."""
    rng = np.random.default_rng(seed)
    for label, draw_shape in SHAPES.items():
        for index in range(count_per_label):
            first, *rest = draw_shape(rng)
            strokes = [first, *(rest[position] for position in rng.permutation(len(rest)) if rng.random() > 0.1)]
            rotation = 100 * np.exp(1j * rng.normal(0, 0.2))
            if rng.random() < 0.5:
                strokes = [-stroke.conj() for stroke in strokes]
            ink = _convert_to_ink([rotation * _add_drift(stroke, 0.05, rng) for stroke in strokes])
            yield Drawing(ink, f"{label}-{seed}-{index}", label)


def _draw_word(center: complex, rng: Generator) -> list[tuple[str, np.ndarray]]:
    letters = []
    letter_count = rng.integers(2, 7)
    for offset in np.arange(letter_count) - letter_count / 2:
        corners = rng.uniform(-1, 1, (rng.integers(2, 6), 2)) @ [0.35, 0.6j]
        is_round = rng.random() < 0.3
        letter = _draw_oval(0, 0.3, 0.4, rng.random(), rng.uniform(0.6, 1.1)) if is_round else _draw_line(*corners)
        letters.append((TEXT, center + offset + 0.5 + letter))
    return letters


def generate_pages(count: int, seed: int = 0) -> Iterator[Drawing]:
    """Yield `count` flowcharts of illegible words in frames, joined by arrows."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        labelled: list[tuple[str, np.ndarray]] = []
        center = 0j
        for _ in range(rng.integers(3, 7)):
            frame = (_draw_box if rng.random() < 0.6 else _draw_oval)(center, rng.uniform(3.5, 5), rng.uniform(1.2, 2))
            groups = [[(NON_TEXT, frame)], _draw_word(center, rng)]
            labelled += [stroke for group in groups[:: rng.choice([1, -1])] for stroke in group]
            tip = center + rng.uniform(-2, 2) + 1j * rng.uniform(4, 6)
            arrow = [_draw_line(center + 2j, tip), tip + _draw_line(-0.4 - 0.6j, 0, 0.4 - 0.6j)]
            labelled += [(NON_TEXT, stroke) for stroke in arrow]
            labelled += _draw_word(tip + 4 - 1j, rng) if rng.random() < 0.3 else []
            center = tip + 2j
        ink = _convert_to_ink([30 * _add_drift(stroke, 0.08, rng) for _, stroke in labelled])
        yield Drawing(ink, f"page-{seed}-{index}", stroke_labels=[label for label, _ in labelled])
