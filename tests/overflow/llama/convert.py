"""Usage: convert.py OUTPUT. Fetches a very small chat model, and writes it as GGUF for llama.cpp."""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import deserialize

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def fetch(name: str) -> bytes:
    return Path(hf_hub_download(MODEL, name)).read_bytes()


config = json.loads(fetch("config.json"))
heads = {"q": config["num_attention_heads"], "k": config["num_key_value_heads"]}
writer = gguf.GGUFWriter(sys.argv[1], "llama")
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_block_count(config["num_hidden_layers"])
writer.add_head_count(heads["q"])
writer.add_head_count_kv(heads["k"])
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
writer.add_rope_freq_base(config["rope_theta"])

tokenizer = json.loads(fetch("tokenizer.json"))
vocabulary = tokenizer["model"]["vocab"]
tokens = sorted(vocabulary, key=vocabulary.get)
special = {token["content"] for token in tokenizer["added_tokens"]}
kinds = gguf.TokenType
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list(tokens)
writer.add_token_types([kinds.CONTROL if it in special else kinds.NORMAL for it in tokens])
writer.add_token_merges(tokenizer["model"]["merges"])
writer.add_bos_token_id(config["bos_token_id"])
writer.add_eos_token_id(config["eos_token_id"])
writer.add_add_bos_token(False)

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
for name, tensor in deserialize(fetch("model.safetensors")):
    shape = tensor["shape"]
    weights = np.frombuffer(tensor["data"], ml_dtypes.bfloat16).astype(np.float32).reshape(shape)
    for kind, count in heads.items():
        if f".{kind}_proj." in name:
            # llama.cpp rotates neighbouring dimensions, where the original rotates two halves.
            weights = weights.reshape(count, 2, -1, shape[1]).swapaxes(1, 2).reshape(shape)
    target = str(names.get_name(name, try_suffixes=[".weight"]))
    if weights.ndim == 1:
        writer.add_tensor(target, weights)
    else:
        small = gguf.GGMLQuantizationType.Q8_0
        writer.add_tensor(target, gguf.quantize(weights, small), raw_dtype=small)

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
