import pytest

from tests.review.evals.notes import Notes


@pytest.fixture
def notes(market):
    """A marketplace whose main branch has the skill write-notes, with two evals."""
    notes = Notes(market)
    notes.write()
    market.commit()
    return notes
