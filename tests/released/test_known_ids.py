"""Each kind of message keeps the id that the release gave it. Stored cuts, summaries and pins hang on ids."""

import pytest

from tests.released.known_ids import imported_id, rows


@pytest.mark.parametrize("row", rows(), ids=lambda row: f"{row['api']}-{row['name']}")
def test_a_message_has_its_released_id(server, row):
    assert imported_id(server, row) == row["id"]
