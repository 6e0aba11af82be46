"""The `kinematics` feature type: size, timing, speed, smoothness and pressure, in the units of the source.

A stroke's row describes the drawing up to and including that stroke, so the last row describes the finished drawing.
Measures that need timestamps or pressure are 0 without them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.drawing import Floats, Ink, InkBatch
from pipeline.features.base import Extractor, FeatureType
from pipeline.io.tensors import Tensors
from pipeline.store.format.records import FeatureDefinition

FIT_WINDOW_SECONDS = 0.15  # derivatives come from local polynomial fits, which suppress the noise of digitisation
FIT_DEGREE = 5
MIN_FIT_POINTS, MAX_FIT_POINTS = 7, 65
MAX_FITS_PER_STROKE = 2048
PAUSE_SPEED_FRACTION = 0.1  # of the stroke's mean speed
MIN_PAUSE_SECONDS = 0.1


class Measures(NamedTuple):
    """The columns of the feature set, in order. A unit is one unit of the source's coordinates."""

    stroke_count: Floats
    width: Floats  # units
    height: Floats  # units
    path_length: Floats  # units, with the pen down
    air_distance: Floats  # units, in straight lines between strokes
    duration: Floats  # seconds: pen_down_time + air_time
    pen_down_time: Floats  # seconds
    air_time: Floats  # seconds
    mean_speed: Floats  # units / second: path_length / pen_down_time
    max_speed: Floats  # units / second
    rms_acceleration: Floats  # units / second ** 2
    rms_jerk: Floats  # units / second ** 3
    pause_count: Floats  # with the pen down
    pause_time: Floats  # seconds
    mean_pressure: Floats  # over points, in the source's unit of pressure
    pressure_std: Floats
    max_pressure: Floats
    has_time: Floats  # 0 or 1
    has_pressure: Floats  # 0 or 1


class _StrokeMotion(NamedTuple):
    max_speed: float = 0
    fitted_time: float = 0
    squared_acceleration: float = 0  # integrated over `fitted_time`
    squared_jerk: float = 0
    pause_count: int = 0
    pause_time: float = 0


class KinematicFeatures(FeatureType):
    reads_channels = True
    shards_per_task = 4

    def get_output_dim(self, weights: Tensors, size: int) -> int:
        return len(Measures._fields)

    def create_extractor(self, definition: FeatureDefinition, weights: Tensors, device: str, engine: str) -> Extractor:
        return _extract_rows


def _extract_rows(inks: InkBatch, start: int, stop: int) -> NDArray[np.float64]:
    offsets = inks.drawing_offsets
    first, last = np.searchsorted(offsets, [start, stop - 1], "right") - 1
    rows = np.concatenate([np.stack(measure_drawing(inks[index]), axis=1) for index in range(first, last + 1)])
    return rows[start - offsets[first] : stop - offsets[first]]


def measure_drawing(ink: Ink) -> Measures:
    """Return the measures of `ink` after each of its strokes."""
    starts, ends = ink.offsets[:-1], ink.offsets[1:] - 1
    xy = ink.points[:2]
    has_time = len(ink.points) == 3
    times = np.maximum.accumulate(ink.points[2]) if has_time else np.zeros(xy.shape[1])
    width, height = (np.maximum.accumulate(xy, axis=1) - np.minimum.accumulate(xy, axis=1))[:, ends]
    distance = np.r_[0, np.hypot(*np.diff(xy)).cumsum()]
    path_length = (distance[ends] - distance[starts]).cumsum()
    pen_down_time = (times[ends] - times[starts]).cumsum()
    motions = [_measure_motion(xy[:, a : b + 1], times[a : b + 1]) for a, b in zip(starts, ends, strict=True)]
    speeds, *sums = np.array(motions, np.float64).T
    fitted_time, squared_acceleration, squared_jerk, pause_count, pause_time = np.cumsum(sums, axis=1)

    pressure = ink.channels.get("pressure", np.full(len(times), np.nan))
    pressure_count = np.isfinite(pressure).cumsum()[ends]
    mean_pressure = _divide(np.nancumsum(pressure)[ends], pressure_count)
    pressure_variance = _divide(np.nancumsum(pressure**2)[ends], pressure_count) - mean_pressure**2
    return Measures(
        stroke_count=np.arange(1.0, ink.n_strokes + 1),
        width=width,
        height=height,
        path_length=path_length,
        air_distance=np.r_[0, (distance[starts[1:]] - distance[ends[:-1]]).cumsum()],
        duration=times[ends] - times[0],
        pen_down_time=pen_down_time,
        air_time=np.r_[0, (times[starts[1:]] - times[ends[:-1]]).cumsum()],
        mean_speed=_divide(path_length, pen_down_time),
        max_speed=np.maximum.accumulate(speeds),
        rms_acceleration=np.sqrt(_divide(squared_acceleration, fitted_time)),
        rms_jerk=np.sqrt(_divide(squared_jerk, fitted_time)),
        pause_count=pause_count,
        pause_time=pause_time,
        mean_pressure=mean_pressure,
        pressure_std=np.sqrt(np.maximum(pressure_variance, 0)),
        max_pressure=np.nan_to_num(np.fmax.accumulate(pressure)[ends]),
        has_time=np.full(ink.n_strokes, float(has_time)),
        has_pressure=(pressure_count > 0).astype(np.float64),
    )


def _divide(numerator: Floats, denominator: NDArray[np.float64] | NDArray[np.int64]) -> Floats:
    return np.divide(numerator, denominator, out=np.zeros(len(numerator)), where=denominator > 0)


def _measure_motion(xy: Floats, times: Floats) -> _StrokeMotion:
    """Measure one stroke. Of several points with one timestamp, the last is used."""
    is_last = np.r_[np.diff(times) > 0, True]
    xy, times = xy[:, is_last], times[is_last]
    if len(times) < 2:
        return _StrokeMotion()
    intervals = np.diff(times)
    lengths = np.hypot(*np.diff(xy))
    is_slow = lengths / intervals <= PAUSE_SPEED_FRACTION * lengths.sum() / intervals.sum()
    pause_starts, pause_stops = np.flatnonzero(np.diff(np.r_[False, is_slow, False])).reshape(-1, 2).T
    pauses = times[pause_stops] - times[pause_starts]
    pauses = pauses[pauses >= MIN_PAUSE_SECONDS]

    # Many devices report no points while the pen rests, so each run of points between two gaps is fitted separately.
    gaps = np.flatnonzero(intervals > max(MIN_PAUSE_SECONDS, 3 * np.median(intervals))) + 1
    runs = zip(np.split(xy, gaps, axis=1), np.split(times, gaps), strict=True)
    fits = [_fit_derivatives(run_xy, run_times) for run_xy, run_times in runs if len(run_times) > 1]
    weights, speed, acceleration, jerk = np.concatenate(fits, axis=1)
    return _StrokeMotion(
        speed.max(), weights.sum(), weights @ acceleration**2, weights @ jerk**2, len(pauses), pauses.sum()
    )


def _fit_derivatives(xy: Floats, times: Floats) -> Floats:
    """Return the trapezoid weight and the magnitudes of the first three derivatives, as [4, evaluated point].

    This is a Savitzky-Golay filter for irregular timestamps: a least-squares polynomial around each point.
    """
    count = len(times)
    centers = np.linspace(0, count - 1, min(count, MAX_FITS_PER_STROKE)).round().astype(int)
    window = min(count, max(MIN_FIT_POINTS, round(FIT_WINDOW_SECONDS * (count - 1) / (times[-1] - times[0])) + 1))
    window_offsets = np.linspace(0, window - 1, min(window, MAX_FIT_POINTS)).round().astype(int)
    indices = np.clip(centers - window // 2, 0, count - window)[:, None] + window_offsets
    scale = times[indices[:, -1:]] - times[indices[:, :1]]
    powers = np.arange(min(FIT_DEGREE, max(1, window - 2)) + 1)
    design = ((times[indices] - times[centers, None]) / scale)[..., None] ** powers
    coefficients = np.linalg.pinv(design) @ (xy.T[indices] - xy.T[centers, None])  # [center, power, x or y]
    derivatives = np.zeros((len(centers), FIT_DEGREE + 1))
    derivatives[:, powers] = np.linalg.norm(coefficients, axis=2) * np.maximum(powers, 1).cumprod() / scale**powers
    weights = np.convolve(np.diff(times[centers]), [0.5, 0.5])
    return np.vstack([weights, derivatives[:, 1:4].T])


FEATURE_TYPE = KinematicFeatures
