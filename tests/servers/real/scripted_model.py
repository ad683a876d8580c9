"""Usage: scripted_model.py SOURCE OUTPUT. Writes a GGUF model whose replies are fixed.

It has the tokenizer of the model SOURCE and one layer, with weights that are set here and not
trained. So llama-server's templates, cache, slots and errors are real, and a test takes seconds.

Each cue and each piece of a reply is one added token. Queries and keys are zero, so attention
averages over the whole context, and a cue anywhere in it raises the dimension that starts its
reply. The embedding of a piece outweighs every cue, and selects the piece that follows it.
"""

import json
import sys

import gguf
import numpy as np
from numpy.typing import NDArray

WIDTH = 32
# Each rank outweighs this many cues of the rank below.
RANK_FACTOR = 16
# A piece that follows itself, so that the reply never ends.
ENDLESS = " and-so-on"
DONE = ["All parts are read."]
SUMMARY = [
    """<goal>Read all parts of the log.</goal>
<rules>Change no file.</rules>
<decisions>Read one part at a time.</decisions>
<state>The first parts are read.</state>
<questions>None.</questions>
<next>Read the next part.</next>"""
]
UNFINISHED = ["<goal>Read the log.</goal>\n<rules>Change no file.</rules>\n<decisions>Read"]


def call(tool: str, argument: str) -> list[str]:
    body = json.dumps({"name": tool, "arguments": {argument: "sh step.sh"}})
    return [f"<tool_call>\n{body}\n</tool_call>"]


# The rank of each cue, and its reply. With no cue the reply is DONE.
SCRIPT: dict[str, tuple[int, list[str]]] = {
    "CUE_BASH": (0, call("Bash", "command")),
    "CUE_EXEC": (0, call("exec_command", "cmd")),
    "CUE_RAMBLE": (0, ["Let me think aloud,", ENDLESS]),
    "CUE_DONE": (1, DONE),
    "</pauseless-summary-request>": (2, SUMMARY),
    "CONTEXT CHECKPOINT COMPACTION": (2, SUMMARY),
    "CUE_UNFINISHED": (3, [*UNFINISHED, ENDLESS]),
}


def zeros(rows: int) -> NDArray[np.float32]:
    return np.zeros((rows, WIDTH), np.float32)


source = gguf.GGUFReader(sys.argv[1])
tokenizer = {
    name.removeprefix("tokenizer.ggml."): field.contents()
    for name, field in source.fields.items()
    if name.startswith("tokenizer.ggml.")
}
pieces = list(dict.fromkeys(piece for _, reply in SCRIPT.values() for piece in reply))
added = [*SCRIPT, *pieces]
token = {text: len(tokenizer["tokens"]) + index for index, text in enumerate(added)}
size = len(tokenizer["tokens"]) + len(added)

embedding, output, values = zeros(size), zeros(size), zeros(WIDTH)
dimensions = iter(range(WIDTH))
ordinary = next(dimensions)
embedding[:, ordinary] = 1e-7
after = {piece: next(dimensions) for piece in pieces}
for piece, dimension in after.items():
    embedding[token[piece], dimension] = 1e6


def say(start: int, reply: list[str]) -> None:
    """Makes `reply` follow wherever the dimension `start` is the largest."""
    last = token[ENDLESS] if reply[-1] == ENDLESS else tokenizer["eos_token_id"]
    states = [start, *(after[piece] for piece in reply)]
    following = [*(token[piece] for piece in reply), last]
    output[following, states] = 100


say(ordinary, DONE)
for cue, (rank, reply) in SCRIPT.items():
    seen, raised = next(dimensions), next(dimensions)
    embedding[token[cue], seen] = 1e-7
    values[raised, seen] = RANK_FACTOR**rank / 2
    say(raised, reply)

writer = gguf.GGUFWriter(sys.argv[2], "llama")
writer.add_context_length(1 << 17)
writer.add_embedding_length(WIDTH)
writer.add_feed_forward_length(WIDTH)
writer.add_block_count(1)
writer.add_head_count(1)
writer.add_layer_norm_rms_eps(1e-24)
writer.add_tokenizer_model(tokenizer["model"])
writer.add_tokenizer_pre(tokenizer["pre"])
writer.add_token_list(tokenizer["tokens"] + added)
writer.add_token_types(tokenizer["token_type"] + [gguf.TokenType.USER_DEFINED.value] * len(added))
writer.add_token_merges(tokenizer["merges"])
writer.add_bos_token_id(tokenizer["bos_token_id"])
writer.add_eos_token_id(tokenizer["eos_token_id"])
writer.add_add_bos_token(False)

tensors = {
    "token_embd": embedding,
    "output": output,
    "blk.0.attn_v": values,
    "blk.0.attn_output": np.eye(WIDTH, dtype=np.float32),
}
for name in ["attn_q", "attn_k", "ffn_gate", "ffn_up", "ffn_down"]:
    tensors[f"blk.0.{name}"] = zeros(WIDTH)
for name in ["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"]:
    tensors[name] = np.ones(WIDTH, np.float32)
for name, weights in tensors.items():
    writer.add_tensor(f"{name}.weight", weights)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
