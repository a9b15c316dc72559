"""More programs that go wrong as people's do, and healthy ones that look alike. usage: more.py NAME [ARGUMENT]"""

import collections
import random
import sys

GIB = 2**30


def pytorch(limit_gib=0):
    import torch

    if limit_gib:
        torch.cuda.set_per_process_memory_fraction(limit_gib * GIB / torch.cuda.mem_get_info()[1])
    torch.manual_seed(0)
    random.seed(0)
    return torch


def encoder(torch, width=512, depth=4):
    layer = torch.nn.TransformerEncoderLayer(width, 8, 4 * width, batch_first=True)
    return torch.nn.TransformerEncoder(layer, depth, enable_nested_tensor=False).cuda()


def fit(model, optimizer, batch):
    loss = model(batch).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss


def lightning_keeps_outputs():
    """Each validation epoch adds to a list that is never cleared."""
    import lightning

    torch = pytorch(2)

    class Segmenter(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            convolution = torch.nn.Conv2d
            self.net = torch.nn.Sequential(convolution(3, 32, 3, 1, 1), torch.nn.ReLU(), convolution(32, 21, 1))
            self.outputs = []

        def training_step(self, batch, index):
            return self.net(batch).square().mean()

        def validation_step(self, batch, index):
            self.outputs.append(self.net(batch))

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    def loader(count):
        return torch.utils.data.DataLoader(torch.randn(count, 3, 128, 128), batch_size=16)

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    lightning.Trainer(max_epochs=30, devices=1, **quiet).fit(Segmenter(), loader(96), loader(128))


def hook_keeps_activations():
    """A forward hook that was left on keeps every layer's output."""
    torch = pytorch(2)
    model, seen = encoder(torch), []
    optimizer = torch.optim.AdamW(model.parameters())
    for layer in model.layers:
        layer.register_forward_hook(lambda module, inputs, output: seen.append(output.detach()))
    for _ in range(200):
        fit(model, optimizer, torch.randn(16, 256, 512, device="cuda"))


def state_not_detached():
    """A recurrent state carries its graph from batch to batch."""
    torch = pytorch(1)
    cell = torch.nn.GRUCell(1024, 1024).cuda()
    state = torch.zeros(512, 1024, device="cuda")
    for _ in range(100):
        for token in torch.randn(6, 512, 1024, device="cuda"):
            state = cell(token, state)
        state.sum().backward(retain_graph=True)


def folds_keep_models():
    """Each fold of a cross-validation keeps its model and optimizer on the GPU."""
    torch = pytorch(2)
    trained = []
    for _ in range(10):
        model = encoder(torch, 768)
        optimizer = torch.optim.Adam(model.parameters())
        for _ in range(5):
            fit(model, optimizer, torch.randn(8, 128, 768, device="cuda"))
        trained.append((model, optimizer))


def first_forward_too_large():
    """The batch is too large, and the first forward pass fails."""
    import torchvision

    torch = pytorch(3)
    model = torchvision.models.resnet50().cuda()
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    for _ in range(5):
        fit(model, optimizer, torch.randn(64, 3, 224, 224, device="cuda"))


def second_step_too_large():
    """The first step fits. The second does not, since the optimizer's state has come."""
    torch = pytorch(3)
    model = encoder(torch, 1024, 8)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    for _ in range(5):
        fit(model, optimizer, torch.randn(12, 256, 1024, device="cuda"))


def evaluation_keeps_graph():
    """Training fits. Evaluation has a larger batch and no no_grad."""
    torch = pytorch(2)
    model = encoder(torch)
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(8):
        fit(model, optimizer, torch.randn(16, 256, 512, device="cuda"))
    for _ in range(8):
        print(model(torch.randn(96, 256, 512, device="cuda")).mean().item())


def lengths_rise():
    """Batches are sorted by length, until an ordinary step no longer fits. Nothing leaks."""
    torch = pytorch(2)
    model = encoder(torch)
    optimizer = torch.optim.AdamW(model.parameters())
    for length in range(64, 2048, 32):
        fit(model, optimizer, torch.randn(16, length, 512, device="cuda"))


def one_long_document():
    """Lengths vary, and the 21st is far longer than the rest."""
    torch = pytorch(2)
    model = encoder(torch)
    optimizer = torch.optim.AdamW(model.parameters())
    for step in range(30):
        fit(model, optimizer, torch.randn(8, 3000 if step == 20 else random.randint(200, 400), 512, device="cuda"))


def varied_vocabulary():
    """Logits of changing length split the segments, but no setting carries the longer batches."""
    torch = pytorch(2.6)
    model = torch.nn.Sequential(encoder(torch, 256, 2), torch.nn.Linear(256, 40000).cuda())
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(60):
        length = random.randint(200, 1000)
        logits = model(torch.randn(4, length, 256, device="cuda")).flatten(0, 1)
        torch.nn.functional.cross_entropy(logits, torch.zeros(4 * length, dtype=torch.long, device="cuda")).backward()
        del logits
        optimizer.step()
        optimizer.zero_grad()


def error_is_kept():
    """The batch is halved after each failure, but the saved error keeps the failed attempt alive."""
    torch = pytorch(2)
    model, errors = encoder(torch), []
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(3):
        fit(model, optimizer, torch.randn(16, 256, 512, device="cuda"))
    for rows in (128, 32, 16):
        try:
            fit(model, optimizer, torch.randn(rows, 256, 512, device="cuda"))
            return
        except torch.OutOfMemoryError as error:
            errors.append(error)
    raise errors[-1]


def skips_large_batches():
    """Every fifth batch is too large and is skipped, to the end of the job."""
    torch = pytorch(2)
    model = encoder(torch)
    optimizer = torch.optim.AdamW(model.parameters())
    for step in range(32):
        try:
            fit(model, optimizer, torch.randn(128 if step % 5 == 4 else 16, 256, 512, device="cuda"))
        except torch.OutOfMemoryError:
            optimizer.zero_grad()


def notebook_lives_on():
    """A cell fails, and the kernel goes on to small things and exits 0."""
    torch = pytorch(2)
    model = encoder(torch)
    try:
        model(torch.randn(128, 256, 512, device="cuda")).sum().backward()
    except torch.OutOfMemoryError:
        print("the cell failed")
    print(torch.ones(3, device="cuda").sum().item())


def model_too_large():
    """The weights alone do not fit."""
    torch = pytorch(1)
    with torch.device("cuda"):
        torch.nn.Sequential(*[torch.nn.Linear(4096, 4096) for _ in range(24)])


def user_layers_too_large():
    """The user's own loop over layers runs out in its only forward pass."""
    torch = pytorch(1)
    layers = [torch.nn.Linear(1024, 1024).cuda() for _ in range(40)]
    x = torch.randn(4096, 1024, device="cuda")
    for layer in layers:
        x = x + torch.nn.functional.gelu(layer(x))
    x.sum().backward()


def cupy_keeps_frames():
    """A simulation keeps every frame on the GPU."""
    import cupy

    cupy.get_default_memory_pool().set_limit(GIB)
    field, frames = cupy.ones((2048, 2048), dtype=cupy.float32), []
    for _ in range(500):
        field = 0.5 * (field + cupy.roll(field, 1, 0))
        frames.append(field.copy())


def cupy_all_pairs():
    """All distances between 200,000 points, by broadcasting."""
    import cupy

    points = cupy.ones((200_000, 3), dtype=cupy.float32)
    (points[:, None] - points[None]).sum()


def jax_training(keep=""):
    """Healthy, unless each step's activations are kept."""
    import jax
    import jax.numpy as jnp

    def loss(weights, x):
        for weight in weights:
            x = jnp.tanh(x @ weight)
        return x.mean(), x

    step = jax.jit(jax.grad(loss, has_aux=True))
    weights, kept = [jnp.ones((1024, 1024)) for _ in range(6)], []
    for _ in range(200 if keep else 30):
        gradients, output = step(weights, jnp.ones((8192, 1024)))
        weights = jax.tree.map(lambda weight, gradient: weight - 0.1 * gradient, weights, gradients)
        output.block_until_ready()
        if keep:
            kept.append(output)


def healthy_epochs():
    """Four epochs with gradient accumulation, validation, an averaged model, and a copy of the best weights."""
    import copy

    torch = pytorch()
    model = encoder(torch)
    average, optimizer, losses = copy.deepcopy(model), torch.optim.AdamW(model.parameters()), []
    for _ in range(4):
        for step in range(8):
            loss = model(torch.randn(8, random.randint(64, 256), 512, device="cuda")).square().mean()
            loss.backward()
            losses.append(loss.detach())
            if step % 2:
                optimizer.step()
                optimizer.zero_grad()
        with torch.no_grad():
            for mean, weight in zip(average.parameters(), model.parameters(), strict=True):
                mean.lerp_(weight, 0.1)
            outputs = [average(torch.randn(8, 128, 512, device="cuda")) for _ in range(6)]
            print(torch.cat(outputs).mean().item())
        best = {name: value.clone() for name, value in model.state_dict().items()}
    print(len(best))


def healthy_replay_buffer():
    """A bounded buffer fills in the first two thirds of the run."""
    torch = pytorch()
    policy, buffer = torch.nn.Linear(1024, 1024).cuda(), collections.deque(maxlen=60)
    optimizer = torch.optim.Adam(policy.parameters())
    for _ in range(90):
        buffer.append(torch.randn(1024, 1024, device="cuda"))
        fit(policy, optimizer, random.choice(buffer))


def healthy_longer_inputs():
    """Each input is longer than the last, and the last batch and its output stay in their variables."""
    torch = pytorch()
    model = encoder(torch).eval()
    with torch.no_grad():
        for length in range(64, 1024, 32):
            batch = torch.randn(16, length, 512, device="cuda")
            output = model(batch)
    print(output.shape)


def healthy_one_generation():
    """One long generation, whose key-value cache grows with every token."""
    from transformers import GPT2Config, GPT2LMHeadModel

    torch = pytorch()
    model = GPT2LMHeadModel(GPT2Config(n_layer=2, n_embd=512, n_head=4)).cuda().eval()
    model.generate(torch.randint(100, (32, 16), device="cuda"), min_new_tokens=60, max_new_tokens=60)


def healthy_own_decoding():
    """A decoding loop of the user's, with its cache in global reach until the exit."""
    torch = pytorch()
    layers = [torch.nn.Linear(1024, 1024).cuda() for _ in range(6)]
    with torch.no_grad():
        for _ in range(3):
            cache = [torch.empty(64, 0, 1024, device="cuda") for _ in layers]
            token = torch.randn(64, 1, 1024, device="cuda")
            for _ in range(40):
                for index, layer in enumerate(layers):
                    cache[index] = torch.cat([cache[index], layer(token)], 1)
                    token = cache[index].mean(1, keepdim=True)


def healthy_loading():
    """Weights go to the GPU layer by layer, each through a temporary, and are used once."""
    torch = pytorch()
    weights = []
    for _ in range(48):
        full = torch.randn(2048, 2048).cuda()
        weights.append(full.half())
    x = torch.randn(64, 2048, device="cuda").half()
    for weight in weights:
        x = x @ weight


def healthy_folds():
    """folds_keep_models done right."""
    torch = pytorch(2)
    for _ in range(4):
        model = encoder(torch, 768)
        optimizer = torch.optim.Adam(model.parameters())
        for _ in range(5):
            fit(model, optimizer, torch.randn(8, 128, 768, device="cuda"))


def healthy_unrolled():
    """One training step of a recurrent cell, unrolled over 50 tokens."""
    torch = pytorch()
    cell = torch.nn.GRUCell(1024, 1024).cuda()
    state = torch.zeros(256, 1024, device="cuda")
    for _ in range(50):
        state = cell(torch.randn(256, 1024, device="cuda"), state)
    state.sum().backward()


def healthy_probe():
    """The batch is doubled until it fails, and training then takes the last that fitted."""
    torch = pytorch(2)
    model = encoder(torch)
    optimizer = torch.optim.AdamW(model.parameters())
    rows = 2
    try:
        while True:
            fit(model, optimizer, torch.randn(2 * rows, 256, 512, device="cuda"))
            rows *= 2
    except torch.OutOfMemoryError:
        optimizer.zero_grad()
    for _ in range(6):
        fit(model, optimizer, torch.randn(rows, 256, 512, device="cuda"))


def thread_for_each_request():
    """A server starts a thread for each request, and logs each answer on the GPU."""
    import threading

    torch = pytorch()
    model, log = encoder(torch).eval(), []

    def serve():
        with torch.no_grad():
            log.append(model(torch.randn(4, random.randint(100, 300), 512, device="cuda")))

    for _ in range(25):
        thread = threading.Thread(target=serve)
        thread.start()
        thread.join()


def metric_not_reset():
    """A metric that keeps all its predictions is never reset between four epochs."""
    import torchmetrics

    torch = pytorch()
    model = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.ReLU(), torch.nn.Linear(512, 1000)).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    metric = torchmetrics.AUROC("multiclass", num_classes=1000).cuda()
    for _ in range(4):
        for _ in range(12):
            fit(model, optimizer, torch.randn(1024, 256, device="cuda"))
        with torch.no_grad():
            for _ in range(5):
                metric.update(model(torch.randn(1024, 256, device="cuda")), torch.randint(1000, (1024,), device="cuda"))


def sampling_keeps_graph():
    """A denoising loop runs without no_grad, so each image depends on all before it."""
    torch = pytorch(2)
    convolution = torch.nn.Conv2d
    denoiser = torch.nn.Sequential(convolution(3, 64, 3, 1, 1), torch.nn.SiLU(), convolution(64, 3, 3, 1, 1)).cuda()
    image = torch.randn(16, 3, 128, 128, device="cuda")
    for _ in range(100):
        image = image - 0.01 * denoiser(image)


def bare_calls_are_kept():
    """The loop does nothing but call the model on one input, and keep the result."""
    torch = pytorch(1)
    model, batch, results = encoder(torch).eval(), torch.randn(8, 256, 512, device="cuda"), []
    with torch.no_grad():
        for _ in range(1000):
            results.append(model(batch))


def generation_outgrows():
    """A key-value cache fills the pool long before the last token."""
    from transformers import GPT2Config, GPT2LMHeadModel

    torch = pytorch(1)
    model = GPT2LMHeadModel(GPT2Config(n_layer=4, n_embd=512, n_head=4, vocab_size=1000)).cuda().eval()
    model.generate(torch.randint(100, (256, 8), device="cuda"), min_new_tokens=900, max_new_tokens=900)


def uneven_predictions():
    """Predictions for batches of changing length are concatenated on the GPU, and the job exits 0."""
    torch = pytorch()
    model = encoder(torch).eval()
    everything = torch.empty(0, 512, device="cuda")
    with torch.no_grad():
        for _ in range(30):
            tokens = model(torch.randn(8, random.randint(100, 400), 512, device="cuda"))
            everything = torch.cat([everything, tokens.flatten(0, 1)])


def last_error_is_kept():
    """As in a notebook: a cell fails, the error is remembered, and the cell is run again with half the batch."""
    torch = pytorch(2)
    model = encoder(torch)
    for rows in (96, 48):
        try:
            model(torch.randn(rows, 256, 512, device="cuda")).sum().backward()
        except torch.OutOfMemoryError as error:
            sys.last_exc = error


def logits_fragment():
    """Logits of a few lengths split the segments. With expandable segments every step fits."""
    torch = pytorch(3.3)
    model = torch.nn.Sequential(encoder(torch, 256, 2), torch.nn.Linear(256, 40000).cuda())
    optimizer = torch.optim.AdamW(model.parameters())
    for length in (1000, 700, 900, 500, 1100, 800, 1180, 600, 1150, 1200) * 2:
        logits = model(torch.randn(4, length, 256, device="cuda")).flatten(0, 1)
        torch.nn.functional.cross_entropy(logits, torch.zeros(4 * length, dtype=torch.long, device="cuda")).backward()
        optimizer.step()
        optimizer.zero_grad()


def healthy_adversaries():
    """Two models and two optimizers take turns, and the critic takes three."""
    torch = pytorch()
    maker, critic = encoder(torch, depth=2), encoder(torch, depth=2)
    optimizers = [torch.optim.Adam(model.parameters()) for model in (maker, critic)]
    for _ in range(6):
        for _ in range(3):
            fake = maker(torch.randn(8, 128, 512, device="cuda")).detach()
            fit(critic, optimizers[1], fake)
        fit(torch.nn.Sequential(maker, critic), optimizers[0], torch.randn(8, 128, 512, device="cuda"))


def healthy_rollouts():
    """Each round collects 30 states, trains on them, and drops them."""
    torch = pytorch()
    policy = torch.nn.Sequential(torch.nn.Linear(1024, 1024), torch.nn.Tanh()).cuda()
    optimizer = torch.optim.Adam(policy.parameters())
    for _ in range(2):
        states = [torch.randn(1024, 1024, device="cuda")]
        with torch.no_grad():
            for _ in range(30):
                states.append(policy(states[-1]) + torch.randn(1024, 1024, device="cuda"))
        for state in states:
            fit(policy, optimizer, state)


def healthy_line_search():
    """L-BFGS keeps a history of ten gradients."""
    torch = pytorch()
    model = encoder(torch, depth=1).eval()
    batch = torch.randn(4, 64, 512, device="cuda")
    optimizer = torch.optim.LBFGS(model.parameters(), 0.01, max_iter=4, history_size=10, tolerance_change=0)

    def closure():
        optimizer.zero_grad()
        loss = (model(batch) - batch.flip(1)).square().sum()
        loss.backward()
        return loss

    for _ in range(8):
        optimizer.step(closure)


def healthy_checkpointed():
    """Mixed precision, checkpointing and clipping, with inputs that a generator fetches one ahead."""
    from torch.utils.checkpoint import checkpoint

    torch = pytorch()
    model = encoder(torch)
    optimizer, scaler = torch.optim.AdamW(model.parameters()), torch.amp.GradScaler()

    def batches():
        ahead = torch.randn(16, 256, 512).cuda()
        for _ in range(4):
            current, ahead = ahead, torch.randn(16, 256, 512).cuda()
            yield current

    for x in batches():
        with torch.autocast("cuda"):
            for layer in model.layers:
                x = checkpoint(layer, x, use_reentrant=False)
        scaler.scale(x.square().mean()).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()


def healthy_embeddings():
    """A frozen model embeds a data set once, and a head is then trained on the embeddings."""
    torch = pytorch()
    body, head = encoder(torch).eval(), torch.nn.Linear(512, 10).cuda()
    with torch.no_grad():
        embedded = [body(torch.randn(8, 256, 512, device="cuda")) for _ in range(12)]
    optimizer = torch.optim.Adam(head.parameters())
    for _ in range(3):
        for batch in embedded:
            fit(head, optimizer, batch)


def healthy_clusters():
    """K-means in CuPy, for a growing number of clusters."""
    import cupy

    points = cupy.random.rand(100_000, 16, dtype=cupy.float32)
    for count in range(2, 14):
        centres = points[:count].copy()
        for _ in range(5):
            distances = ((points[:, None] - centres[None]) ** 2).sum(2)
            nearest = distances.argmin(1)
            centres = cupy.stack([points[nearest == index].mean(0) for index in range(count)])


def one_large_task():
    """A pool of threads describes images. One is huge, and the other threads run out of memory beside it."""
    from concurrent.futures import ThreadPoolExecutor

    torch = pytorch(2)
    layers = torch.nn.Conv2d(3, 64, 3, padding=1), torch.nn.ReLU(), torch.nn.Conv2d(64, 64, 3, padding=1)
    net = torch.nn.Sequential(*layers, torch.nn.AdaptiveAvgPool2d(1)).cuda()

    @torch.no_grad()
    def describe(side):
        return net(torch.rand(1, 3, side, side, device="cuda")).cpu()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(describe, [512] * 25 + [2600] + [512] * 25))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
