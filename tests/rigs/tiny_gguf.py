"""A tiny llama model with random weights, which llama-server and Ollama both load.

It writes only letters and spaces and never stops by itself, so a request for N tokens gets exactly N.
"""

import hashlib
import os
from pathlib import Path

from tests.rigs.programs import ROOT

HEADS = 2


def tiny_model(width=64, layers=2):
    """The path of `tiny.gguf`, which is written once. A wider and deeper one is slower."""
    recipe = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]
    path = ROOT / ".tools/models" / f"{recipe}-{width}x{layers}" / "tiny.gguf"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"partial-{os.getpid()}")
        _write(partial, width, layers)
        partial.rename(path)
    return path


def _write(path, width, layers):
    import gguf

    kinds = gguf.TokenType
    unwritten = [("<unk>", kinds.UNKNOWN), ("<s>", kinds.CONTROL), ("</s>", kinds.CONTROL)]
    unwritten += [(f"<0x{byte:02X}>", kinds.BYTE) for byte in range(256)]
    vocabulary = unwritten + [(letter, kinds.NORMAL) for letter in "\u2581abcdefghijklmnopqrstuvwxyz"]

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_name("tiny")
    writer.add_context_length(32768)
    writer.add_embedding_length(width)
    writer.add_block_count(layers)
    writer.add_feed_forward_length(2 * width)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_rope_dimension_count(width // HEADS)
    writer.add_vocab_size(len(vocabulary))
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_tokenizer_model("llama")
    writer.add_token_list([text for text, _ in vocabulary])
    writer.add_token_scores([0.0] * len(vocabulary))
    writer.add_token_types([kind for _, kind in vocabulary])
    writer.add_unk_token_id(0)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    writer.add_chat_template("{% for m in messages %}{{ m['content'] }} {% endfor %}")
    for name, tensor in _tensors(width, layers, len(vocabulary), len(unwritten)):
        writer.add_tensor(f"{name}.weight", tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _tensors(width, layers, tokens, unwritten):
    import numpy as np

    generator = np.random.default_rng(0)
    ones = np.ones(width, np.float32)

    def random(*shape):
        return (generator.standard_normal(shape) * 0.02).astype(np.float32)

    # Channel 0 is a constant, which the head turns into a very low logit for control and byte tokens.
    embedding, head = random(tokens, width), random(tokens, width)
    embedding[:, 0] = 1.0
    head[:, 0] = 0.0
    head[:unwritten, 0] = -10.0
    yield from (("token_embd", embedding), ("output_norm", ones), ("output", head))
    for layer in range(layers):
        for name in ("attn_norm", "ffn_norm"):
            yield f"blk.{layer}.{name}", ones
        for name in ("attn_q", "attn_k", "attn_v", "attn_output"):
            yield f"blk.{layer}.{name}", random(width, width)
        for name in ("ffn_gate", "ffn_up"):
            yield f"blk.{layer}.{name}", random(2 * width, width)
        yield f"blk.{layer}.ffn_down", random(width, 2 * width)
