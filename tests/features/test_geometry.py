import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist

from pipeline.drawing import Ink, InkBatch
from pipeline.errors import BadRecord
from pipeline.features import registry
from pipeline.features.geometry import neighbors
from pipeline.features.geometry.graph import build_stroke_graph
from pipeline.features.geometry.page import measure_page
from tests.factories import ink_strategy, make_ink, make_mixed_scale_page


def extract_descriptors(ink, start=0, stop=None):
    extractors = (
        registry.build_extractor(registry.create_definition(name, None, {}, None), {}, "cpu")
        for name in ("geometry", "pairs")
    )
    return [extract(InkBatch.from_inks([ink]), start, stop or ink.n_strokes) for extract in extractors]


def expand_range(values):
    return np.sign(values) * np.expm1(np.abs(values)) / 4


def test_a_worked_example():
    frame = [0, 20, 20, 0], [0, 0, 10, 10], [0, 1, 2, 3]
    bar = [25, 25], [0, 10], [5, 5.5]
    geometry, pairs = map(expand_range, extract_descriptors(Ink.from_strokes([frame, bar])))
    expected = {1: 5, 2: 2, 3: 3, 4: 0.5, 5: 1, 6: 0, 7: 0, 8: 0.2, 9: np.pi, 10: 2, 11: 2, 12: 2, 13: 1}
    expected |= {14: 1, 15: 1, 16: 0.5, 17: 0, 18: 1, 19: 0, 20: 0.5, 21: 0, 22: 1, 23: 0}
    assert geometry[0] == pytest.approx(list(expected.values()), abs=1e-4)
    jump = np.hypot(2.5, 1)
    assert pairs[0, :13] == pytest.approx([0.5, 2.5, jump, 1.5, 0, 2.5, 0, 0.5, 0, jump, 2.5, -1, 2], abs=1e-4)
    assert not pairs[1].any()


@given(ink_strategy(), st.sampled_from([1e-3, 0.37, 1e4]), st.integers(-1000, 1000))
def test_values_are_finite_and_invariant_to_scale_and_translation(ink, scale, shift):
    moved = Ink((ink.points + shift) * scale, ink.offsets)
    for original, transformed in zip(extract_descriptors(ink), extract_descriptors(moved), strict=True):
        assert np.isfinite(original).all()
        np.testing.assert_allclose(original, transformed, atol=2e-3)
    assert all(np.isfinite(part).all() for part in build_stroke_graph(measure_page(InkBatch.from_inks([ink]), 0)))


@given(st.integers(0, 1000))
def test_hulls_equal_scipys(seed):
    ink = make_ink(seed, 1, 30)
    area = ConvexHull(ink.points.T).volume / np.ptp(ink.points[1]) ** 2
    assert expand_range(extract_descriptors(ink)[0])[0, 1] == pytest.approx(area, rel=1e-4)


@given(st.integers(0, 1000))
def test_grid_search_equals_brute_force(seed):
    page = measure_page(InkBatch.from_inks([make_ink(seed, 30, 3)]), 0)
    samples = np.split(np.c_[page.sample_x, page.sample_y], page.sample_offsets[1:-1])
    nearby = neighbors.find_neighbors(page, neighbors.build_search_grid(page, 1.0), 0, 30)
    for i, actual in enumerate(np.split(nearby.strokes, nearby.offsets[1:-1])):
        assert sorted(actual) == [j for j in range(30) if j != i and cdist(samples[i], samples[j]).min() < 1 - 1e-7]


@pytest.mark.parametrize("stroke_count", [30, 1100])
def test_part_of_a_page_gives_the_same_rows(stroke_count):
    for seed in range(2):  # a long page is cached between shards, and the next page must not get its entry
        ink = make_ink(seed, stroke_count)
        for part, full in zip(extract_descriptors(ink, 7, 19), extract_descriptors(ink), strict=True):
            assert np.array_equal(part, full[7:19])
    assert not np.array_equal(*(extract_descriptors(make_ink(seed, stroke_count))[0] for seed in range(2)))


def test_distances_among_long_scribbles_are_exact():
    page = measure_page(InkBatch.from_inks([make_mixed_scale_page(12)]), 0)
    samples = np.split(np.c_[page.sample_x, page.sample_y], page.sample_offsets[1:-1])
    nearby = neighbors.find_neighbors(page, neighbors.build_search_grid(page, 3.0), 0, len(samples))
    owners = np.repeat(np.arange(len(samples)), np.diff(nearby.offsets))
    expected = [cdist(samples[i], samples[j]).min() for i, j in zip(owners, nearby.strokes, strict=True)]
    assert len(expected) > 100 and nearby.distances == pytest.approx(expected)


def test_page_over_the_comparison_limit_is_rejected():
    with pytest.raises(BadRecord, match="the limit of 10,000,000,000"):
        extract_descriptors(make_mixed_scale_page(1499, side=12))
