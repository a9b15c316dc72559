"""Jobs for labels and holders. Most end in a request that fails, after printing their own counts.

usage: labelled.py NAME
"""

import json
import multiprocessing
import os
import sys

import torch
from harness import cap, tokens
from roles import storages
from torch import nn


def fail(**tensors):
    print(
        json.dumps({role.replace("_", "-"): sum(storages(each).values()) for role, each in tensors.items()}), flush=True
    )
    torch.empty(2**42, device="cuda")


def llama(**settings):
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        hidden_size=512, intermediate_size=1408, num_hidden_layers=4, num_attention_heads=8, vocab_size=4000, **settings
    )
    with torch.device("cuda"):
        return LlamaForCausalLM(config)


def mlp():
    return nn.Sequential(*(layer for _ in range(4) for layer in (nn.Linear(2048, 2048), nn.GELU()))).cuda()


def train_and_fail(model, loss):
    """With gradients that accumulate over two batches, under autocast."""
    optimizer = torch.optim.AdamW(p for p in model.parameters() if p.requires_grad)
    for batch in range(7):
        with torch.autocast("cuda", torch.bfloat16):
            value = loss()
        value.backward()
        if batch % 2:
            optimizer.step()
            optimizer.zero_grad()
    with torch.autocast("cuda", torch.bfloat16):
        value = loss()

    def local(tensors):
        return [getattr(tensor, "_local_tensor", tensor) for tensor in tensors]

    fail(
        parameter=local(model.parameters()),
        gradient=local(p.grad for p in model.parameters()),
        optimizer_state=local(v for state in optimizer.state.values() for v in state.values()),
    )


def lora():
    from peft import LoraConfig, get_peft_model

    model, ids = get_peft_model(llama(use_cache=False), LoraConfig(target_modules=["q_proj", "v_proj"])), tokens(8, 512)
    train_and_fail(model, lambda: model(ids, labels=ids).loss)


def checkpointed():
    model, ids = llama(use_cache=False).train(), tokens(8, 512)
    model.gradient_checkpointing_enable()
    train_and_fail(model, lambda: model(ids, labels=ids).loss)


def train_mlp(model):
    train_and_fail(model, lambda: model(torch.randn(1024, 2048, device="cuda")).float().square().mean())


def alone_in_a_group():
    os.environ["NCCL_SOCKET_IFNAME"] = "lo"
    torch.distributed.init_process_group("nccl", store=torch.distributed.HashStore(), rank=0, world_size=1)


def ddp():
    alone_in_a_group()
    train_mlp(nn.parallel.DistributedDataParallel(mlp()))


def fsdp():
    from torch.distributed.fsdp import fully_shard

    alone_in_a_group()
    model = mlp()
    for layer in model[::2]:
        fully_shard(layer)
    train_mlp(fully_shard(model))


def compiled():
    train_mlp(torch.compile(mlp()))


def kv_cache():
    model = llama().eval()
    cache = model.generate(
        tokens(16, 256), min_new_tokens=8, max_new_tokens=8, return_dict_in_generate=True
    ).past_key_values
    fail(
        kv_cache=[tensor for layer in cache.layers for tensor in (layer.keys, layer.values)],
        parameter=model.parameters(),
    )


def survives():
    """A checkpointed job that catches a failure in every other step, and goes on."""
    torch.manual_seed(1)
    cap(1500)
    model, losses = llama(use_cache=False, attn_implementation="eager").train(), []
    model.gradient_checkpointing_enable()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for rows in (4, 64, 4, 40, 4):
        try:
            ids = tokens(rows, 512)
            loss = model(ids, labels=ids).loss
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        except torch.OutOfMemoryError:
            losses.append(None)
        optimizer.zero_grad()
    print(json.dumps({"losses": losses, **torch.cuda.memory_stats()}))


def forks():
    torch.ones(8, device="cuda")
    child = multiprocessing.get_context("fork").Process(target=lambda: torch.ones(8, device="cuda"))
    child.start()
    child.join()
    sys.exit(child.exitcode)


def side_copy(tell=""):
    """A block is reused under a side stream's copy, unless the pool is told of that stream or it is waited for."""
    side, host = torch.cuda.Stream(), torch.empty(2**22, pin_memory=True)
    for _ in range(3):
        source = torch.ones(2**22, device="cuda")
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            host.copy_(source, non_blocking=True)
        if tell == "record":
            source.record_stream(side)
        elif tell == "wait":
            torch.cuda.current_stream().wait_stream(side)
        del source
        torch.zeros(2**22, device="cuda").sum().item()


def cupy_keeps():
    import cupy

    frames = [cupy.ones((1024, 4096), cupy.float32) for _ in range(20)]
    rows = [cupy.ones((1024, 4096), cupy.float32)[0] for _ in range(10)]
    print(len(frames), len(rows), cupy.empty(2**42))


def jax_keeps():
    import jax.numpy as jnp

    global kept
    kept = [jnp.full((1024, 4096), n, jnp.float32).block_until_ready() for n in range(20)]


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
