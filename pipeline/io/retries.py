"""The retry policy: exponential backoff with jitter, so that competing writers stop colliding."""

from collections.abc import Callable

from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential, wait_random_exponential

MAX_ATTEMPTS = 10
INITIAL_DELAY_SECONDS = 0.02


def create_retrying(
    should_retry: Callable[[BaseException], bool],
    max_attempts: int = MAX_ATTEMPTS,
    initial_delay_seconds: float = INITIAL_DELAY_SECONDS,
) -> Retrying:
    """Return a tenacity controller that raises the last error after `max_attempts`.

    Args:
        should_retry: Returns whether an exception is transient. Any other exception is raised at once.
        max_attempts: The number of attempts, including the first.
        initial_delay_seconds: The longest delay after the first attempt. Each delay is between half and all of a
            limit that doubles with every attempt.
    """
    half_delay = initial_delay_seconds / 2
    return Retrying(
        retry=retry_if_exception(should_retry),
        stop=stop_after_attempt(max_attempts),
        wait=wait_exponential(half_delay) + wait_random_exponential(half_delay),
        reraise=True,
    )
