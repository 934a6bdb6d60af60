"""Loads a sentence model by its hub name or folder, and turns texts into unit vectors.

A BERT model runs in NumPy, since exporting it to ONNX would need PyTorch. Any other needs ONNX.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skillramp.core import limits
from skillramp.core.errors import SkillrampError

DEFAULT_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_BATCH = 32
_LIBRARIES = ("huggingface_hub", "onnxruntime", "safetensors", "tokenizers")

Vectors = NDArray[np.float32]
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

            return weights, _Bert(config, load_file(weights))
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


class _Bert:
    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, Vectors]) -> None:
        self._config = config
        self._weights = {
            name.removeprefix("bert."): weight.astype(np.float32, copy=False)
            for name, weight in weights.items()
        }

    def __call__(self, ids: NDArray[np.int64]) -> Vectors:
        """Returns a vector for each token. The texts have equal length, so none needs a mask."""
        state = (
            self._weights["embeddings.word_embeddings.weight"][ids]
            + self._weights["embeddings.position_embeddings.weight"][: ids.shape[1]]
            + self._weights["embeddings.token_type_embeddings.weight"][0]
        )
        state = self._normalize("embeddings", state)
        for number in range(self._config["num_hidden_layers"]):
            state = self._layer(f"encoder.layer.{number}", state)
        return state

    def _layer(self, name: str, state: Vectors) -> Vectors:
        attended = self._attend(f"{name}.attention.self", state)
        state = state + self._linear(f"{name}.attention.output.dense", attended)
        state = self._normalize(f"{name}.attention.output", state)
        widened = _gelu(self._linear(f"{name}.intermediate.dense", state))
        state = state + self._linear(f"{name}.output.dense", widened)
        return self._normalize(f"{name}.output", state)

    def _attend(self, name: str, state: Vectors) -> Vectors:
        by_head = (*state.shape[:2], self._config["num_attention_heads"], -1)
        query, key, value = (
            self._linear(f"{name}.{part}", state).reshape(by_head).swapaxes(1, 2)
            for part in ("query", "key", "value")
        )
        logits = query @ key.swapaxes(2, 3) / query.shape[-1] ** 0.5
        attention = np.exp(logits - logits.max(axis=-1, keepdims=True))
        attention /= attention.sum(axis=-1, keepdims=True)
        mixed: Vectors = attention @ value
        return mixed.swapaxes(1, 2).reshape(state.shape)

    def _linear(self, name: str, state: Vectors) -> Vectors:
        # One large product is several times faster than one for each text.
        rows = state.reshape(-1, state.shape[-1]) @ self._weights[f"{name}.weight"].T
        rows += self._weights[f"{name}.bias"]
        return rows.reshape(*state.shape[:-1], -1)

    def _normalize(self, name: str, state: Vectors) -> Vectors:
        state = state.copy()
        state -= state.mean(axis=-1, keepdims=True)
        variance = (state * state).mean(axis=-1, keepdims=True)
        state /= np.sqrt(variance + self._config["layer_norm_eps"])
        state *= self._weights[f"{name}.LayerNorm.weight"]
        state += self._weights[f"{name}.LayerNorm.bias"]
        return state


def _gelu(x: Vectors) -> Vectors:
    """Returns GELU's usual approximation by tanh, since NumPy has no erf."""
    return np.asarray(0.5 * x * (1 + np.tanh(0.7978846 * x * (1 + 0.044715 * x * x))), np.float32)
