import pytest

from logitbook.extract.conversion import whole_numbers
from logitbook.store.errors import InputError


def test_whole_numbers_may_be_written_as_in_python():
    assert whole_numbers("seeds", "1_000, 7, 2_000-2_001") == [7, 1000, 2000, 2001]


@pytest.mark.parametrize("text", ["_1", "1_", "1__0", "1" * 31])
def test_what_is_no_whole_number_is_refused(text):
    with pytest.raises(InputError, match="seeds should be whole numbers"):
        whole_numbers("seeds", text)
