import numpy as np
import pytest

from hmnet_ros.render.text import tag

BLACK = 0, 0, 0


@pytest.mark.parametrize("name", ["Fußgänger", "пешеход", "πεζός", "مشاة", "הולך רגל"])
def test_a_name_in_another_script_has_its_own_letters(name, caplog):
    """A font draws the same box for each letter that it lacks, so the reverse would look alike."""
    picture = tag(BLACK, name)
    assert not np.array_equal(picture, tag(BLACK, name[::-1]))
    assert picture.shape[1] < 12 * len(name)
    assert not caplog.records


def test_a_name_that_no_font_has_is_spelt_in_codes_and_reported_once(caplog):
    assert np.array_equal(tag(BLACK, "\U0010fffd"), tag(BLACK, r"\U0010fffd"))
    tag(BLACK, "\U0010fffd", "0.5")
    (record,) = caplog.records
    assert "fonts-noto" in record.message
