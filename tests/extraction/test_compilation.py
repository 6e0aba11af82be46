import logging

from numba import njit

from pipeline.extraction.compilation import log_compilation


def test_compilation_is_logged_once_and_reuse_is_not(caplog):
    caplog.set_level(logging.INFO, "pipeline")
    increment = njit(lambda value: value + 1)
    for expected_count in (1, 0):
        caplog.clear()
        with log_compilation():
            assert (increment(1), increment(1.5)) == (2, 2.5)
        assert sum("compiling kernels" in message for message in caplog.messages) == expected_count
