"""Uses CUPTI through ctypes, as PyTorch 2.16's Cuspy does, and prints what it was told.

usage: ctypes_profiler.py LIBCUPTI
"""

import json
import sys
from ctypes import CDLL, CFUNCTYPE, POINTER, addressof, byref, c_int, c_size_t, c_uint8, c_void_p

DRIVER_DOMAIN, DRIVER_RECORDS, OWN_RECORDS, KIND_FIELD = 1, 4, 11, c_int(0)
cupti, cuda = CDLL(sys.argv[1]), CDLL("libcuda.so.1")
subscriber, context, address = c_void_p(), c_void_p(), c_void_p()
buffer = (c_size_t * 2**17)()
told = {"statuses": [], "callbacks": 0, "record_bytes": None}


def call(name, *arguments):
    told["statuses"].append(getattr(cupti, name)(*arguments))


@CFUNCTYPE(None)
def on_call():
    told["callbacks"] += 1


@CFUNCTYPE(None, POINTER(c_size_t), POINTER(c_size_t), POINTER(c_size_t))
def lend_buffer(start, size, most_records):
    start[0], size[0], most_records[0] = addressof(buffer), 2**20, 0


@CFUNCTYPE(None, c_void_p, c_size_t, c_size_t)
def take_buffer(start, size, filled):
    told["record_bytes"] += filled


call("cuptiSubscribe_v2", byref(subscriber), on_call, None, byref((c_size_t * 5)(40, 0, 0, 0, 1)))
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(byref(context), 0)
cuda.cuCtxSetCurrent(context)
if hasattr(cupti, "cuptiActivityEnable_v2"):
    told["record_bytes"] = 0
    call("cuptiActivitySetAttribute_v2", subscriber, OWN_RECORDS, byref(c_size_t(1)), byref(c_uint8(1)))
    call("cuptiActivityRegisterCallbacks_v2", subscriber, lend_buffer, take_buffer)
    call("cuptiActivityEnable_v2", subscriber, DRIVER_RECORDS, byref((c_size_t * 4)(32, 24, 1, addressof(KIND_FIELD))))
call("cuptiEnableDomain", 1, subscriber, DRIVER_DOMAIN)
cuda.cuMemAlloc_v2(byref(address), 1000)
call("cuptiEnableDomain", 0, subscriber, DRIVER_DOMAIN)
call("cuptiActivityFlushAll", 1)
call("cuptiUnsubscribe", subscriber)
cuda.cuMemAlloc_v2(byref(address), 2000)
print(json.dumps(told))
