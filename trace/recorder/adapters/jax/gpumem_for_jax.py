"""Starts the recorder's JAX adapter as the GPU client is made, and tells it the pool's settings."""

from __future__ import annotations

import os
import re
import sys

import gpumem_imports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

PAGE = 2**21
UNSEEN = b"this build of JAX has no symbols for its pool, so "


def statistics(client: Any) -> dict[int, dict[str, int]]:
    found = {device.local_hardware_id: device.memory_stats() for device in client.local_devices()}
    return {device: figures for device, figures in found.items() if figures}


def record_samples(client: Any, recorder: Any) -> None:
    pool, sample = recorder.gpumem_framework(b"jax"), recorder.gpumem_event_type(b"sample")
    for device, figures in statistics(client).items():
        recorder.gpumem_pool_event(pool, sample, device, figures["peak_bytes_in_use"], figures["bytes_in_use"], 0)


def record_last_samples(recorder: Any) -> None:
    # The client is looked up anew, since keeping it would keep its memory.
    client = getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", {}).get("cuda")
    if client:
        record_samples(client, recorder)


def sizes(options: dict[str, Any], limit: int, total: int) -> str:
    """From 0.12, a share such as "0.75+" is only where the pool starts, and its statistics give where it ends."""
    share = str(options.get("memory_fraction_policy", options.get("memory_fraction", ""))).replace(" ", "")
    if not share:
        return f"memory_limit:{limit}"
    start = re.split(r"(?<![eE])[-+]", share)[0]
    first = -(-int(float(start) * total) // PAGE) * PAGE
    if start != share and 0 < first < limit:
        return f"mem_fraction:{share},memory_limit:{first}-{limit}"
    return f"mem_fraction:{start},memory_limit:{limit}"


def record_settings(client: Any, options: dict[str, Any], recorder: Any) -> None:
    import ctypes

    recorder.gpumem_gpu_bytes.restype = ctypes.c_uint64
    settings = f"preallocate:{str(bool(options.get('preallocate', True))).lower()},"
    pool = recorder.gpumem_framework(b"jax")
    for device, figures in statistics(client).items():
        limits = sizes(options, figures["bytes_limit"], recorder.gpumem_gpu_bytes(device))
        recorder.gpumem_pool_settings(pool, device, (settings + limits).encode())


def make_recorded(make: Callable[[dict[str, Any]], Any], options: dict[str, Any], recorder: Any) -> Any:
    import atexit

    with_requests = "GPUMEM_JAX_REQUESTS" in os.environ
    if not recorder.gpumem_watch_jax(with_requests):
        if with_requests:
            recorder.gpumem_warn(0, UNSEEN + b"--jax-requests changed its allocator to 'platform': try --strategy=bfc")
            return make({**options, "allocator": "platform"})
        recorder.gpumem_warn(0, UNSEEN + b"its bytes in use are sampled only at the start and the end")
    client = make(options)
    record_settings(client, options, recorder)
    if with_requests:
        gpumem_imports.watch_arrays("gpumem_jax_arrays", recorder)
    else:
        record_samples(client, recorder)
        atexit.register(record_last_samples, recorder)
    return client


def run_hooked(module: ModuleType, run: Callable[[ModuleType], None], recorder: Any) -> None:
    run(module)
    plain = getattr(module, "make_c_api_client", None)
    if not plain:
        return

    def make_c_api_client(plugin_name: str, options: dict[str, Any] | None = None, *rest: Any, **named: Any) -> Any:
        # With any other allocator, the driver sees each request.
        if plugin_name != "cuda" or (options or {}).get("allocator", "default") not in ("default", "bfc"):
            return plain(plugin_name, options, *rest, **named)
        return make_recorded(lambda chosen: plain(plugin_name, chosen, *rest, **named), options or {}, recorder)

    vars(module)["make_c_api_client"] = make_c_api_client


SHIMS = {"jaxlib.xla_client": run_hooked}
