"""BERT's forward pass in NumPy, for a model that has `model.safetensors` and no ONNX export.

It stays beside the ONNX path because `embeddings=` has always accepted such a folder or hub name,
and exporting one to ONNX would need PyTorch.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]


class Bert:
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
