"""The weight of the prefix classes. A larger one improves early predictions, and costs accuracy on whole drawings."""

import numpy as np

CANDIDATE_WEIGHTS = (1.0, 0.3, 0.1, 0.03, 0.0)
MAX_ACCURACY_LOSS = 0.001
DETAILS_KEY = "unfinished_weight"  # in `ModelRecord.details`


def select_prefix_weight(correct_counts: np.ndarray, drawing_count: int) -> float:
    """Return the largest weight within `MAX_ACCURACY_LOSS` of weight 0, given `correct_counts` for each candidate."""
    is_acceptable = correct_counts[-1] - correct_counts <= MAX_ACCURACY_LOSS * drawing_count
    return CANDIDATE_WEIGHTS[int(np.argmax(is_acceptable))]
