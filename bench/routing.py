"""Recall and abstention on the three routing sets, beside bm25s."""

from collections.abc import Callable
from functools import partial

from bench.routing_data import SETS, Dataset, Peer, load, parser, share, table
from skillramp.routing.router import Router

Search = Callable[[str], list[str]]


def recall(dataset: Dataset, search: Search) -> list[str]:
    answers = [(skill, search(request)) for request, skill in dataset.queries if skill]
    return [share([skill in names[:k] for skill, names in answers]) for k in (5, 1)]


def abstention(dataset: Dataset, search: Search) -> list[str]:
    silent = [(skill, not search(request)) for request, skill in dataset.queries]
    return [
        share([abstained for skill, abstained in silent if skill is None]),
        share([abstained for skill, abstained in silent if skill]),
    ]


def names(router: Router, request: str, min_score: float | None = None) -> list[str]:
    return [match.listing.name for match in router.search(request, min_score=min_score)]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--queries", default="dev.jsonl", help="the file of requests in each set")
    options.add_argument("--embeddings", metavar="MODEL", action="append", default=[])
    args = options.parse_args()
    rows = []
    for name in SETS:
        dataset = load(args.data, name, args.queries)
        for label, stopwords in (("bm25s", False), ("bm25s, stop words", True)):
            peer = Peer(dataset.listings, stopwords=stopwords)
            rows.append([dataset.title, label, *recall(dataset, peer.search), "-", "-"])
        for model in (None, *args.embeddings):
            search = partial(names, Router(dataset.listings, embeddings=model))
            figures = recall(dataset, partial(search, min_score=0)) + abstention(dataset, search)
            rows.append([dataset.title, f"skillramp, {model or 'no'} model", *figures])
    abstains = ["Abstains when nothing fits", "Abstains wrongly"]
    table(["Set", "Router", "Recall@5", "Recall@1", *abstains], rows)


if __name__ == "__main__":
    main()
