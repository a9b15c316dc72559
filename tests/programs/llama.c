// Takes memory in llama.cpp's order, from functions with its names, for a model of 32 layers and 32 heads.
// It takes llama.cpp's flags, but -m gives the MiB of the weights.
#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define MIB (UINT64_C(1) << 20)

int cublasCreate_v2(void **handle);

static uint64_t weights, layers = 32, context = 4096, batch = 512, token = MIB / 8;
static bool flash = true, offload = true;

static void ggml_backend_alloc(uint64_t size)
{
    CUdeviceptr address;
    if (size && cuMemAlloc(&address, size) != CUDA_SUCCESS)
        _Exit(1);
}

static void llama_model_load(void)
{
    ggml_backend_alloc(weights * MIB / 32 * layers);
}

static void llama_kv_cache_init(void)
{
    ggml_backend_alloc(offload ? context * token / 32 * layers : 0);
}

// The logits, a mask, and without flash attention each head's scores.
static void ggml_gallocr_reserve(void)
{
    ggml_backend_alloc(batch * (MIB / 2 + context * (flash ? 6 : 4 + 32 * 4)));
}

static void ggml_cuda_pool_alloc(uint64_t size)
{
    CUmemGenericAllocationHandle pages;
    CUdeviceptr address;
    CUmemAllocationProp where = {CU_MEM_ALLOCATION_TYPE_PINNED, .location = {CU_MEM_LOCATION_TYPE_DEVICE}};
    if (cuMemAddressReserve(&address, size, 0, 0, 0) || cuMemCreate(&pages, size, &where, 0) ||
        cuMemMap(address, size, 0, pages, 0) || cuMemRelease(pages))
        _Exit(1);
}

static void ggml_cuda_mul_mat(void)
{
    void *handle;
    if (cublasCreate_v2(&handle))
        _Exit(1);
    ggml_cuda_pool_alloc((batch + 3) / 4 * 2 * MIB);
}

static void set(const char *flag, const char *value)
{
    uint64_t number = strtoull(value, NULL, 10);
    weights = !strcmp(flag, "-m") ? number : weights;
    layers = !strcmp(flag, "--n-gpu-layers") ? number : layers;
    context = !strcmp(flag, "-c") || !strcmp(flag, "--ctx-size") ? number : context;
    batch = !strcmp(flag, "-ub") || !strcmp(flag, "--ubatch-size") ? number : batch;
    token = !strcmp(flag, "--cache-type-k") ? 68 * UINT64_C(1024) : token;
    flash = !strcmp(flag, "-fa") || !strcmp(flag, "--flash-attn") ? !strcmp(value, "on") : flash;
    offload &= strcmp(flag, "--no-kv-offload") != 0;
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        set(argv[i], i + 1 < argc ? argv[i + 1] : "");
    CUcontext gpu;
    if (cuInit(0) || cuDevicePrimaryCtxRetain(&gpu, 0) || cuCtxSetCurrent(gpu))
        return 2;
    llama_model_load();
    llama_kv_cache_init();
    ggml_gallocr_reserve();
    ggml_cuda_mul_mat();
    _Exit(0);
}
