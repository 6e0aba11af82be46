import numpy as np
import pytest

from pipeline.models.linear.discriminant import (
    ABSENT_CLASS_LOGIT,
    ClassStatistics,
    ColumnBlock,
    fit_discriminant,
    fit_ridge,
    normalize_rows,
)

CLASS_COUNT = 40
DIM = 128


class EmbeddingSpace:
    """Unit vectors around class means that are partly explained by the classes' name vectors."""

    def __init__(self):
        self.rng = np.random.default_rng(0)
        directions = self.rng.normal(size=(CLASS_COUNT, DIM))
        self.names = normalize_rows(directions - directions.mean(1, keepdims=True))  # orthogonal to the common offset
        self.means = 0.2 * self.names + 0.15 * normalize_rows(self.rng.normal(size=(CLASS_COUNT, DIM))) + DIM**-0.5
        self.test_vectors, self.test_labels = self.sample(50)

    def sample(self, count_per_class, class_count=CLASS_COUNT):
        labels = np.repeat(np.arange(class_count), count_per_class)
        return normalize_rows(self.means[labels] + self.rng.normal(0, 0.06, (len(labels), DIM))), labels

    def measure_accuracy(self, examples, name_vectors):
        classifier = fit_discriminant(ClassStatistics.from_vectors(*examples, CLASS_COUNT), name_vectors=name_vectors)
        return (classifier.compute_logits(self.test_vectors).argmax(1) == self.test_labels).mean()


@pytest.fixture
def space():
    return EmbeddingSpace()


def test_statistics_add_and_subtract(space):
    vectors, labels = space.sample(3)
    total, first, second = (
        ClassStatistics.from_vectors(vectors[rows], labels[rows], CLASS_COUNT)
        for rows in (slice(None), slice(50), slice(50, None))
    )
    for actual, expected in ((first + second, total), (total - first, second)):
        assert np.array_equal(actual.counts, expected.counts)
        assert np.allclose(actual.sums, expected.sums)
        assert np.allclose(actual.scatter, expected.scatter)


def test_without_shrinkage_prediction_is_nearest_mean_by_mahalanobis_distance():
    rng = np.random.default_rng(0)
    labels = np.arange(300) % 3
    vectors = (rng.normal(size=(3, 4))[labels] + rng.normal(size=(300, 4))) @ rng.normal(size=(4, 4)) + 50
    means = np.stack([vectors[labels == label].mean(0) for label in range(3)])
    differences = vectors[:, None] - means
    distances = (differences @ np.linalg.inv(np.cov((vectors - means[labels]).T)) * differences).sum(2)
    logits = fit_discriminant(ClassStatistics.from_vectors(vectors, labels, 4), shrinkage=1e-9).compute_logits(vectors)
    assert np.array_equal(logits.argmax(1), distances.argmin(1))
    assert (logits[:, 3] == ABSENT_CLASS_LOGIT).all()


def test_columns_outside_embeddings_may_have_any_scale_or_be_constant(space):
    vectors, labels = space.sample(2)
    scales = 10.0 ** space.rng.integers(-4, 5, DIM)
    logits = []
    for values, block in ((vectors, ColumnBlock(DIM, False)), (vectors * scales, ColumnBlock(DIM, False))):
        padded = np.column_stack([values, np.zeros(len(values)), np.full(len(values), 0.3)])
        statistics = ClassStatistics.from_vectors(padded, labels, CLASS_COUNT)
        logits.append(fit_discriminant(statistics, [block, ColumnBlock(2, False)]).compute_logits(padded))
    assert np.allclose(*logits, atol=1e-4)


def test_each_number_of_examples_improves_on_names_alone(space):
    accuracies = [space.measure_accuracy(space.sample(count), space.names) for count in (0, 1, 5, 30)]
    assert accuracies == sorted(accuracies)
    assert accuracies[0] > 0.7
    assert space.measure_accuracy(space.sample(1), None) < accuracies[0]


@pytest.mark.parametrize("class_count", [1, 5, 20])
def test_examples_of_only_some_classes_do_no_harm(space, class_count):
    names_alone = space.measure_accuracy(space.sample(0), space.names)
    assert space.measure_accuracy(space.sample(5, class_count), space.names) > names_alone - 0.005


@pytest.mark.parametrize(("count_per_class", "class_count"), [(1, CLASS_COUNT), (10, CLASS_COUNT), (10, 20)])
def test_meaningless_names_do_no_harm(space, count_per_class, class_count):
    examples = space.sample(count_per_class, class_count)
    shuffled_names = space.rng.permutation(space.names)
    assert space.measure_accuracy(examples, shuffled_names) == space.measure_accuracy(examples, None)


def test_ridge_equals_least_squares_on_standardised_columns_with_penalty():
    rng = np.random.default_rng(0)
    vectors = rng.normal(5, [1, 10, 100], (50, 3))
    targets = vectors @ [3, -0.2, 0.01] + 7 + rng.normal(size=50)
    statistics = ClassStatistics.from_vectors(np.column_stack([vectors, targets]), np.zeros(50, int), 1)
    predictions = fit_ridge(statistics, [ColumnBlock(3, is_embedding=False)], shrinkage=2).compute_logits(vectors)
    standardised = (vectors - vectors.mean(0)) / vectors.std(0)
    design = np.vstack([standardised, np.sqrt(2 * 3) * np.eye(3)])
    weights = np.linalg.lstsq(design, np.r_[targets - targets.mean(), np.zeros(3)])[0]
    assert np.allclose(predictions[:, 0], standardised @ weights + targets.mean())
