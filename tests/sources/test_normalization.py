import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import BadRecord
from pipeline.sources.normalization import find_case_variants, normalize_text


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["cat", "cat ", "\tcat\u00a0"], "cat"),
        (["caf\u00e9", "cafe\u0301"], "caf\u00e9"),
        ([1, 1.0, "1", "1.0", " 1.0"], "1"),
        ([1.1, "1.1"], "1.1"),
        (["1.10"], "1.10"),
        (["007"], "007"),
        (["v1.0"], "v1.0"),
        ([True, "true"], "true"),
        ([None, "", " ", float("nan")], None),
    ],
)
def test_equivalent_values_have_one_text(values, expected):
    assert {normalize_text(value) for value in values} == {expected}


@given(st.text())
def test_normalization_is_idempotent(text):
    assert normalize_text(normalize_text(text)) == normalize_text(text)


@pytest.mark.parametrize("value", [2.0**53, [1], {"a": 1}])
def test_inexact_or_nested_value_is_rejected(value):
    with pytest.raises(BadRecord, match="expected text or an exact number"):
        normalize_text(value)


def test_case_variants_are_grouped():
    assert find_case_variants(["cat", "dog", "Cat", "cat"]) == [["Cat", "cat"]]
