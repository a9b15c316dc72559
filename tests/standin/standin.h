// A stand-in for libcuda, libcupti and NVML, so that the real recorder and the real `cuda` device run with no
// GPU. It proves nothing about the real driver: tests/gpu does that. Its memory is only addresses and
// accounts.
//
//   STANDIN_CAPACITY=BYTES         of each GPU (default 16 GiB)
//   STANDIN_GPUS=N                 (default 1)
//   STANDIN_MIG=1                  each GPU is a MIG instance
//   STANDIN_OTHERS=BYTES           held by another process
//   STANDIN_MACHINE=FILE           processes that name it share their GPUs, which are nobody else's
//   STANDIN_FAIL=SYMBOL:N:STATUS   the Nth call of that function fails so
//   STANDIN_LOG=FILE               gets the name of every call
#pragma once

#include <cupti.h>
#include <stdbool.h>
#include <stdint.h>

#define MIB (UINT64_C(1) << 20)
#define CONTEXT_BYTES (300 * MIB)
#define STREAM_BYTES (2 * MIB)

enum {
    STANDIN_MOST_GPUS = 4
};

// A test makes its own kernels.
struct CUfunc_st {
    const char *name;
    uint64_t stack;          // bytes for each of 100,000 threads
    uint64_t code;           // loaded at its first launch
    uint64_t fault;          // the status that the next synchronisation finds
    uint64_t parameter_size; // of its one parameter; 0 for none
};

// contexts.c
int standin_gpu_of(CUcontext context);
CUresult standin_launch(CUfunction kernel);

// hooks.c
void standin_inject(void);
// Every later call fails so.
CUresult standin_kill(CUresult status);
bool standin_subscribe(CUpti_CallbackFunc callback);
uint64_t standin_setting(const char *variable, uint64_t otherwise);
void standin_resource(CUpti_CallbackId id, CUcontext context);
// Nonzero is an injected failure.
CUresult standin_enter(CUpti_CallbackId id, const char *name, const void *parameters);
CUresult standin_leave(CUpti_CallbackId id, const char *name, const void *parameters, CUresult status);

// Defines a driver function whose body is `action`, with CUPTI's callbacks around it.
#define TRACED(name, signature, action, ...)                                                                 \
    CUresult name signature                                                                                  \
    {                                                                                                        \
        name##_params parameters = {__VA_ARGS__};                                                            \
        CUresult status = standin_enter(CUPTI_DRIVER_TRACE_CBID_##name, #name, &parameters);                 \
        return standin_leave(CUPTI_DRIVER_TRACE_CBID_##name, #name, &parameters,                             \
                             status ? status : (action));                                                    \
    }

// memory.c
// The current context's GPU, or -1.
int standin_gpu(void);
uint64_t standin_capacity(void);
uint64_t standin_used(int gpu);
// What other processes hold.
uint64_t standin_others(int gpu);
// 0 with no STANDIN_MACHINE.
uint64_t standin_machine_id(void);
// Memory that no allocation shows, on the current GPU. Negative gives it back.
CUresult standin_charge(int64_t bytes);
// Gives an address or a handle for `size` bytes, of which `cost` are on the current GPU.
CUresult standin_take(void *result, uint64_t size, uint64_t cost);
CUresult standin_give(uint64_t address);
bool standin_is_mapped(uint64_t address);
uint64_t standin_size(uint64_t address);
CUresult standin_map(uint64_t address, uint64_t size, uint64_t handle);
CUresult standin_unmap(uint64_t address, uint64_t size);
void standin_reset(int gpu);
