"""Unchanged models of transformers and timm, each with the work that is timed."""

from __future__ import annotations

import contextlib
import dataclasses
import random
from collections.abc import Callable, Iterator
from typing import Any

import timm
import torch
import transformers
from torch import Tensor, nn

VOCABULARY = 1000  # of the random tokens
_TINY_IMAGES: dict[str, dict[str, Any]] = {
    "resnet50": {"layers": (1, 1, 1, 1), "channels": (4, 4, 4, 4)},
    "convnext_tiny": {"depths": (1, 1, 1, 1), "dims": (8, 8, 16, 16)},
    "efficientnet_b0": {},
    "vit_base_patch16_224": {"depth": 1, "embed_dim": 24, "img_size": 56},
    "swin_tiny_patch4_window7_224": {"depths": (2, 1), "num_heads": (2, 2), "embed_dim": 8, "img_size": 56},
}
_TINY_TEXT = {
    "num_hidden_layers": 1,
    "hidden_size": 64,
    "intermediate_size": 48,
    "num_attention_heads": 4,
    "vocab_size": VOCABULARY,
}


@dataclasses.dataclass(frozen=True)
class Setup:
    device: str
    dtype: torch.dtype  # in training, that of autocast
    is_tiny: bool = False


@dataclasses.dataclass
class Work:
    model: nn.Module
    step: Callable[[Any], Tensor]  # runs a version of the model, and gives what is compared
    reset: Callable[[], None] = lambda: None  # undoes what a step leaves behind
    is_dynamic: bool = False


@contextlib.contextmanager
def _building(setup: Setup, dtype: torch.dtype) -> Iterator[None]:
    torch.manual_seed(0)
    torch.set_default_dtype(dtype)
    try:
        with torch.device(setup.device):
            yield
    finally:
        torch.set_default_dtype(torch.float32)


def _tokens(setup: Setup, batch: int, length: int, *, is_padded: bool = False) -> dict[str, Any]:
    if setup.is_tiny:
        batch, length = min(batch, 2), min(length, 16)
    inputs = {"input_ids": torch.randint(VOCABULARY, (batch, length))}
    if is_padded:
        lengths = torch.linspace(length, length // 4, batch, dtype=torch.float32).long()
        inputs["attention_mask"] = (torch.arange(length) < lengths[:, None]).long()
    return inputs


def _text_model(kind: str, setup: Setup, **fields: Any) -> nn.Module:
    model = getattr(transformers, kind)
    if setup.is_tiny:
        fields |= _TINY_TEXT | ({"num_key_value_heads": 2} if "num_key_value_heads" in fields else {})
    made: nn.Module = model(model.config_class(**fields))
    return made


def _llama(setup: Setup, layers: int, width: int = 2048, inner: int = 8192) -> nn.Module:
    sizes = {
        "num_hidden_layers": layers,
        "hidden_size": width,
        "intermediate_size": inner,
        "vocab_size": 128256,
    }
    heads = {"num_attention_heads": 32, "num_key_value_heads": 8}
    return _text_model(
        "LlamaForCausalLM", setup, **sizes, **heads, max_position_embeddings=8192, use_cache=False
    )


def _vision(name: str, setup: Setup, batch: int) -> tuple[nn.Module, dict[str, Any]]:
    tiny = name.replace("efficientnet_b0", "test_efficientnet")
    model: Any = timm.create_model(tiny, **_TINY_IMAGES[name]) if setup.is_tiny else timm.create_model(name)
    images = torch.randn((2, 56, 56, 3) if setup.is_tiny else (batch, 224, 224, 3)).permute(0, 3, 1, 2)
    return model.to(memory_format=torch.channels_last), {"x": images}


def _build(kind: str, name: str, setup: Setup) -> tuple[nn.Module, dict[str, Any]]:
    if name in _TINY_IMAGES:
        return _vision(name, setup, {"infer": 128, "train": 64, "one": 1}[kind])
    if kind == "decode":
        return _llama(setup, *{"llama1b": (16,), "llama8b_8_layers": (8, 4096, 14336)}[name]), _tokens(
            setup, 1, 1
        )
    if kind == "train":
        model = {
            "bert": lambda: _text_model("BertForMaskedLM", setup),
            "gpt2": lambda: _text_model("GPT2LMHeadModel", setup, use_cache=False),
            "llama": lambda: _llama(setup, 4),
        }[name]()
        shape = {"bert": (16, 512), "gpt2": (4, 1024), "llama": (1, 2048)}[name]
        inputs = _tokens(setup, *shape, is_padded=name == "bert")
        return model, inputs | {"labels": inputs["input_ids"]}
    if name == "llama":
        return _llama(setup, 16), _tokens(setup, 4, 2048) | {"logits_to_keep": 1}
    if name == "moe":
        sizes = {"num_hidden_layers": 2, "num_experts": 16 if setup.is_tiny else 64, "vocab_size": 32000}
        model = _text_model(
            "Qwen3MoeForCausalLM", setup, **sizes, use_cache=False, experts_implementation="grouped_mm"
        )
        return model, _tokens(setup, 2, 2048) | {"logits_to_keep": 1}
    if name == "t5":
        sizes = {"d_model": 768, "d_ff": 2048, "num_heads": 12, "num_layers": 12}
        model = _text_model("T5EncoderModel", setup, **sizes, feed_forward_proj="gated-gelu")
    else:
        model = _text_model("BertModel", setup)
    return model, _tokens(setup, 1, 128) if kind == "one" else _tokens(setup, 32, 512, is_padded=True)


def main_result(y: Any) -> Tensor:
    result: Tensor = y if isinstance(y, Tensor) else y[0]
    return result


def _inference(model: nn.Module, inputs: dict[str, Any]) -> Work:
    return Work(model.eval(), torch.no_grad()(lambda version: main_result(version(**inputs))))


def _training(model: nn.Module, inputs: dict[str, Any], setup: Setup) -> Work:
    def step(version: Any) -> Tensor:
        model.zero_grad()
        with torch.autocast(setup.device, setup.dtype, enabled=setup.dtype != torch.float32):
            y = version(**inputs)
            loss: Tensor = y.float().logsumexp(-1).mean() if isinstance(y, Tensor) else y.loss
        loss.backward()
        return loss.detach()

    return Work(model.train(), step)


def _decoding(model: Any, setup: Setup, capacity: int, filled: int) -> Work:
    """The cache grows with each step, as in a real loop."""
    capacity, filled = (256, 8) if setup.is_tiny else (capacity, filled)
    cache = transformers.StaticCache(config=model.config, max_cache_len=capacity)
    inputs: dict[str, Any] = {"past_key_values": cache, "use_cache": True}
    tokens = torch.randint(VOCABULARY, (1, filled + 1), device=setup.device)
    with torch.no_grad():
        model.eval()(tokens[:, :-1], logits_to_keep=1, **inputs)
    inputs |= {
        "input_ids": tokens[:, -1:].clone(),
        "position_ids": torch.tensor([[filled]], device=setup.device),
    }

    def reset() -> None:
        layer: Any
        for layer in cache.layers:
            layer.cumulative_length.fill_(filled)

    return dataclasses.replace(_inference(model, inputs), reset=reset)


def _pretrained(kind: str, name: str, setup: Setup, **fields: Any) -> Any:
    model = getattr(transformers, kind)
    if not setup.is_tiny:
        return model.from_pretrained(name, dtype=torch.float32, **fields).to(setup.device)
    return _text_model(kind, setup, **fields | _TINY_TEXT).to(setup.device)


def _fine_tuning(setup: Setup) -> Work:
    model = _pretrained("DistilBertForSequenceClassification", "distilbert/distilbert-base-uncased", setup)
    with torch.device(setup.device):
        inputs = _tokens(setup, 8, 64, is_padded=True)
        inputs["labels"] = torch.randint(2, (len(inputs["input_ids"]),))
    return _training(model, inputs, setup)


def _varying_batches(setup: Setup) -> Work:
    model = _pretrained("BertModel", "sentence-transformers/all-MiniLM-L6-v2", setup).eval()
    draw = random.Random(0).randint
    sizes = [(3, 10), *((draw(2, 16), draw(8, 64)) for _ in range(3 if setup.is_tiny else 59))]
    with torch.device(setup.device):
        batches = [_tokens(setup, *each, is_padded=True) for each in sizes]

    @torch.no_grad()
    def step(version: Any) -> Tensor:
        return torch.cat([version(**batch).pooler_output for batch in batches])

    return Work(model, step, is_dynamic=True)


def _small_decoder(setup: Setup) -> Work:
    if setup.is_tiny:
        return _decoding(_llama(setup, 1).to(setup.device), setup, 4096, 64)
    model = _pretrained("LlamaForCausalLM", "HuggingFaceTB/SmolLM2-135M-Instruct", setup, num_hidden_layers=6)
    return _decoding(model, setup, 4096, 64)


_PRETRAINED = {
    "tune:distilbert": _fine_tuning,
    "batches:minilm": _varying_batches,
    "decode:smollm2": _small_decoder,
}
# For each device, its rows with the largest ratio to the peer that meets the target.
ROWS: dict[str, dict[str, float]] = {
    "cuda": {
        **{f"infer:{name}": 0.75 if "swin" in name else 0.71 for name in _TINY_IMAGES},
        **{"infer:t5": 0.71, "infer:bert": 0.75, "infer:llama": 0.8, "infer:moe": 0.8, "one:bert": 0.3},
        **{"decode:llama1b": 0.4, "decode:llama8b_8_layers": 0.78},
        **{"train:resnet50": 0.7, "train:vit_base_patch16_224": 0.8},
        **{"train:bert": 0.8, "train:gpt2": 0.85, "train:llama": 0.9},
    },
    "cpu": {"tune:distilbert": 0.9, "batches:minilm": 0.85, "decode:smollm2": 0.7},
}
PEERS = {"cuda": "inductor", "cpu": "eager"}


def prepare(row: str, setup: Setup) -> Work:
    if row in _PRETRAINED:
        torch.manual_seed(0)
        return _PRETRAINED[row](setup)
    kind, _, name = row.partition(":")
    with _building(setup, torch.float32 if kind == "train" else setup.dtype):
        model, inputs = _build(kind, name, setup)
    if kind == "decode":
        return _decoding(model, setup, 4096, 1024)
    return _training(model, inputs, setup) if kind == "train" else _inference(model, inputs)
