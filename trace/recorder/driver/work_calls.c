#include "trace/recorder/driver/work_calls.h"

#include "lib/array.h"
#include "trace/recorder/driver/calls.h"

#define ON_STREAM(name, action)                                                                              \
    [CUPTI_DRIVER_TRACE_CBID_##name] = {action, false, offsetof(name##_params, hStream)},                    \
    [CUPTI_DRIVER_TRACE_CBID_##name##_ptsz] = {action, true, offsetof(name##_params, hStream)}
#define ON_DEFAULT(name, action)                                                                             \
    [CUPTI_DRIVER_TRACE_CBID_##name] = {action, false, NO_STREAM},                                           \
    [CUPTI_DRIVER_TRACE_CBID_##name##_ptds] = {action, true, NO_STREAM}

static const struct work_call calls[] = {
    ON_STREAM(cuLaunchKernel, LAUNCHES),
    ON_STREAM(cuLaunchCooperativeKernel, LAUNCHES),
    CALL(cuLaunchKernelEx) = {LAUNCHES, false, STREAM_IN_CONFIG},
    CALL(cuLaunchKernelEx_ptsz) = {LAUNCHES, true, STREAM_IN_CONFIG},
    ON_STREAM(cuGraphLaunch, ISSUES),
    ON_STREAM(cuMemcpyAsync, ISSUES),
    ON_STREAM(cuMemcpyHtoDAsync_v2, ISSUES),
    ON_STREAM(cuMemcpyDtoHAsync_v2, ISSUES),
    ON_STREAM(cuMemcpyDtoDAsync_v2, ISSUES),
    ON_STREAM(cuMemcpy2DAsync_v2, ISSUES),
    ON_STREAM(cuMemcpy3DAsync_v2, ISSUES),
    ON_STREAM(cuMemcpyPeerAsync, ISSUES),
    ON_STREAM(cuMemcpy3DPeerAsync, ISSUES),
    ON_STREAM(cuMemcpyHtoAAsync_v2, ISSUES),
    ON_STREAM(cuMemcpyAtoHAsync_v2, ISSUES),
    ON_STREAM(cuMemcpyWithAttributesAsync, ISSUES),
    ON_STREAM(cuMemcpy3DWithAttributesAsync, ISSUES),
    ON_STREAM(cuMemcpyBatchAsync_v2, ISSUES),
    ON_STREAM(cuMemcpy3DBatchAsync_v2, ISSUES),
    ON_STREAM(cuMemcpyBatchAsync, ISSUES),
    ON_STREAM(cuMemcpy3DBatchAsync, ISSUES),
    CALL(cuMemBatchDecompressAsync) = {ISSUES, false, offsetof(cuMemBatchDecompressAsync_params, stream)},
    CALL(cuMemBatchDecompressAsync_ptsz) = {ISSUES, true, offsetof(cuMemBatchDecompressAsync_params, stream)},
    ON_STREAM(cuMemsetD8Async, ISSUES),
    ON_STREAM(cuMemsetD16Async, ISSUES),
    ON_STREAM(cuMemsetD32Async, ISSUES),
    ON_STREAM(cuMemsetD2D8Async, ISSUES),
    ON_STREAM(cuMemsetD2D16Async, ISSUES),
    ON_STREAM(cuMemsetD2D32Async, ISSUES),
    ON_DEFAULT(cuMemcpy, ISSUES),
    ON_DEFAULT(cuMemcpyHtoD_v2, ISSUES),
    ON_DEFAULT(cuMemcpyDtoD_v2, ISSUES),
    ON_DEFAULT(cuMemcpy2D_v2, ISSUES),
    ON_DEFAULT(cuMemcpy2DUnaligned_v2, ISSUES),
    ON_DEFAULT(cuMemcpy3D_v2, ISSUES),
    ON_DEFAULT(cuMemcpyPeer, ISSUES),
    ON_DEFAULT(cuMemcpy3DPeer, ISSUES),
    ON_DEFAULT(cuMemcpyHtoA_v2, ISSUES),
    ON_DEFAULT(cuMemcpyDtoA_v2, ISSUES),
    ON_DEFAULT(cuMemcpyAtoD_v2, ISSUES),
    ON_DEFAULT(cuMemcpyAtoA_v2, ISSUES),
    ON_DEFAULT(cuMemsetD8_v2, ISSUES),
    ON_DEFAULT(cuMemsetD16_v2, ISSUES),
    ON_DEFAULT(cuMemsetD32_v2, ISSUES),
    ON_DEFAULT(cuMemsetD2D8_v2, ISSUES),
    ON_DEFAULT(cuMemsetD2D16_v2, ISSUES),
    ON_DEFAULT(cuMemsetD2D32_v2, ISSUES),
    ON_DEFAULT(cuMemcpyAtoH_v2, WAITS_FOR_STREAM),
    ON_DEFAULT(cuMemcpyDtoH_v2, WAITS_FOR_STREAM),
    ON_STREAM(cuStreamSynchronize, WAITS_FOR_STREAM),
    ON_STREAM(cuStreamQuery, WAITS_FOR_STREAM),
    CALL(cuCtxSynchronize) = {WAITS_FOR_CONTEXT, false, NO_STREAM},
    CALL(cuCtxSynchronize_v2) = {WAITS_FOR_CONTEXT, false, NO_STREAM},
    ON_STREAM(cuEventRecord, MARKS_STREAM),
    ON_STREAM(cuEventRecordWithFlags, MARKS_STREAM),
    CALL(cuEventSynchronize) = {WAITS_FOR_MARK, false, NO_STREAM},
    CALL(cuEventQuery) = {WAITS_FOR_MARK, false, NO_STREAM},
    CALL(cuEventDestroy_v2) = {FORGETS_MARK, false, NO_STREAM},
    ON_STREAM(cuStreamBeginCapture, BEGINS_CAPTURE),
    ON_STREAM(cuStreamBeginCapture_v2, BEGINS_CAPTURE),
    ON_STREAM(cuStreamBeginCaptureToGraph, BEGINS_CAPTURE),
    ON_STREAM(cuStreamBeginRecaptureToGraph, BEGINS_CAPTURE),
    ON_STREAM(cuStreamEndCapture, ENDS_CAPTURE),
};

const struct work_call *work_call(CUpti_CallbackId id)
{
    return id < COUNT_OF(calls) && calls[id].action ? &calls[id] : NULL;
}
