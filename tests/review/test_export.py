import pytest

from sayso.review.export import cell


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@a", "\t=1", " \n=1", "\uff1d1"])
def test_a_cell_is_never_a_formula(text):
    assert cell(text) == "'" + text
