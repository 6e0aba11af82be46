"""Fitting `linear`: selecting the regularisation on held-out drawings, solving, and calibrating."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from pipeline.drawing import Floats, Indices
from pipeline.errors import StoreError, UsageError
from pipeline.io.progress import format_count
from pipeline.models.base.closed_form import FitContext, FitResult
from pipeline.models.base.novelty import fit_novelty_quantiles
from pipeline.models.linear import LinearOptions
from pipeline.models.linear.dataset import Dataset, read_dataset
from pipeline.models.linear.discriminant import (
    ABSENT_CLASS_LOGIT,
    ClassStatistics,
    LinearClassifier,
    Vectors,
    estimate_name_relevance,
    fit_discriminant,
    fit_ridge,
)
from pipeline.models.linear.names import embed_class_names
from pipeline.models.linear.vectors import describe_blocks

logger = logging.getLogger(__name__)

DISCRIMINANT_SHRINKAGES = (1, 0.1, 10)  # the first is the default
RIDGE_SHRINKAGES = (1e-4, 0.01, 0.1, 1, 10, 100)
MAX_EXAMPLES_FOR_NAMES = 20  # of the rarest class; with more, names gain too little to load a text encoder by default
MIN_Z_SCORE = 2  # of a candidate's advantage over the default; a smaller one may be noise
MIN_CALIBRATION_DRAWINGS = 20
CLASS_PRIOR_COUNT = 10  # added to each class's count, since a few examples do not show how common a class is

Solver = Callable[[ClassStatistics], LinearClassifier]


class Candidate(NamedTuple):
    """The hyperparameters of a classifier."""

    shrinkage: float
    name_vectors: Vectors | None


def fit_linear_model(options: LinearOptions, context: FitContext) -> FitResult:
    """Return the weights and the completed record of a `linear` run."""
    if options.is_regression:
        return _fit_regression(options, read_dataset(context))
    name_vectors = _embed_names(options, context)
    return _fit_classifier(options, read_dataset(context), name_vectors)


def _embed_names(options: LinearOptions, context: FitContext) -> Vectors | None:
    record = context.record
    counts = dict(context.train[options.target].cast(str).value_counts().iter_rows())
    rarest = min(record.classes, key=lambda label: counts.get(label, 0))
    is_useful = bool(options.classes) or counts[rarest] < MAX_EXAMPLES_FOR_NAMES
    is_requested = is_useful if options.name_prior is None else options.name_prior
    name_vectors = embed_class_names(record, context.load_weights, options.prompt) if is_requested else None
    if name_vectors is None and (options.name_prior or rarest not in counts):
        cause = "--name-prior was given" if options.name_prior else f'the class "{rarest}" has no training drawing'
        if not is_requested:
            raise UsageError(f"{cause}, so it needs its name as a prior. Remove --no-name-prior.")
        raise StoreError(
            f"{cause}, but the features {', '.join(options.features)} have no text encoder for class names. "
            "Extract and use those of an image-text model, such as hf:laion/CLIP-ViT-B-32-laion2B-s34B-b79K."
        )
    return name_vectors


def _predict_held_out(dataset: Dataset, solvers: Sequence[Solver]) -> tuple[Floats, Floats]:
    """Return the outputs [solver, drawing, class] on the held-out drawings, and their targets."""
    outputs = [np.empty((len(solvers), 0, len(dataset.statistics.counts)))]
    targets = [np.empty(0)]
    for fold in dataset.iter_folds():
        outputs.append(np.stack([solve(fold.statistics).compute_logits(fold.vectors) for solve in solvers]))
        targets.append(np.asarray(fold.targets, np.float64))
    return np.concatenate(outputs, 1), np.concatenate(targets)


def _fit_regression(options: LinearOptions, dataset: Dataset) -> FitResult:
    blocks = describe_blocks(dataset.record.inputs)
    shrinkages = [options.shrinkage] if options.shrinkage else RIDGE_SHRINKAGES
    solvers = [partial(fit_ridge, blocks=blocks, shrinkage=shrinkage) for shrinkage in shrinkages]
    outputs, targets = _predict_held_out(dataset, solvers)
    errors = outputs[..., 0] - targets
    best = int((errors**2).sum(1).argmin())
    details = {"shrinkage": shrinkages[best], "val_mae": float(np.abs(errors[best]).mean()) if len(targets) else None}
    return _build_result(dataset, solvers[best](dataset.statistics), details, len(targets))


def _fit_classifier(options: LinearOptions, dataset: Dataset, name_vectors: Vectors | None) -> FitResult:
    statistics = dataset.statistics
    blocks = describe_blocks(dataset.record.inputs)
    shrinkages = [options.shrinkage] if options.shrinkage else DISCRIMINANT_SHRINKAGES
    candidates = [Candidate(shrinkage, name_vectors) for shrinkage in shrinkages]
    if name_vectors is not None and statistics.counts.all():
        candidates.append(Candidate(shrinkages[0], None))
    solvers = [
        partial(fit_discriminant, blocks=blocks, shrinkage=shrinkage, name_vectors=names)
        for shrinkage, names in candidates
    ]
    logits, targets = _predict_held_out(dataset, solvers)
    labels = targets.astype(np.int64)
    best = select_candidate(logits.argmax(2) == labels)

    log_priors = np.log(statistics.counts + CLASS_PRIOR_COUNT)
    scale = fit_logit_scale(logits[best], log_priors, labels)
    weights, bias = solvers[best](statistics)
    held_out = scale * logits[best] + log_priors
    class_counts = np.maximum(statistics.counts / (options.variant_count + 1), 1)
    details = {
        "shrinkage": candidates[best].shrinkage,
        "name_relevance": _report_name_relevance(statistics, candidates[best].name_vectors),
        "val_accuracy": float((held_out.argmax(1) == labels).mean()) if len(labels) else None,
    }
    result = _build_result(dataset, LinearClassifier(scale * weights, scale * bias + log_priors), details, len(labels))
    record = result.record.replace(
        class_counts=class_counts.round().astype(int).tolist() if options.balance else None,
        novelty=fit_novelty_quantiles(softmax(held_out - options.balance * np.log(class_counts), 1))
        if len(labels)
        else None,
    )
    return FitResult(result.state, record)


def _report_name_relevance(statistics: ClassStatistics, name_vectors: Vectors | None) -> float | None:
    if name_vectors is None:
        return None
    relevance = estimate_name_relevance(statistics, name_vectors)
    if not relevance and not statistics.counts.all():
        missing = format_count(int((statistics.counts == 0).sum()), "name")
        logger.warning("the class names do not match the examples, so %s without examples cannot be predicted", missing)
    return round(relevance, 4)


def select_candidate(is_correct: np.ndarray) -> int:
    """Return the best candidate of `is_correct` [candidate, drawing] that beats the first by a sign test, or 0."""
    wins = (is_correct & ~is_correct[0]).sum(1)
    losses = (~is_correct & is_correct[0]).sum(1)
    advantages = wins - losses
    return int(np.where(advantages > MIN_Z_SCORE * np.sqrt(wins + losses), advantages, 0).argmax())


def fit_logit_scale(logits: Floats, log_priors: Floats, labels: Indices) -> float:
    """Return the factor of held-out `logits` that has the least log loss, or 1 if there are too few."""
    is_predictable = logits[np.arange(len(labels)), labels] > ABSENT_CLASS_LOGIT / 2
    count = int(is_predictable.sum())
    if count < MIN_CALIBRATION_DRAWINGS:
        return 1.0
    # As in Platt scaling, one error is assumed, so that the optimum is finite on data without any.
    error_rate = 1 / (count + 2)
    values = logits[is_predictable]
    rows = np.arange(count)
    true_labels = labels[is_predictable]
    rivals = np.where(np.arange(values.shape[1]) == true_labels[:, None], -np.inf, values).argmax(1)

    def compute_loss(log_scale: float) -> float:
        log_probabilities = log_softmax(np.exp(log_scale) * values + log_priors, 1)
        return -(
            (1 - error_rate) * log_probabilities[rows, true_labels] + error_rate * log_probabilities[rows, rivals]
        ).mean()

    return float(np.exp(minimize_scalar(compute_loss, bounds=(-5, 5), options={"xatol": 0.01}).x))


def _build_result(
    dataset: Dataset, classifier: LinearClassifier, details: Mapping[str, float | None], held_out_count: int
) -> FitResult:
    state = {
        "weight": np.ascontiguousarray(classifier.weights.T, np.float32),
        "bias": classifier.bias.astype(np.float32),
    }
    method = "cross-validation" if dataset.is_cross_validated else "val split"
    validation = {"validation": method if held_out_count else None, "val_drawings": held_out_count}
    return FitResult(state, dataset.record.replace(details={**details, **validation}))
