"""Turns a model's safetensors files into one GGUF file, one tensor at a time and with no torch."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

from stepwell.errors import SettingsError

Kind = gguf.GGMLQuantizationType
Floats = NDArray[np.float32]

NEEDED = ("config.json", "tokenizer.json", "tokenizer_config.json")
ARCHITECTURES = {"smollm3": gguf.MODEL_ARCH.SMOLLM3, "llama": gguf.MODEL_ARCH.LLAMA}
_LLAMA_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# The engine knows each way of splitting text into words by a name.
_SPLITTERS = {(_LLAMA_WORDS, "ByteLevel"): "llama-bpe", ("Digits", "ByteLevel"): "smollm"}
_STORED = {"BF16": Kind.BF16, "F16": Kind.F16, "F32": Kind.F32}
# Four bits a weight ruin a very small model, and save it little.
_SMALL_MODEL_WEIGHTS = 1_000_000_000
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Description:
    """A model's small files, which tell whether its weights are worth downloading."""

    name: str
    config: dict[str, Any]
    tokenizer: dict[str, Any]
    tokenizer_config: dict[str, Any]
    chat_template: str | None

    @property
    def head_size(self) -> int:
        config = self.config
        return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])

    @property
    def splitter(self) -> str | None:
        steps = (self.tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", ())
        return _SPLITTERS.get(tuple(s.get("pattern", {}).get("Regex", s["type"]) for s in steps))


def read_description(folder: Path, name: str) -> Description:
    """Read the small files, and refuse a model that would convert to a wrong one."""
    config, tokenizer, tokenizer_config = (json.loads((folder / f).read_bytes()) for f in NEEDED)
    template = folder / "chat_template.jinja"
    chat_template = (
        template.read_text("utf-8") if template.exists() else tokenizer_config.get("chat_template")
    )
    model = Description(name, config, tokenizer, tokenizer_config, chat_template)
    obstacles = {
        f"its architecture is {config.get('model_type')}, not {' or '.join(ARCHITECTURES)}": (
            config.get("model_type") not in ARCHITECTURES
        ),
        "it uses scaled positions": config.get("rope_scaling") or "rope_theta" not in config,
        "its weights are already quantised": "quantization_config" in config,
        "its tokenizer is of an unknown kind": model.splitter is None,
        "it is not a chat model": not isinstance(chat_template, str),
    }
    if obstacle := next((text for text, applies in obstacles.items() if applies), None):
        raise SettingsError(
            f"Stepwell cannot convert {name} because {obstacle}: "
            "set STEPWELL_MODEL to a chat model's GGUF file, or to a repository that holds one."
        )
    return model


def convert(
    model: Description, shards: list[Path], target: Path, advance: Callable[[int], object]
) -> None:
    """Write the GGUF file. `advance` is told of the bytes of weights as they are read."""
    config = model.config
    architecture = ARCHITECTURES[config["model_type"]]
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    tensors = {
        name: tensor
        for shard in shards
        for hub_name, tensor in SafetensorsLocal(shard).tensors.items()
        if (name := names.get_name(hub_name, try_suffixes=(".weight", ".bias"))) is not None
    }
    is_small = sum(int(np.prod(t.shape)) for t in tensors.values()) < _SMALL_MODEL_WEIGHTS
    kinds = {name: _kind(name, tensor, is_small) for name, tensor in tensors.items()}
    with closing(gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[architecture])) as writer:
        writer.add_name(model.name)
        _add_shape(writer, model)
        _add_vocabulary(writer, model)
        for name, tensor in tensors.items():
            shape = gguf.quant_shape_to_byte_shape(tensor.shape, kinds[name])
            writer.add_tensor_info(name, shape, np.dtype("u1"), int(np.prod(shape)), kinds[name])
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for name, tensor in tensors.items():
            blocks = _rows(name, tensor, model.head_size)
            parts = [gguf.quantize(rows, kinds[name]) for rows in blocks]
            writer.write_tensor_data(np.concatenate(parts))
            advance(tensor.data_range.size)


def _kind(name: str, tensor: LocalTensor, is_small: bool) -> Kind:
    if len(tensor.shape) == 1 or tensor.shape[-1] % 32:
        return Kind.F32
    return Kind.Q4_0 if name.startswith("blk.") and not is_small else Kind.Q8_0


def _rows(name: str, tensor: LocalTensor, head_size: int) -> Iterator[Floats]:
    stored = np.asarray(tensor.mmap_bytes()).reshape(tensor.shape[0], -1)
    order = np.arange(len(stored))
    if ".attn_q." in name or ".attn_k." in name:
        # The engine rotates neighbouring pairs in each head, where the hub's layout pairs halves.
        order = order.reshape(-1, 2, head_size // 2).swapaxes(1, 2).ravel()
    for start in range(0, len(order), _ROWS_AT_ONCE):
        yield gguf.dequantize(stored[order[start : start + _ROWS_AT_ONCE]], _STORED[tensor.dtype])


def _add_shape(writer: gguf.GGUFWriter, model: Description) -> None:
    config = model.config
    heads = config["num_attention_heads"]
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads", heads))
    writer.add_key_length(model.head_size)
    writer.add_value_length(model.head_size)
    writer.add_rope_dimension_count(model.head_size)
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])


def _add_vocabulary(writer: gguf.GGUFWriter, model: Description) -> None:
    size = model.config["vocab_size"]
    tokens = [f"[PAD{number}]" for number in range(size)]
    types = [gguf.TokenType.UNUSED] * size
    for text, number in model.tokenizer["model"]["vocab"].items():
        tokens[number], types[number] = text, gguf.TokenType.NORMAL
    for added in model.tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]], types[added["id"]] = added["content"], kind
    merges = model.tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(model.splitter or "")
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    # A template that wants a first token writes it out itself.
    writer.add_add_bos_token(False)
    special = {"bos_token": writer.add_bos_token_id, "eos_token": writer.add_eos_token_id}
    for key, add in special.items():
        if token := model.tokenizer_config.get(key):
            add(tokens.index(token if isinstance(token, str) else token["content"]))
    writer.add_chat_template(model.chat_template or "")
