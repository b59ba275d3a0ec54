import pytest

from sayso.review.export import cell


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@a", "\t=1", " \n=1", "\uff1d1"])
def test_a_cell_is_never_a_formula(text):
    assert cell(text) == "'" + text


@pytest.mark.parametrize(
    "text", ["007", "12345678901234567890", "1e5", "1-2", "2027-01-31", "1.10"]
)
def test_an_id_is_never_read_as_a_number_or_a_date(text):
    assert cell(text) == "'" + text


@pytest.mark.parametrize("text", ["88213", "act_0123", "4e5a", "Müller 退款", "e", ""])
def test_other_text_is_left_as_it_is(text):
    assert cell(text) == text


def test_a_cell_fits_a_spreadsheet():
    assert len(cell("a" * 100_000)) < 32_767
    assert cell("a" * 100_000).endswith("[cut: 100,000 bytes in all]")
