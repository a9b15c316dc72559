// Launches a faulting kernel from code that it has just written, as a JIT compiler does.
#include <string.h>
#include <sys/mman.h>

#include "tests/standin/standin.h"

int main(void)
{
    // push rbp; mov rbp, rsp; call rsi; pop rbp; ret
    static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3};
    void *page =
        mmap(NULL, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return 1;
    memcpy(page, code, sizeof code);
    CUcontext context;
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    struct CUfunc_st kernel = {"broadcast", .fault = CUDA_ERROR_ILLEGAL_ADDRESS};
    ((void (*)(CUfunction, CUresult(*)(CUfunction)))page)(&kernel, standin_launch);
    return cuStreamSynchronize(NULL) != CUDA_ERROR_ILLEGAL_ADDRESS;
}
