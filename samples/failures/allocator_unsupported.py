"""allocator-unsupported: a pluggable allocator cannot tell cuDNN its largest free block.

usage: allocator_unsupported.py LIBRARY.so

The library exports `take` and `give`, as torch.cuda.memory.CUDAPluggableAllocator describes.
"""

import sys

import torch

torch.cuda.memory.change_current_allocator(torch.cuda.memory.CUDAPluggableAllocator(sys.argv[1], "take", "give"))
torch.backends.cudnn.benchmark = True
images = torch.ones(4, 3, 64, 64, device="cuda")
torch.nn.functional.conv2d(images, torch.ones(8, 3, 3, 3, device="cuda"))  # asks
