"""Measures recall, abstention and prompt size on the four routing data sets, against bm25s."""

from collections.abc import Callable
from functools import partial
from statistics import mean

from tokenizers import Tokenizer

from bench.routing_data import SETS, Dataset, Peer, load, parser, session_on, share, table
from skillramp import Session

Search = Callable[[str], list[str]]
TOKENIZER = "openai-community/gpt2"
# The router's constants are tuned on the first, third, fifth ... request of dev.jsonl.
PARTS = {"held-out": slice(1, None, 2), "tuning": slice(0, None, 2), "all": slice(None)}


def recall(dataset: Dataset, search: Search) -> list[float]:
    answers = [(skill, search(request)) for request, skill in dataset.queries if skill]
    return [100 * mean(skill in found[:k] for skill, found in answers) for k in (5, 1)]


def abstention(dataset: Dataset, search: Search) -> list[str]:
    silent = [(skill, not search(request)) for request, skill in dataset.queries]
    return [
        share([abstained for skill, abstained in silent if skill is None]),
        share([abstained for skill, abstained in silent if skill]),
    ]


def names(session: Session, request: str, min_score: float | None = None) -> list[str]:
    return [card.name for card in session.route(request, min_score=min_score)]


def quality(dataset: Dataset, models: list[str]) -> list[list[str]]:
    peers = (Peer(dataset, stopwords=stopwords) for stopwords in (False, True))
    peer_five, peer_one = max(recall(dataset, peer.search) for peer in peers)
    rows = [[dataset.title, "bm25s", f"{peer_five:.1f}%", "-", f"{peer_one:.1f}%", "-", "-"]]
    for model in (None, *models):
        with session_on(dataset, model) as session:
            five, one = recall(dataset, partial(names, session, min_score=0))
            figures = [f"{five:.1f}%", f"{five - peer_five:+.1f}", f"{one:.1f}%"]
            figures += abstention(dataset, partial(names, session))
        rows.append([dataset.title, f"skillramp, {model or 'no'} model", *figures])
    return rows


def prompt_size(dataset: Dataset, encode: Callable) -> list[str]:
    with session_on(dataset) as session:

        def tokens(request: str, k: int) -> int:
            return len(encode(session.prompt(session.route(request, k, min_score=0))).ids)

        five = mean(tokens(request, 5) for request, _ in dataset.queries)
        whole = tokens("anything", len(dataset.listings))
    return [dataset.title, f"{five:.0f}", f"{whole:,}", f"{five / whole:.1%}"]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--queries", default="dev.jsonl", help="the file of requests in each set")
    options.add_argument("--part", choices=PARTS, default="held-out", help="which of its lines")
    options.add_argument("--embeddings", metavar="MODEL", action="append", default=[])
    args = options.parse_args()
    datasets = [load(args.data, name, args.queries, PARTS[args.part]) for name in SETS]

    print(f"Client.local on skills written to disk; {args.part} requests of {args.queries}.")
    print("bm25s is the better of with and without stop words. Recall is at min_score=0.\n")
    rows = [row for dataset in datasets for row in quality(dataset, args.embeddings)]
    abstains = ["Abstains when nothing fits", "Abstains wrongly"]
    table(["Set", "Router", "Recall@5", "Lead", "Recall@1", *abstains], rows)

    print(f"Tokens of session.prompt, by the tokenizer of {TOKENIZER}.\n")
    encode = Tokenizer.from_pretrained(TOKENIZER).compile().encode
    rows = [prompt_size(dataset, encode) for dataset in datasets]
    table(["Set", "Top 5, mean", "Whole catalog", "Share"], rows)


if __name__ == "__main__":
    main()
