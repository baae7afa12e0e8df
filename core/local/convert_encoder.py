"""Converts the small model that tells which texts mean alike. It is a BERT with XLM-R's pieces."""

import base64
import json
from contextlib import closing
from pathlib import Path

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal

ENCODER_FILES = ("config.json", "tokenizer.json", "model.safetensors")


def convert_encoder(folder: Path, target: Path) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    with closing(gguf.GGUFWriter(target, "bert")) as writer:
        writer.add_block_count(config["num_hidden_layers"])
        writer.add_context_length(config["max_position_embeddings"])
        writer.add_embedding_length(config["hidden_size"])
        writer.add_feed_forward_length(config["intermediate_size"])
        writer.add_head_count(config["num_attention_heads"])
        writer.add_layer_norm_eps(config["layer_norm_eps"])
        writer.add_causal_attention(False)
        writer.add_pooling_type(gguf.PoolingType.MEAN)
        writer.add_token_type_count(config["type_vocab_size"])
        count = _add_tokenizer(writer, folder / "tokenizer.json")
        with SafetensorsLocal(folder / "model.safetensors") as tensors:
            for source, tensor in tensors.items():
                if source.startswith("pooler") or tensor.dtype != "F32":
                    continue
                name = names.get_name(source, try_suffixes=(".weight", ".bias")) or source
                weights = tensor.mmap_bytes().view(np.float32).reshape(tensor.shape)
                is_small = weights.ndim == 1 or name.startswith(("position", "token_types"))
                kind = gguf.GGMLQuantizationType["F32" if is_small else "Q8_0"]
                # The table of pieces is padded beyond the tokenizer's own.
                writer.add_tensor(name, gguf.quantize(weights[:count], kind), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()


def _add_tokenizer(writer: gguf.GGUFWriter, file: Path) -> int:
    tokenizer = json.loads(file.read_bytes())
    pieces, scores = zip(*tokenizer["model"]["vocab"], strict=True)
    kinds = [gguf.TokenType.NORMAL] * len(pieces)
    for special in tokenizer["added_tokens"]:
        kinds[special["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("t5")
    writer.add_token_list(pieces)
    writer.add_token_scores(scores)
    writer.add_token_types(kinds)
    writer.add_precompiled_charsmap(
        base64.b64decode(tokenizer["normalizer"]["precompiled_charsmap"])
    )
    writer.add_add_space_prefix(True)
    writer.add_remove_extra_whitespaces(True)
    writer.add_bos_token_id(pieces.index("<s>"))
    writer.add_eos_token_id(pieces.index("</s>"))
    writer.add_unk_token_id(pieces.index("<unk>"))
    writer.add_add_bos_token(True)
    writer.add_add_eos_token(True)
    return len(pieces)
