"""Explanations of the figures that do not depend on the model. A model explains its own in its metric tables."""

from pipeline.models.base.metric_tables import MetricTable

TERMS = {  # by column heading
    "accuracy": "the percentage of scored drawings whose label is predicted; for pages, of scored strokes.",
    "95% interval": "where the accuracy on many more drawings of this kind would lie, 19 times in 20.",
    "AUC": "the chance that a drawing of one class is ranked above one of the other; 0.5 is guessing and 1 is best. "
    "The 95% interval is in brackets.",
    "MAE": "the mean absolute error, in the target's unit; 0 is best. The 95% interval is in brackets.",
    "RMSE": "the root of the mean squared error, in the target's unit. Large errors count more than in MAE.",
    "R²": "the fraction of the target's variance that is explained; 0 is as good as its mean, and 1 is best.",
    "fold": "the part of the store that this run was not trained on, and is scored on.",
    "top 5": "how often the true label is among the five most probable ones.",
    "macro precision, recall": "the means over the classes, so that a rare class counts as much as a common one.",
    "calibration error": "the mean gap between the stated probability and how often it is correct; 0 is best.",
    "rule": "the combination rule that the run uses. A table below compares the rules.",
    "strokes": "how many strokes were scored. The percentages count strokes, and leave out those without a label.",
    "writers also in training": "how many of the scored writers the run was trained on. If any, the accuracy on new "
    "writers may be lower.",
    "recall": "of the drawings or strokes that have this label, the percentage that are predicted as it.",
    "precision": "of the drawings or strokes predicted as this label, the percentage that have it. Empty if none is.",
    "support": "how many scored drawings or strokes have this label.",
}

COMPLETION_TABLES = (
    MetricTable(
        key="live_completion",
        title="Accuracy while drawing, by % of strokes",
        description="The accuracy after the first 20%, 40%, ... of each drawing's strokes. The model sees only those "
        "strokes, as it does on the drawing page.",
        terms={},
    ),
    MetricTable(
        key="completion",
        title="Accuracy on cached images that know the finished size, by % of strokes",
        description="Each partial drawing is positioned and scaled as in the finished one, which tells the model how "
        "large it will become. A live model cannot know that, so these figures are optimistic. They serve for "
        "comparison with papers that measure this way.",
        terms={},
    ),
)

TIMING_TABLE = MetricTable(
    key="ms_per_page",
    title="Milliseconds a page",
    description="The mean time to label one page, starting from its points, on the machine that ran this evaluation.",
    terms={
        "features": "computing the strokes' features.",
        "classification": "running the networks.",
        "combination": "turning their outputs into one probability for each stroke and class.",
    },
)
