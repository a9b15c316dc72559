"""leak: each request's reply is kept for good. The cache beside it levels off, so it is no leak."""

import cupy

replies, cache = [], {}
for request in range(60):
    scores = cupy.ones(1_000_000) * request
    if request % 20 not in cache:
        cache[request % 20] = scores + 1
    replies.append(scores - cache[request % 20])  # leaks
