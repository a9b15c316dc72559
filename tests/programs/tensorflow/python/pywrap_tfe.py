"""Loads the stand-in libraries, as TensorFlow does the real ones."""

import ctypes
import os

library = ctypes.CDLL(f"{os.environ['STANDIN']}/tensorflow/libtensorflow_cc.so.2")
