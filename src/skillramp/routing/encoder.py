"""Loads a sentence model by its hub name or folder, and turns texts into unit vectors."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skillramp import limits
from skillramp.errors import SkillrampError
from skillramp.routing.bert import Bert, Vectors

DEFAULT_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_BATCH = 32
_LIBRARIES = ("huggingface_hub", "onnxruntime", "safetensors", "tokenizers")

Forward = Callable[[NDArray[np.int64]], Vectors]


@dataclass(frozen=True)
class Encoder:
    fingerprint: str
    tokenize: Callable[[str], list[int]]
    forward: Forward
    first_token: bool

    def encode(self, texts: Sequence[str]) -> Vectors:
        by_length: defaultdict[int, dict[int, list[int]]] = defaultdict(dict)
        for place, ids in enumerate(map(self.tokenize, texts)):
            by_length[len(ids)][place] = ids
        vectors: dict[int, Vectors] = {}
        for alike in by_length.values():
            pending = iter(alike.items())
            while batch := dict(islice(pending, _BATCH)):
                tokens = self.forward(np.array(list(batch.values()), dtype=np.int64))
                pooled = tokens[:, 0] if self.first_token else tokens.mean(axis=1)
                vectors.update(zip(batch, unit(pooled), strict=True))
        return np.array([vectors[place] for place in range(len(texts))])


def unit(vectors: Vectors) -> Vectors:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-9), np.float32)


@lru_cache(maxsize=2)
def load_encoder(model: str) -> Encoder:
    """Loads the model once in each process, since a client builds a router for each snapshot."""
    if not all(map(find_spec, _LIBRARIES)):
        raise SkillrampError("routing with a model needs skillramp's `embeddings` extra installed")
    name = DEFAULT_MODEL if model == "default" else model
    try:
        return _load(name)
    except Exception as error:  # The four libraries share no narrower base class.
        cause = str(error).strip().partition("\n")[0]
        raise SkillrampError(f"cannot load the embeddings model {name}: {cause}") from error


def _load(name: str) -> Encoder:
    from tokenizers import Tokenizer, Truncation

    folder = _folder(name, "config.json", "tokenizer.json", "1_Pooling/config.json")
    weights, forward = _network(name, json.loads((folder / "config.json").read_bytes()))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.padding = None
    tokenizer.truncation = Truncation(max_length=limits.EMBEDDING_TOKENS)
    compiled = tokenizer.compile()
    pooling = folder / "1_Pooling/config.json"
    first = pooling.exists() and json.loads(pooling.read_bytes()).get("pooling_mode_cls_token")
    # Hashing the weights would cost a second at every start.
    identity = f"{weights.resolve()} {weights.stat().st_size} {weights.stat().st_mtime_ns}"
    return Encoder(
        fingerprint=hashlib.sha256(identity.encode()).hexdigest()[:16],
        tokenize=lambda text: compiled.encode(text.encode(errors="replace").decode()).ids,
        forward=forward,
        first_token=bool(first),
    )


def _folder(name: str, *files: str) -> Path:
    from huggingface_hub import snapshot_download

    local = Path(name).expanduser()
    return local if local.is_dir() else Path(snapshot_download(name, allow_patterns=list(files)))


def _network(name: str, config: dict[str, Any]) -> tuple[Path, Forward]:
    if config.get("model_type") == "bert" and config.get("hidden_act") == "gelu":
        weights = _folder(name, "model.safetensors") / "model.safetensors"
        if weights.exists():
            from safetensors.numpy import load_file

            return weights, Bert(config, load_file(weights))
    weights = _folder(name, "onnx/model.onnx*") / "onnx/model.onnx"
    if not weights.exists():
        raise SkillrampError("it has neither BERT weights in model.safetensors nor onnx/model.onnx")
    return weights, _onnx(weights)


def _onnx(weights: Path) -> Forward:
    import onnxruntime

    session = onnxruntime.InferenceSession(weights, providers=["CPUExecutionProvider"])

    def forward(ids: NDArray[np.int64]) -> Vectors:
        known = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        feed = {wanted.name: known[wanted.name] for wanted in session.get_inputs()}
        return np.asarray(session.run(None, feed)[0], dtype=np.float32)

    return forward
