"""Loads the four public data sets and the bm25s baseline for the routing benchmarks."""

import argparse
import gzip
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import bm25s
import Stemmer
from bm25s.stopwords import STOPWORDS_EN

from skillramp import Client, Session
from skillramp.core.routing.text import CJK
from skillramp.core.skill.archive import write_files
from skillramp.core.skill.manifest import Listing

SETS = {
    "toole": "ToolE",
    "clinc150": "CLINC150",
    "massive_zh": "MASSIVE Chinese",
    "nvidia_skills": "NVIDIA skills",
}
_TOKEN = re.compile(f"([{CJK}]+)|([^\\W_{CJK}]+)")


@dataclass(frozen=True)
class Dataset:
    title: str
    listings: list[Listing]
    queries: list[tuple[str, str | None]]  # a request, and its skill if it has one
    bodies: Mapping[str, str] = field(default_factory=dict)  # of SKILL.md, by the skill's name


def parser(about: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=about)
    made.add_argument("data", type=Path, help=f"a folder that holds {', '.join(SETS)}")
    return made


def load(data: Path, name: str, queries: str = "dev.jsonl", part: slice = slice(None)) -> Dataset:
    def rows(file: str) -> list[dict]:
        path = data / name / file
        raw = (
            path.read_bytes() if path.exists() else gzip.decompress(Path(f"{path}.gz").read_bytes())
        )
        return [json.loads(line) for line in raw.splitlines()]

    skills = rows("skills.jsonl")
    listings = [
        Listing(row["name"], "1.0.0", row["description"], examples=tuple(row["examples"]))
        for row in skills
    ]
    requests = [(row["query"], row["skill"]) for row in rows(queries)[part]]
    bodies = {row["name"]: row["body"] for row in skills if "body" in row}
    return Dataset(SETS[name], listings, requests, bodies)


def files(listing: Listing, body: str | None) -> dict[str, bytes]:
    keys = {name: getattr(listing, name) for name in ("name", "version", "description", "examples")}
    manifest = {"skill.yaml": json.dumps(keys | {"tier": "L2"}, ensure_ascii=False).encode()}
    return manifest | ({"SKILL.md": f"---\n---\n{body}".encode()} if body else {})


@contextmanager
def session_on(dataset: Dataset, embeddings: str | None = None) -> Iterator[Session]:
    with TemporaryDirectory() as root:
        for listing in dataset.listings:
            own = files(listing, dataset.bodies.get(listing.name))
            write_files(Path(root, "skills", listing.name), own)
        with Client.local(root, embeddings=embeddings) as client:
            yield client.session("bench")


class Peer:
    """The baseline: bm25s over the whole text, with stemming and CJK unigrams and bigrams."""

    def __init__(self, dataset: Dataset, *, stopwords: bool) -> None:
        self._names = [listing.name for listing in dataset.listings]
        self._stopwords = frozenset(STOPWORDS_EN if stopwords else ())
        self._stemmer = Stemmer.Stemmer("english")
        self._index = bm25s.BM25()
        texts = (
            " ".join(
                (each.name, each.description, *each.examples, dataset.bodies.get(each.name, ""))
            )
            for each in dataset.listings
        )
        self._index.index([self._tokens(text) for text in texts], show_progress=False)

    def search(self, request: str) -> list[str]:
        found, _ = self._index.retrieve([self._tokens(request)], k=5, show_progress=False)
        return [self._names[place] for place in found[0]]

    def _tokens(self, text: str) -> list[str]:
        tokens = []
        for run, word in _TOKEN.findall(text.lower()):
            if run:
                tokens += [*run, *(run[start : start + 2] for start in range(len(run) - 1))]
            elif word not in self._stopwords:
                tokens.append(self._stemmer.stemWord(word))
        return tokens


def table(headers: list[str], rows: list[list[str]]) -> None:
    for row in (headers, ["---"] * len(headers), *rows):
        print(f"| {' | '.join(row)} |")
    print()


def share(outcomes: list[bool]) -> str:
    return f"{sum(outcomes) / len(outcomes):.1%}" if outcomes else "-"
