"""other-process: a second process holds most of the GPU, so a request that would fit alone fails."""

import subprocess
import sys

import torch

HOG = """
import torch
held = torch.empty(torch.cuda.mem_get_info()[0] * 3 // 4, dtype=torch.uint8, device="cuda")
print(flush=True)
input()
"""

with subprocess.Popen([sys.executable, "-c", HOG], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as hog:
    assert hog.stdout
    hog.stdout.readline()
    try:
        torch.empty(torch.cuda.mem_get_info()[1] // 2, dtype=torch.uint8, device="cuda")  # crowded out
    finally:
        hog.communicate(b"\n")
