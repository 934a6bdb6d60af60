import json
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from skillramp.core.errors import SkillrampError
from skillramp.core.routing import encoder
from skillramp.core.routing.router import Router
from tests.support.listings import SHOP, listing
from tests.support.programs import unavailable

WORDS = ["[UNK]", "weather", "umbrella", "order", "refund"]


def test_without_the_extra_the_way_out_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(SkillrampError, match="`embeddings` extra"):
        Router(SHOP, embeddings="any/model")


@pytest.fixture
def extra():
    for library in ("huggingface_hub", "onnxruntime", "safetensors", "tokenizers"):
        if not find_spec(library):
            unavailable(f"{library}, of the `embeddings` extra, is not installed")


@pytest.fixture
def model(extra, tmp_path, monkeypatch):
    """A real model folder, of no layers, in which an umbrella means weather."""
    from safetensors.numpy import save_file

    monkeypatch.setenv("SKILLRAMP_CACHE", str(tmp_path / "cache"))
    config = {"model_type": "bert", "hidden_act": "gelu", "num_hidden_layers": 0}
    (tmp_path / "config.json").write_text(json.dumps(config | {"layer_norm_eps": 1e-12}))
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    vectors = np.eye(32, dtype=np.float32)[[0, 1, 1, 2, 3]]
    vectors[0] = 0
    weights = {
        "word_embeddings.weight": vectors,
        "position_embeddings.weight": np.zeros((128, 32), np.float32),
        "token_type_embeddings.weight": np.zeros((1, 32), np.float32),
        "LayerNorm.weight": np.ones(32, np.float32),
        "LayerNorm.bias": np.zeros(32, np.float32),
    }
    named = {f"embeddings.{name}": weight for name, weight in weights.items()}
    save_file(named, tmp_path / "model.safetensors")
    return str(tmp_path)


def test_a_model_in_a_folder_finds_what_shares_no_word(model):
    assert Router(SHOP).search("umbrella") == []
    router = Router(SHOP, embeddings=model)
    assert [match.listing.name for match in router.search("umbrella")] == ["check_weather"]
    assert router.search("umbrella", exclude={"check_weather"}) == []
    assert router.search("volcanoes \ud800") == []


def test_only_new_text_is_encoded(model, monkeypatch):
    Router(SHOP, embeddings=model)
    encoded, encode = [], encoder.Encoder.encode
    monkeypatch.setattr(
        encoder.Encoder, "encode", lambda self, texts: encoded.extend(texts) or encode(self, texts)
    )
    Router([*SHOP, listing("query_order", "2.0.0", examples=["Is it here?"])], embeddings=model)
    assert encoded == ["Is it here?"]


def test_a_damaged_cache_or_model_is_named(model, tmp_path):
    Router(SHOP, embeddings=model)
    (file,) = tmp_path.glob("cache/vectors/*")
    file.write_bytes(b"not a database" * 100)
    with pytest.raises(SkillrampError, match="cannot keep vectors in"):
        Router(SHOP, embeddings=model)
    with pytest.raises(SkillrampError, match="cannot load the embeddings model"):
        Router(SHOP, embeddings=str(tmp_path / "cache"))


def published(name, weights):
    """Skips where the model cannot be downloaded. A model that then does not load is a failure."""
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(name, weights)
    except OSError as error:
        unavailable(f"cannot download {name}: {error}")
    return encoder.load_encoder(name)


@pytest.mark.lowest_versions
def test_the_numpy_network_agrees_with_onnxruntime(extra):
    """One small model as its makers publish it, against its export to ONNX."""
    exported = published("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    original = published("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")
    texts = ["Where is my order?", "Will it rain tomorrow in Paris, or stay dry?", "hi"]
    assert original.encode(texts) == pytest.approx(exported.encode(texts), abs=2e-3)
    router = Router(SHOP, embeddings="Xenova/all-MiniLM-L6-v2")
    assert router.search("is it going to snow or be sunny")[0].listing.name == "check_weather"
    assert router.search("Write a poem about the sea") == []
