"""Small PyTorch jobs for the GPU tests. Each ends by printing PyTorch's own statistics. usage: jobs.py NAME"""

import ctypes
import json
import os
import subprocess
import sys
import threading

MIB = 2**20


def take(mib):
    return torch.empty(int(mib * MIB), dtype=torch.uint8, device="cuda")  # in take


def backward():
    weights = torch.randn(3001, 1000, device="cuda", requires_grad=True)
    bias = torch.randn(2003, 1000, device="cuda", requires_grad=True)
    first = weights.sin()  # sine
    row = bias[5]  # a view, which allocates nothing
    mask = torch.ones(1000, device="cuda")
    (first.sum() + (row * mask).sum()).backward()


def late_settings():
    kept = [take(30), take(3)]
    torch.cuda.memory._set_allocator_settings("roundup_power2_divisions:2,max_split_size_mb:64")
    kept += [take(33), take(130)]
    del kept[1:]
    kept.append(take(5))
    torch.cuda.memory._set_allocator_settings("expandable_segments:True")
    kept += [take(200), take(0.5)]
    del kept
    torch.cuda.empty_cache()
    take(7)


def garbage_collection():
    torch.cuda.set_per_process_memory_fraction(1000 * MIB / torch.cuda.mem_get_info()[1])
    for mib in (100, 40, 200, 30, 300, 60, 310, 20, 450, 100, 700, 10, 900):
        kept = take(mib / 10)
        take(mib)
    del kept


def private_pools():
    x = take(8)
    for _ in range(3):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = (x + 1) * 2
        graph.replay()
        del graph, y
    pool = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(pool):
        take(40)
    torch.cuda.empty_cache()
    take(50)


def threads_and_workers():
    workers = [threading.Thread(target=lambda: [take(1) for _ in range(200)]) for _ in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    for batch in torch.utils.data.DataLoader(range(64), batch_size=8, num_workers=2, pin_memory=True):
        batch.cuda()


def fills_the_gpu():
    """Retries once with success, and then runs out."""
    share = torch.cuda.mem_get_info()[0] // MIB // 10
    take(6 * share)
    kept = take(7 * share)
    try:
        take(4 * share)
    except torch.OutOfMemoryError:
        return True
    del kept


def compiled_with_workers():
    model = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.GELU(), torch.nn.Linear(512, 8)).cuda()
    compiled, optimizer = torch.compile(model, mode="reduce-overhead"), torch.optim.Adam(model.parameters())
    for batch in torch.utils.data.DataLoader(torch.randn(640, 512), batch_size=32, num_workers=2, pin_memory=True):
        compiled(batch.cuda()).sum().backward()
        optimizer.step()
        optimizer.zero_grad()


def workspace_search():
    torch.backends.cudnn.benchmark = True
    torch.cuda.set_per_process_memory_fraction(200 * MIB / torch.cuda.mem_get_info()[1])
    layer = torch.nn.Conv2d(64, 64, 5).cuda()
    for _ in range(3):
        layer(torch.randn(32, 64, 56, 56, device="cuda", requires_grad=True)).sum().backward()


def one_rank_nccl():
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("nccl", store=store, rank=0, world_size=1, device_id=torch.device("cuda:0"))
    torch.distributed.all_reduce(take(8))
    torch.cuda.synchronize()
    torch.distributed.destroy_process_group()


def every_library():
    x = torch.randn(256, 256, device="cuda")
    torch.linalg.eigh(x @ x.T)
    torch.fft.fft(torch.randn(4, 1_000_003, device="cuda"))
    x.to_sparse_csr() @ x
    torch.nn.Conv2d(3, 8, 3).cuda()(torch.randn(2, 3, 32, 32, device="cuda"))
    torch.empty(300 * MIB, dtype=torch.uint8, pin_memory=True)


def beside_another_process():
    source = (
        "import torch, sys; kept = []\nfor n in sys.stdin: kept = torch.empty(int(n), device='cuda'); print(flush=True)"
    )
    env = {name: value for name, value in os.environ.items() if name != "GPUMEM_SPOOL"}
    with subprocess.Popen([sys.executable, "-c", source], stdin=-1, stdout=-1, text=True, env=env) as other:
        for step in range(1, 6):
            print(step * 200 * MIB, file=other.stdin, flush=True)
            (take(step * 30) + 1).float().sum().item()
            other.stdout.readline()
        other.stdin.close()


def cuda_before_pytorch():
    torch.cuda.set_per_process_memory_fraction(0.5)
    return [take(n) for n in (1, 30, 2)] and None


if __name__ == "__main__":
    if sys.argv[1] == "cuda_before_pytorch":
        ctypes.CDLL("libcuda.so.1").cuInit(0)
    import torch

    ran_out = bool(globals()[sys.argv[1]]())
    print(json.dumps({**torch.cuda.memory_stats(), "oom": ran_out}))
