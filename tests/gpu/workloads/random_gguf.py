"""Writes a Llama model with random weights, in llama.cpp's format."""

import math
import random
import struct

WIDTH, HEADS, KV_HEADS, HIDDEN, VOCABULARY = 1024, 8, 2, 2816, 4096
UINT32, INT32, FLOAT32, STRING, ARRAY = 4, 5, 6, 8, 9
ALIGNMENT = 32


def encoded(value):
    """Its type and its bytes."""
    if isinstance(value, str):
        return STRING, struct.pack("<Q", len(value.encode())) + value.encode()
    if isinstance(value, list):
        kind = encoded(value[0])[0]
        head = struct.pack("<IQ", INT32 if kind == UINT32 else kind, len(value))
        return ARRAY, head + b"".join(encoded(each)[1] for each in value)
    return (FLOAT32, struct.pack("<f", value)) if isinstance(value, float) else (UINT32, struct.pack("<I", value))


def settings(layers, hidden):
    special = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    words = [f"w{number}" for number in range(VOCABULARY - len(special))]
    return {
        "general.architecture": "llama",
        "llama.context_length": 4096,
        "llama.embedding_length": WIDTH,
        "llama.block_count": layers,
        "llama.feed_forward_length": hidden,
        "llama.attention.head_count": HEADS,
        "llama.attention.head_count_kv": KV_HEADS,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": special + words,
        "tokenizer.ggml.scores": [0.0] * VOCABULARY,
        "tokenizer.ggml.token_type": [2, 3, 3] + [6] * 256 + [1] * len(words),
    }


def shapes(layers, hidden):
    square, narrow = [WIDTH, WIDTH], [WIDTH, WIDTH // HEADS * KV_HEADS]
    layer = {"attn_norm": [WIDTH], "attn_q": square, "attn_k": narrow, "attn_v": narrow, "attn_output": square}
    layer |= {"ffn_norm": [WIDTH], "ffn_gate": [WIDTH, hidden], "ffn_up": [WIDTH, hidden], "ffn_down": [hidden, WIDTH]}
    ends = {"token_embd": [WIDTH, VOCABULARY], "output_norm": [WIDTH], "output": [WIDTH, VOCABULARY]}
    return ends | {f"blk.{number}.{name}": shape for number in range(layers) for name, shape in layer.items()}


def write_model(path, layers=4, hidden=HIDDEN, hollow=False):
    """A hollow model is a sparse file of zeros, and so can be larger than any GPU."""
    pairs, tensors = settings(layers, hidden), shapes(layers, hidden)
    head = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(pairs))
    for key, value in pairs.items():
        kind, data = encoded(value)
        head += encoded(key)[1] + struct.pack("<I", kind) + data
    size = 0
    for name, shape in tensors.items():
        half = len(shape) > 1
        head += encoded(f"{name}.weight")[1] + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, half, size)
        size += math.prod(shape) * (2 if half else 4)
    numbers = random.Random(0)
    noise = b"".join(struct.pack("<e", numbers.gauss(0, 0.02)) for _ in range(10007))
    with open(path, "wb") as file:
        file.write(head + bytes(-len(head) % ALIGNMENT))
        file.truncate(file.tell() + size)
        for shape in () if hollow else tensors.values():
            length = 2 * math.prod(shape)
            file.write(
                (noise * (length // len(noise) + 1))[:length] if len(shape) > 1 else struct.pack("<f", 1) * WIDTH
            )
