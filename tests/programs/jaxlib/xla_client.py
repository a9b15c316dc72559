"""Makes a client of the stand-in plug-in, as jaxlib does of the real one."""

import ctypes
import os

import standin

plugin = ctypes.CDLL(f"{os.environ['STANDIN']}/{os.environ.get('XLA', 'xla')}/xla_cuda_plugin.so")


class Client:
    local_hardware_id = 0

    def __init__(self, options):
        standin.start()
        self.plain = options.get("allocator") == "platform"
        self.limit = int(options.get("memory_fraction", 0.75) * 16 * 2**30)
        standin.call(plugin, "xla_start", self.limit)
        if options.get("memory_fraction_policy"):
            self.limit = 16 * 2**30

    def local_devices(self):
        return [self]

    def memory_stats(self):
        in_use, peak = (standin.call(plugin, "xla_statistic", which) for which in (0, 1))
        return {"bytes_in_use": in_use, "peak_bytes_in_use": peak, "bytes_limit": self.limit}

    def take(self, size, optional=False):
        return standin.alloc(size) if self.plain else standin.call(plugin, "xla_take", size, optional)

    def give(self, address):
        return standin.free(address) if self.plain else standin.call(plugin, "xla_give", address)


def make_c_api_client(plugin_name, options=None, distributed_client=None):
    return Client(options)
