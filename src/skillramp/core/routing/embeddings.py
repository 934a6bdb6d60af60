"""Scores how close a request is to each skill in meaning, with a sentence embedding model."""

import hashlib
import sqlite3
from collections.abc import Collection, Sequence
from contextlib import closing

import numpy as np

from skillramp.core.errors import SkillrampError
from skillramp.core.routing.encoder import Encoder, Vectors, load_encoder, unit
from skillramp.core.skill.manifest import Listing
from skillramp.core.user_folders import cache_root, writable

_SUMMARY_WEIGHT = 3
# Models differ in how similar they rate unrelated texts. These sentences measure that baseline.
_UNRELATED = (
    "The orchestra rehearsed the second movement twice.",
    "Which fertiliser suits tomatoes?",
    "Restart the database after the upgrade.",
    "My landlord kept the deposit.",
    "Who won the marathon in Berlin?",
    "Explain why volcanoes erupt.",
)
_SAVED_TOGETHER = 256


class EmbeddingIndex:
    def __init__(self, listings: Sequence[Listing], model: str) -> None:
        self._encoder = load_encoder(model)
        cards = [_texts(listing) for listing in listings]
        vectors = _vectors(self._encoder, {*_UNRELATED, *(text for card in cards for text in card)})
        self._centres = unit(np.array([sum(vectors[text] for text in card) for card in cards]))
        unrelated = np.array([vectors[text] for text in _UNRELATED])
        self._chance = float((unrelated @ unrelated.T)[np.triu_indices(len(unrelated), 1)].mean())

    def scores(self, request: str) -> Vectors:
        """Returns a score for each skill, from 0 (as close as unrelated texts are) to 1."""
        nearness = self._centres @ self._encoder.encode([request])[0]
        return np.asarray(np.maximum((nearness - self._chance) / (1 - self._chance), 0), np.float32)


def _texts(listing: Listing) -> list[str]:
    name = listing.name.replace("_", " ").replace("-", " ")
    summary = f"{name}: {listing.description}"
    keywords = [", ".join(listing.keywords)] if listing.keywords else []
    return [summary] * _SUMMARY_WEIGHT + [*keywords, *listing.examples]


def _vectors(encoder: Encoder, texts: Collection[str]) -> dict[str, Vectors]:
    """Returns each text's vector, from a cache on disk that all processes share."""
    file = writable(cache_root() / "vectors" / f"{encoder.fingerprint}.sqlite")
    digests = {text: hashlib.sha256(text.encode(errors="replace")).digest() for text in texts}
    vectors = {}
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(file, timeout=30)) as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS vectors (digest BLOB PRIMARY KEY, vector)")
            for text, digest in digests.items():
                found = cache.execute("SELECT vector FROM vectors WHERE digest = ?", [digest])
                if row := found.fetchone():
                    vectors[text] = np.frombuffer(row[0], np.float32)
            missing = sorted(digests.keys() - vectors.keys(), key=len)
            for start in range(0, len(missing), _SAVED_TOGETHER):
                batch = missing[start : start + _SAVED_TOGETHER]
                vectors |= zip(batch, encoder.encode(batch), strict=True)
                with cache:
                    rows = ((digests[text], vectors[text].tobytes()) for text in batch)
                    cache.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
    except (OSError, sqlite3.Error) as error:
        help = "delete it, or set SKILLRAMP_CACHE to a folder that can be written"
        raise SkillrampError(f"cannot keep vectors in {file}: {error}; {help}") from error
    return vectors
