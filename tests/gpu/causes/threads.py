"""Programs that use the GPU from many threads or coroutines at once. usage: threads.py NAME [WORKERS]"""

import asyncio
import http.server
import queue
import sys
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from more import encoder, fit, pytorch


def serve(handle, clients, requests, afterwards=()):
    """Starts a thread for each request, as Flask does. A request that fails ends its client, and so the program.

    The paths in `afterwards` are asked for one by one, once all the others have their answers.
    """

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            try:
                status, body = 200, handle(self.path)
            except RuntimeError:
                status, body = 500, "busy"
            self.send_response(status)
            self.end_headers()
            self.wfile.write(str(body).encode())

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 64

    server = Server(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()

    def get(path):
        return urllib.request.urlopen(f"http://127.0.0.1:{server.server_port}{path}").read()

    def ask(number):
        time.sleep(0.04 * (number % clients))
        return get(f"/{number}")

    try:
        with ThreadPoolExecutor(clients) as pool:
            list(pool.map(ask, range(requests)))
    finally:
        for path in afterwards:
            get(path)


def embedder(limit_gib, batch, length, then):
    torch = pytorch(limit_gib)
    model = encoder(torch).eval()

    @torch.no_grad()
    def handle(path):
        states = model(torch.randn(8 if path == "/few" else batch, length, 512, device="cuda"))
        then(path, states)
        return states.mean().item()

    return handle


def http_burst(workers=20):
    """Which requests fail is a race, so small ones come after them to show that the server went on."""
    handle = embedder(2, 96, 512, lambda *_: time.sleep(1))
    handle("/warm-up")
    serve(handle, workers, workers, afterwards=["/few"] * 3)


def http_keeps():
    seen = {}
    serve(embedder(2, 32, 512, seen.__setitem__), 4, 100)


def http_long_request():
    torch = pytorch(2)
    model = encoder(torch).eval()

    @torch.no_grad()
    def handle(path):
        return model(torch.randn(16, 8000 if path == "/12" else 256, 512, device="cuda")).mean().item()

    serve(handle, 1, 13)


def healthy_http():
    """Each of the ten threads gets a cuBLAS handle and a workspace, which PyTorch keeps."""
    serve(embedder(4, 16, 256, lambda *_: time.sleep(0.6)), 10, 10)


def many_workers(workers=12):
    """Each task fits, and waits for a database while it holds its features. Twelve at once do not fit."""
    torch = pytorch(2)
    features_of, head = torch.nn.Linear(64, 4096).cuda(), torch.nn.Linear(4096, 10).cuda()

    @torch.no_grad()
    def rank(query):
        time.sleep(0.03 * query)
        features = features_of(torch.randn(16384, 64, device="cuda"))
        time.sleep(0.5)
        return head(features).argmax().item()

    rank(0)
    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(rank, range(12)))


def many_coroutines(at_once=100):
    """Each keeps its pages' states while it waits for a database."""
    torch = pytorch(2)
    model = encoder(torch, depth=1).eval()

    async def index(gate):
        async with gate:
            with torch.no_grad():
                states = model(torch.randn(64, 256, 512, device="cuda"))
            await asyncio.sleep(0.01)
            return states[0, 0, 0].item()

    async def index_all():
        gate = asyncio.Semaphore(at_once)
        await asyncio.gather(*(index(gate) for _ in range(100)))

    asyncio.run(index_all())


def generate_at_once(workers=8):
    from transformers import LlamaConfig, LlamaForCausalLM

    torch = pytorch(3)
    config = LlamaConfig(
        vocab_size=8000, hidden_size=1024, intermediate_size=2816, num_hidden_layers=8, num_attention_heads=16
    )
    with torch.device("cuda"):
        model = LlamaForCausalLM(config).bfloat16().eval()

    def answer(_):
        model.generate(torch.randint(8000, (16, 700), device="cuda"), min_new_tokens=20, max_new_tokens=20)

    answer(0)
    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(answer, range(8)))


def prefetch_epochs():
    """Each epoch has a thread that loads its batches, and keeps a copy of the weights."""
    torch = pytorch(3)
    model, snapshots = encoder(torch), []
    optimizer = torch.optim.SGD(model.parameters(), 0.01)

    def load(batches):
        for _ in range(8):
            batches.put(torch.randn(16, 128, 512).cuda())
        batches.put(None)

    for _ in range(4):
        batches = queue.Queue(2)
        threading.Thread(target=load, args=[batches]).start()
        while (batch := batches.get()) is not None:
            fit(model, optimizer, batch)
        snapshots.append({name: weight.clone() for name, weight in model.state_dict().items()})


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(int, sys.argv[2:]))
