// A program that uses memory which it does not have. The history shrinks to one allocation, its free and one
// access, by a kernel of our own.
#include <cuda.h>
#include <inttypes.h>

#include "lib/size.h"
#include "lib/text.h"
#include "replay/reproducer/parts.h"

#define PAGE (2 * MIB)
// The size does not matter to the fault, and the program must run on a small GPU too.
#define LARGEST (256 * MIB)

// How memory of one sort comes and goes.
struct memory_calls {
    const char *allocate, *free;
};

static const struct memory_calls plain = {"    CHECK(cuMemAlloc(&buffer, size));\n",
                                          "    CHECK(cuMemFree(buffer));\n"};
static const struct memory_calls managed = {
    "    CHECK(cuMemAllocManaged(&buffer, size, CU_MEM_ATTACH_GLOBAL));\n",
    "    CHECK(cuMemFree(buffer));\n"};
static const struct memory_calls ordered = {
    "    CHECK(cuMemAllocAsync(&buffer, size, stream));\n",
    "    CHECK(cuMemFreeAsync(buffer, stream));\n"
    "    CHECK(cuStreamSynchronize(stream)); // the driver's pool gives its idle memory back\n"};
// Nothing is mapped in the page after it.
static const struct memory_calls mapped = {
    "    CUmemGenericAllocationHandle memory;\n"
    "    CUmemLocation gpu = {.type = CU_MEM_LOCATION_TYPE_DEVICE};\n"
    "    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = gpu};\n"
    "    CHECK(cuMemAddressReserve(&buffer, size + 2 * MIB, 0, 0, 0));\n"
    "    CHECK(cuMemCreate(&memory, size, &properties, 0));\n"
    "    CHECK(cuMemMap(buffer, size, 0, memory, 0));\n"
    "    CHECK(cuMemSetAccess(buffer, size, &(CUmemAccessDesc){gpu, CU_MEM_ACCESS_FLAGS_PROT_READWRITE}, 1));\n",
    "    CHECK(cuMemUnmap(buffer, size));\n"
    "    CHECK(cuMemRelease(memory));\n"};

static const struct memory_calls *calls_for(const struct catalog *catalog, const struct access *access)
{
    const struct site *site = access->allocation.site;
    if (access->state == ACCESS_OVERRUN || site->kind == KIND_MAPPING ||
        text_equal(catalog->pools[site->pool].strategy, "expandable"))
        return &mapped;
    return site->kind == KIND_ASYNC ? &ordered : site->kind == KIND_MANAGED ? &managed : &plain;
}

static void print_story(FILE *out, const struct access *access, bool in_graph)
{
    const char *user = !access->parameter ? "A copy" : in_graph ? "A kernel in a graph" : "A kernel";
    uint64_t size = access->allocation.size;
    if (access->state == ACCESS_OVERRUN)
        fprintf(out,
                "// %s runs %s past the end of an allocation of %s.\n"
                "// Here nothing is mapped after it, so that this faults every time.\n",
                user, size_text(sub_saturating(access->offset + 1, size)).text, size_text(size).text);
    else
        fprintf(out, "// %s uses an allocation of %s after it was freed.\n", user, size_text(size).text);
    if (access->state == ACCESS_CACHED)
        fputs(
            "// In the recording a pool kept the memory, so this passed in silence. Here it goes back to the\n"
            "// driver, so that it faults.\n",
            out);
    if (!access->sure)
        fputs("// The value that it was given may only have looked like a pointer.\n", out);
    fputs("// A kernel that writes one byte stands for the recorded work.\n", out);
}

static void print_setup(FILE *out)
{
    fputs("static const char source[] = \".version 6.0\\n.target sm_50\\n.address_size 64\\n\"\n"
          "                             \".visible .entry touch(.param .u64 address) {\\n\"\n"
          "                             \"  .reg .u64 %at;\\n\"\n"
          "                             \"  ld.param.u64 %at, [address];\\n\"\n"
          "                             \"  st.volatile.global.u8 [%at], 1;\\n\"\n"
          "                             \"  ret;\\n}\\n\";\n"
          "\n",
          out);
    program_start(out);
    fputs("    // These come first, or they could land on the address that is freed.\n"
          "    CUmodule module;\n"
          "    CUfunction touch;\n"
          "    CUstream stream;\n"
          "    CHECK(cuModuleLoadData(&module, source));\n"
          "    CHECK(cuModuleGetFunction(&touch, module, \"touch\"));\n"
          "    CHECK(cuStreamCreate(&stream, 0));\n"
          "\n",
          out);
}

void stale_write(const struct catalog *catalog, const struct access *access, FILE *out)
{
    static const char launch[] =
        "    CHECK(cuLaunchKernel(touch, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&address}, NULL));\n";
    const struct memory_calls *calls = calls_for(catalog, access);
    bool in_graph = text_starts(access->site->call, "cuGraphLaunch"),
         overrun = access->state == ACCESS_OVERRUN;
    // Whole pages, since the driver keeps one that small allocations share.
    uint64_t size = MIN(round_up(access->allocation.size, PAGE), LARGEST);
    print_story(out, access, in_graph);
    program_preamble(out, catalog, access->site->process);
    print_setup(out);
    fprintf(out, "    size_t size = %" PRIu64 " * MIB;\n    CUdeviceptr buffer;\n%s", size / MIB,
            calls->allocate);
    fprintf(out, "    CUdeviceptr address = buffer + %" PRIu64 ";\n",
            overrun ? size : MIN(access->offset, size - 1));
    if (in_graph)
        fprintf(out,
                "    CUgraph graph;\n"
                "    CUgraphExec executable;\n"
                "    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));\n%s"
                "    CHECK(cuStreamEndCapture(stream, &graph));\n"
                "    CHECK(cuGraphInstantiateWithFlags(&executable, graph, 0));\n",
                launch);
    fprintf(out, "%s\n%s    int status = cuStreamSynchronize(stream);\n", overrun ? "" : calls->free,
            in_graph ? "    CHECK(cuGraphLaunch(executable, stream));\n" : launch);
    program_finish(out, "cuStreamSynchronize", CUDA_ERROR_ILLEGAL_ADDRESS, "CUDA_ERROR_ILLEGAL_ADDRESS");
}
