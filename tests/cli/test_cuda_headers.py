"""Holds the sources and the recorder's tables to CUDA's oldest and newest headers, which `scripts/setup ci` fetches."""

import json
import os
import re
import shlex
import unittest
from pathlib import Path

from support import BUILD, ROOT, Case, main

FETCHED = Path(os.environ.get("GPUMEM_CUDA_HEADERS", ROOT / "build" / "deps" / "cuda-headers"))
OLDEST = FETCHED / "oldest"
NEWEST = FETCHED / "newest"
NCCL = next((path for path in (NEWEST / "nccl.h", Path("/usr/local/cuda/include/nccl.h")) if path.exists()), None)

# Every call must be in a table or have a reason here, so one that a new release adds fails until it has been read.
NO_ROW_NEEDED = {
    "only ask, or set a property": r"""
        .*(Get|Set)(?!.*(MemPool|Mapped))\w* | \w+(Query|Enumerate\w+|CopyAttributes|ElapsedTime)
        | cuDevice[GS]et\w*MemPool | cuMemSetMemPool | cuInit
        | cuDevice(ComputeCapability|TotalMem|CanAccessPeer|(Unr|R)egisterAsyncNotification)
        | cuCtx(Push|Pop)Current | cuCtxResetPersistingL2Cache | cuOccupancy\w+ | cuFuncIsLoaded | cuProfiler\w+
        | cuThreadExchangeStreamCaptureMode | cuStream(IsCapturing|UpdateCaptureDependencies)
        | cuLogs\w+ | cuCoredump\w+
    """,
    "come as CUPTI's resource callbacks": r"""
        cuCtx(Create|Destroy|Attach|Detach) | cuDevicePrimaryCtx(Release|Reset) | cuCtxFromGreenCtx
    """,
    "make or edit something in host memory": r"""
        cuLink\w+ | cu(Tex|Surf)(Ref|Object)\w+ | cuTensorMap\w+ | cuUserObject\w+ | cuDev(Sm)?Resource\w+
        | cuGraph(Add(?!Mem(Alloc|Free))\w+Node|(Add|Remove)Dependencies|DestroyNode|NodeFindInClone|DebugDotPrint)
        | cuGraph(ExecUpdate|(Retain|Release)UserObject|ConditionalHandleCreate)
    """,
    "share, bind or move memory that is counted already": r"""
        cuMem(Pool)?Export\w+ | cuMulticast\w+ | cuLogicalEndpoint\w+ | cuMemMapArrayAsync | cuCtxDisablePeerAccess
        | cuMem(Advise|(DiscardAnd)?Prefetch(Batch)?Async|DiscardBatchAsync) | cuStreamAttachMemAsync | cuCheckpoint\w+
    """,
    "order streams, or run on the host": r"""
        cu(Stream|Ctx|GreenCtx)WaitEvent | cu(Green)?CtxRecordEvent | cuLaunchHostFunc
        | cuStream((Wait|Write)Value\d+|BatchMemOp|AddCallback) | cuFlushGPUDirectRDMAWrites
    """,
    "belong to graphics and other devices": r"""
        cu(D3D|GL|WGL|EGL|VDPAU|Graphics|NN)\w+ | cuEventCreateFromEGLSync | cuStream(Begin|End)CaptureToCig
        | cu(Import|Destroy|Signal|Wait)External\w+ | cuExternalMemoryGetMappedMipmappedArray
    """,
    "launch in ways that CUDA has withdrawn": r"cuLaunch(Grid(Async)?|CooperativeKernelMultiDevice)?",
    "have no name": r"cuda\d+ | INVALID | SIZE",
}
# CUDA 4.0 gave these a _v2, and no build has used the first since.
REPLACED = r"""
    cuMem(Alloc(Pitch|Host)?|Free|cpy([HDA]to[HDA]|[23]D(Unaligned)?)(Async)?|setD(2D)?\d+) | cuArray(3D)?Create
    | cu(Event|Stream)Destroy
"""


class Headers(Case):
    def compiler(self, headers):
        if not (headers / "cuda.h").exists():
            self.skipTest("needs the headers that `scripts/setup ci` fetches")
        # The oldest wheels have no crt/, so the build's own headers still come last.
        commands = json.loads((BUILD / "compile_commands.json").read_text())
        words = shlex.split(next(entry for entry in commands if entry["file"].endswith("cmd/main.c"))["command"])
        flags = [word for word in words[1 : words.index("-o")] if not word.startswith(("-O", "-g", "-fsanitize"))]
        return [words[0], "-isystem", headers, *flags, "-Werror"]

    def tables(self, headers):
        sources = [
            f"trace/recorder/driver/{name}.c" for name in ("handle_calls", "memory_calls", "work_calls", "places")
        ]
        sources += ["trace/recorder/core/spinlock.c", "tests/programs/call_tables.c"]
        self.run_program(*self.compiler(headers), *(ROOT / source for source in sources), "-o", "tables")
        return [line.split() for line in self.run_program("./tables").stdout.splitlines()]

    def test_what_uses_cuda_compiles_with_both(self):
        sources = [path for top in ("cmd", "lib", "replay", "report", "trace") for path in (ROOT / top).rglob("*.c")]
        sources = [path for path in sources if re.search(r"\b(CU[a-z_]|CUDA_(?!VISIBLE)|CUPTI_)", path.read_text())]
        self.assertIn(ROOT / "replay" / "device" / "cuda.c", sources)
        for headers in (OLDEST, NEWEST):
            self.run_program(*self.compiler(headers), "-fsyntax-only", *sources)

    def test_the_tables_have_all_that_the_newest_headers_do_from_any_build(self):
        rows = self.tables(NEWEST)
        self.assertEqual(self.tables(OLDEST), rows)

        known = {row[1] for row in rows if row[0] != "fatal"}
        calls = re.findall(r"CUPTI_DRIVER_TRACE_CBID_(\w+) *= *(\d+)\b", (NEWEST / "cupti_driver_cbid.h").read_text())
        self.assertGreater(len(calls), 800)
        excused = re.compile("|".join(NO_ROW_NEEDED.values()), re.VERBOSE)
        missing = [
            name
            for name, number in calls
            if number not in known
            and not excused.fullmatch(name.split("_")[0])
            and not re.fullmatch(REPLACED, name, re.VERBOSE)
        ]
        self.assertEqual(missing, [])

        statuses = re.findall(
            r"/\*\*((?:(?!\*/).)*)\*/\s*CUDA_ERROR_\w+\s*= *(\d+)", (NEWEST / "cuda.h").read_text(), re.S
        )
        fatal = {number for text, number in statuses if re.search(r"relaunched|uncorrectable", text)}
        self.assertEqual({row[1] for row in rows if row[0] == "fatal"}, fatal | {"710"})

    def test_every_call_that_is_said_to_run_out_of_memory_can_be_rescued(self):
        self.compiler(NEWEST)
        rows = (ROOT / "trace" / "model" / "repeatable_calls.inc").read_text()
        repeated = set(re.findall(r"\((cu[A-Za-z0-9]+)", rows))
        calls = re.findall(
            r"/\*\*((?:(?!\*/).)*)\*/\s*CUresult CUDAAPI (\w+?)[_(]", (NEWEST / "cuda.h").read_text(), re.S
        )
        starving = {name for text, name in calls if "CUDA_ERROR_OUT_OF_MEMORY" in text}
        self.assertIn("cuMemAlloc", starving)
        shared_with_peers = "cuMulticast(AddDevice|Bind.*)|cuLogicalEndpoint.*"
        takes_no_gpu_memory = "cuStreamGet.*|cuCoredump.*|cuMemHostUnregister|cuDeviceGetNvSciSyncAttributes"
        excused = re.compile(f"{shared_with_peers}|{takes_no_gpu_memory}")
        self.assertEqual([name for name in starving - repeated if not excused.fullmatch(name)], [])

    @unittest.skipUnless(NCCL, "needs nccl.h")
    def test_every_call_that_makes_a_communicator_is_known(self):
        table = (ROOT / "trace" / "model" / "libraries.c").read_text()
        known = {name: int(at or 0) for name, at in re.findall(r'\{"(ncclComm\w+)"(?:, \.result = (\d))?', table)}
        for name, before in re.findall(r"^ncclResult_t +(nccl\w+)\(([^)]*?)ncclComm_t ?\*", NCCL.read_text(), re.M):
            self.assertEqual(known.get(name), before.count(","), name)


if __name__ == "__main__":
    main()
