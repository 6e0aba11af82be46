import numpy as np
import pytest
from hypothesis import given

import pipeline
from pipeline.drawing import Drawing, Ink, InkBatch
from pipeline.features import registry
from pipeline.features.kinematics import Measures, measure_drawing
from tests.factories import ink_strategy, make_drawing, make_ink, write_ndjson

RADIUS, ANGULAR_SPEED = 40, 2 * np.pi


def measure_finished(strokes, channels=None):
    return Measures(*(values[-1] for values in measure_drawing(Ink.from_strokes(strokes, channels))))


def sample_times(rate, jitter):
    times = np.linspace(0, 1, rate + 1)
    times[1:-1] += np.random.default_rng(0).uniform(-jitter, jitter, rate - 1) / rate
    return times


def make_circle(times):
    return np.stack([RADIUS * np.cos(ANGULAR_SPEED * times), RADIUS * np.sin(ANGULAR_SPEED * times), times])


@pytest.mark.parametrize("jitter", [0, 0.3])
@pytest.mark.parametrize("rate", [30, 60, 133, 1000, 5000])
def test_circle_at_constant_speed(rate, jitter):
    measures = measure_finished([make_circle(sample_times(rate, jitter))])
    assert (measures.width, measures.height) == pytest.approx((2 * RADIUS,) * 2, rel=0.01)
    assert (measures.mean_speed, measures.max_speed) == pytest.approx((RADIUS * ANGULAR_SPEED,) * 2, rel=0.01)
    assert measures.rms_acceleration == pytest.approx(RADIUS * ANGULAR_SPEED**2, rel=0.01)
    assert measures.rms_jerk == pytest.approx(RADIUS * ANGULAR_SPEED**3, rel=0.02)
    assert (measures.duration, measures.pause_count) == (1, 0)


@pytest.mark.parametrize("rate", [30, 60, 133, 1000])
def test_minimum_jerk_line(rate):
    phase = sample_times(rate, 0.3)
    length, seconds = 100, 0.8
    x = length * (10 * phase**3 - 15 * phase**4 + 6 * phase**5)
    measures = measure_finished([np.stack([0.6 * x, 0.8 * x, seconds * phase])])
    assert (measures.path_length, measures.mean_speed) == pytest.approx((length, length / seconds))
    assert measures.max_speed == pytest.approx(1.875 * length / seconds, rel=0.01)
    assert measures.rms_acceleration == pytest.approx(np.sqrt(120 / 7) * length / seconds**2, rel=0.01)
    assert measures.rms_jerk == pytest.approx(np.sqrt(720) * length / seconds**3, rel=0.02)


def test_rounded_coordinates_do_not_dominate_acceleration():
    circle = make_circle(sample_times(200, 0))
    circle[:2] = circle[:2].round(1)
    assert measure_finished([circle]).rms_acceleration == pytest.approx(RADIUS * ANGULAR_SPEED**2, rel=0.05)


@pytest.mark.parametrize("reports_rest", [True, False])
@pytest.mark.parametrize("rate", [50, 200])
def test_pauses_and_time_in_the_air(rate, reports_rest):
    times = np.linspace(0, 2, 2 * rate + 1)
    times = times if reports_rest else times[(times < 1.001) | (times > 1.499)]
    line = np.stack([np.interp(times, [0, 1, 1.5, 2], [0, 100, 100, 150]), np.zeros_like(times), times])
    measures = measure_finished([line, [[153, 153], [4, 54], [2.75, 3]]])
    assert (measures.pause_count, measures.pause_time) == pytest.approx((1, 0.5))
    assert (measures.duration, measures.pen_down_time, measures.air_time) == pytest.approx((3, 2.25, 0.75))
    assert (measures.path_length, measures.air_distance, measures.max_speed) == pytest.approx((200, 5, 200))


def test_pressure_statistics_skip_strokes_without_pressure():
    measures = measure_finished([[[0, 1], [0, 1]], [[2, 3], [2, 3]]], {"pressure": [None, [200, 600]]})
    assert (measures.mean_pressure, measures.pressure_std, measures.max_pressure) == (400, 200, 600)
    assert (measures.has_pressure, measures.has_time, measures.mean_speed) == (1, 0, 0)


@given(ink_strategy())
def test_each_row_describes_the_strokes_so_far(ink):
    times = np.arange(ink.points.shape[1]) // 2 * 0.02  # with repeated timestamps
    timed = Ink(np.vstack([ink.points, times]), ink.offsets)
    extractor = registry.build_extractor(registry.create_definition("kinematics", None, {}, None), {}, "cpu")
    rows = extractor(InkBatch.from_inks([make_ink(0), timed, ink]), 2, 4 + ink.n_strokes)[1:-1]
    expected = [np.array(measure_drawing(timed.get_prefix(stop + 1)))[:, -1] for stop in range(ink.n_strokes)]
    assert np.isfinite(rows).all()
    np.testing.assert_allclose(rows, expected)


@pytest.mark.parametrize(("frames", "row_count"), [("all", 2), ("last", 1)])
def test_stored_rows_follow_added_pressure(tmp_path, frames, row_count):
    def extract_measures(channels):
        ink = Ink.from_strokes([[[0, 3], [0, 4], [0, 0.5]], [[3, 6], [4, 8], [0.75, 1.25]]], channels)
        source = write_ndjson(tmp_path / "a.ndjson", [Drawing(ink, "1", "line"), make_drawing(2)])
        summary = pipeline.extract(source, tmp_path / "store", features="kinematics", frames=frames)
        rows = pipeline.open(tmp_path / "store").strokes("kinematics").filter(id="1", stroke=1).collect()
        return summary, Measures(*rows["kinematics"][0])

    _, measures = extract_measures(None)
    assert (measures.duration, measures.mean_speed, measures.has_pressure) == (1.25, 10, 0)
    summary, measures = extract_measures({"pressure": [[0.25, 0.25], [0.75, 0.75]]})
    assert (summary.computed, summary.rejected) == (row_count, 0)
    assert (measures.duration, measures.mean_pressure) == (1.25, 0.5)
