"""900 requests of mixed sizes on three threads and two streams. It ends by printing the pool's own figures."""

import _thread
import os
import queue
import random

import cupy

kept, done = [], queue.Queue()
random.seed(1)


def work(stream):
    with stream:
        for _ in range(300):
            kept.append(cupy.empty(512 * random.randrange(1, 2 ** random.randrange(1, 17)), dtype=cupy.uint8))
            if len(kept) > 40:
                kept.pop(random.randrange(40))
    done.put(None)


work(cupy.cuda.Stream.null)
cupy.get_default_memory_pool().free_all_blocks()
for stream in (cupy.cuda.Stream(), cupy.cuda.Stream.null):
    done.get()
    _thread.start_new_thread(work, (stream,))
done.get()
pool = cupy.get_default_memory_pool()
print(pool.used_bytes(), pool.total_bytes(), flush=True)
os._exit(0)
