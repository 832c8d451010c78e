"""Turn a Llama-architecture Hugging Face model into a Q8_0 GGUF file, without torch.

llama.cpp will run a wrongly converted model, which then talks nonsense. So every setting, tokenizer
and tensor is either one that this module knows how to carry over, or a reason to refuse.
"""

import json
import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from roundtable.providers.local.model_files import Json, Unconvertible, read_json
from roundtable.providers.local.tokenizer import describe_tokenizer

Floats = NDArray[np.float32]

# numpy has no bfloat16, so its bits are read as integers.
_STORAGE = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
_REQUIRED_SETTINGS = {
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
    "rope_interleaved": False,
    "quantization_config": None,
}


def check_convertible(folder: Path) -> None:
    """Raise `Unconvertible` if the model's small files rule it out, before its weights are downloaded."""
    with _refusing_malformed_files():
        _describe(folder, gguf.GGUFWriter(None, "llama"))


def convert(folder: Path, target: Path) -> None:
    """Write the model in `folder` to `target`, holding one tensor in memory at a time."""
    with _refusing_malformed_files(), closing(gguf.GGUFWriter(target, "llama")) as writer:
        llama = _describe(folder, writer)
        tensors = _match_tensors(llama, _stored_tensors(folder))
        if llama.rope_divisors is not None:
            divisors = llama.rope_divisors
            writer.add_tensor_info("rope_freqs.weight", divisors.shape, divisors.dtype, divisors.nbytes)
        for spec, _ in tensors:
            writer.add_tensor_info(spec.name, spec.shape, np.dtype(np.float32), spec.size, spec.encoding)

        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        if llama.rope_divisors is not None:
            writer.write_tensor_data(llama.rope_divisors)
        for spec, stored in tensors:
            writer.write_tensor_data(spec.encode(stored.read()))


def _describe(folder: Path, writer: gguf.GGUFWriter) -> "_Llama":
    """Write the model's settings and tokenizer as GGUF metadata, and return its architecture."""
    config = read_json(folder / "config.json")
    llama = _Llama.from_config(config)
    llama.describe(writer)
    describe_tokenizer(folder, config, writer)
    return llama


@contextmanager
def _refusing_malformed_files() -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise Unconvertible(f"its files lack the entry {error}") from error
    except (ArithmeticError, AttributeError, IndexError, TypeError, ValueError) as error:
        raise Unconvertible(f"its files are malformed ({error})") from error


# The architecture


@dataclass(frozen=True)
class _GgufTensor:
    """The name and shape of a tensor as llama.cpp expects it."""

    name: str
    shape: tuple[int, ...]
    rotary_heads: int = 0

    @property
    def encoding(self) -> gguf.GGMLQuantizationType:
        block_length, _ = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType.Q8_0]
        fits_blocks = len(self.shape) == 2 and self.shape[1] % block_length == 0
        return gguf.GGMLQuantizationType.Q8_0 if fits_blocks else gguf.GGMLQuantizationType.F32

    @property
    def size(self) -> int:
        return math.prod(gguf.quant_shape_to_byte_shape(self.shape, self.encoding))

    def encode(self, values: Floats) -> NDArray[Any]:
        if not np.isfinite(values).all():
            raise Unconvertible(f"its weights for {self.name} are not all finite")
        if self.rotary_heads:
            # transformers rotates row i of a head with row i + half; llama.cpp rotates neighbours.
            halves = values.reshape(self.rotary_heads, 2, -1, self.shape[1])
            values = halves.swapaxes(1, 2).reshape(self.shape)
        return gguf.quantize(values, self.encoding)


@dataclass(frozen=True)
class _Llama:
    """The dimensions and settings of a Llama model, from its config.json."""

    vocabulary: int
    context: int
    layers: int
    width: int
    feed_forward_width: int
    heads: int
    kv_heads: int
    head_width: int
    norm_epsilon: float
    rope_base: float
    rope_divisors: Floats | None
    tied_embeddings: bool

    @classmethod
    def from_config(cls, config: Json) -> "_Llama":
        architecture = (config.get("architectures") or [config.get("model_type")])[0]
        if config.get("model_type") != "llama" or architecture not in ("llama", "LlamaForCausalLM"):
            raise Unconvertible(f"its architecture is {architecture}, and only LlamaForCausalLM is supported")
        for setting, required in _REQUIRED_SETTINGS.items():
            if config.get(setting, required) != required:
                raise Unconvertible(f"its config.json has an unsupported {setting}")

        heads = int(config["num_attention_heads"])
        head_width = int(config.get("head_dim") or config["hidden_size"] // heads)
        # transformers 5 moved rope_theta and rope_scaling into rope_parameters.
        rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
        rope_base = float(rope.get("rope_theta") or config.get("rope_theta", 10_000))
        return cls(
            vocabulary=int(config["vocab_size"]),
            context=int(config["max_position_embeddings"]),
            layers=int(config["num_hidden_layers"]),
            width=int(config["hidden_size"]),
            feed_forward_width=int(config["intermediate_size"]),
            heads=heads,
            kv_heads=int(config.get("num_key_value_heads") or heads),
            head_width=head_width,
            norm_epsilon=float(config.get("rms_norm_eps", 1e-6)),
            rope_base=rope_base,
            rope_divisors=_rope_divisors(rope, rope_base, head_width),
            tied_embeddings=bool(config.get("tie_word_embeddings")),
        )

    def describe(self, writer: gguf.GGUFWriter) -> None:
        writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        writer.add_vocab_size(self.vocabulary)
        writer.add_context_length(self.context)
        writer.add_block_count(self.layers)
        writer.add_embedding_length(self.width)
        writer.add_feed_forward_length(self.feed_forward_width)
        writer.add_head_count(self.heads)
        writer.add_head_count_kv(self.kv_heads)
        writer.add_key_length(self.head_width)
        writer.add_value_length(self.head_width)
        writer.add_rope_dimension_count(self.head_width)
        writer.add_rope_freq_base(self.rope_base)
        writer.add_layer_norm_rms_eps(self.norm_epsilon)

    def specs(self) -> dict[str, _GgufTensor]:
        """Return every tensor of the model, by its Hugging Face name."""
        width, inner = self.width, self.feed_forward_width
        queries, keys = self.heads * self.head_width, self.kv_heads * self.head_width
        specs = {
            "model.embed_tokens.weight": _GgufTensor("token_embd.weight", (self.vocabulary, width)),
            "model.norm.weight": _GgufTensor("output_norm.weight", (width,)),
            "lm_head.weight": _GgufTensor("output.weight", (self.vocabulary, width)),
        }
        for layer in range(self.layers):
            for source, name, shape, rotary_heads in (
                ("input_layernorm", "attn_norm", (width,), 0),
                ("self_attn.q_proj", "attn_q", (queries, width), self.heads),
                ("self_attn.k_proj", "attn_k", (keys, width), self.kv_heads),
                ("self_attn.v_proj", "attn_v", (keys, width), 0),
                ("self_attn.o_proj", "attn_output", (width, queries), 0),
                ("post_attention_layernorm", "ffn_norm", (width,), 0),
                ("mlp.gate_proj", "ffn_gate", (inner, width), 0),
                ("mlp.up_proj", "ffn_up", (inner, width), 0),
                ("mlp.down_proj", "ffn_down", (width, inner), 0),
            ):
                spec = _GgufTensor(f"blk.{layer}.{name}.weight", shape, rotary_heads)
                specs[f"model.layers.{layer}.{source}.weight"] = spec
        return specs


def _rope_divisors(rope: Json, base: float, head_width: int) -> Floats | None:
    """Return the divisor of each rotary frequency. Llama 3 slows the low ones to extend its context.

    The result is None for a model that does not scale its frequencies.
    """
    scaling = rope.get("rope_type", rope.get("type", "default"))
    if scaling == "default":
        return None
    if scaling != "llama3":
        raise Unconvertible(f"its rope scaling, {scaling}, is not supported")
    frequencies = base ** -(np.arange(0, head_width, 2) / head_width)
    turns = rope["original_max_position_embeddings"] * frequencies / math.tau
    speeds = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [1 / rope["factor"], 1])
    return np.asarray(1 / speeds, np.float32)


# The weights


@dataclass(frozen=True)
class _StoredTensor:
    """The place and type of a tensor in a safetensors file."""

    file: Path
    offset: int
    dtype: str
    shape: tuple[int, ...]

    def read(self) -> Floats:
        raw = np.fromfile(self.file, _STORAGE[self.dtype], math.prod(self.shape), offset=self.offset)
        if self.dtype == "BF16":
            raw = (raw.astype(np.uint32) << 16).view(np.float32)
        return raw.astype(np.float32, copy=False).reshape(self.shape)


def weight_files(folder: Path) -> list[str]:
    """Return the names of the files that hold the weights, whether or not they are downloaded yet."""
    with _refusing_malformed_files():
        index = read_json(folder / "model.safetensors.index.json", optional=True)
        return sorted(set(index["weight_map"].values())) if index else ["model.safetensors"]


def _stored_tensors(folder: Path) -> dict[str, _StoredTensor]:
    return {name: stored for file in weight_files(folder) for name, stored in _tensors_in(folder / file)}


def _tensors_in(file: Path) -> Iterator[tuple[str, _StoredTensor]]:
    if not file.is_file():
        raise Unconvertible(f"it has no {file.name}")
    damaged = Unconvertible(f"its {file.name} is cut short or is not a safetensors file")
    size = file.stat().st_size
    with file.open("rb") as stream:
        header_size = int.from_bytes(stream.read(8), "little")
        data_start = 8 + header_size
        if data_start > size:
            raise damaged
        header = json.loads(stream.read(header_size))
    header.pop("__metadata__", None)
    for name, entry in header.items():
        start, end = entry["data_offsets"]
        if data_start + end > size:
            raise damaged
        yield name, _StoredTensor(file, data_start + start, entry["dtype"], tuple(entry["shape"]))


def _match_tensors(
    llama: _Llama, stored: dict[str, _StoredTensor]
) -> list[tuple[_GgufTensor, _StoredTensor]]:
    """Pair each expected tensor with the stored one, and refuse any that is missing, extra or misshapen."""
    specs = llama.specs()
    if llama.tied_embeddings and "lm_head.weight" not in stored:
        del specs["lm_head.weight"]  # llama.cpp falls back on the embeddings
    for name in stored:
        # Old checkpoints carry inv_freq, which follows from the settings.
        if name not in specs and not name.endswith("rotary_emb.inv_freq"):
            raise Unconvertible(f"its tensor {name} is no part of a Llama model")
    for name, spec in specs.items():
        if name not in stored:
            raise Unconvertible(f"its weights lack {name}")
        tensor = stored[name]
        if tensor.dtype not in _STORAGE:
            raise Unconvertible(f"its tensor {name} is {tensor.dtype}, not one of {', '.join(_STORAGE)}")
        if tensor.shape != spec.shape:
            raise Unconvertible(f"its tensor {name} is {tensor.shape}, but config.json implies {spec.shape}")
    return [(spec, stored[name]) for name, spec in specs.items()]
