gpumem-record(1)

# NAME

gpumem-record - run a command and record its GPU memory

# SYNOPSIS

*gpumem record* [*-o* _TRACE_] [*--access*] [*--sync*] [*--jax-requests*] [*--no-labels*] [*--rescue*[=_SIZE_]] [*--max-size*=_SIZE_] [*--quiet*] *--* _COMMAND_...

# DESCRIPTION

Runs _COMMAND_ unchanged and writes one trace of all its threads and child processes. The trace has every
driver call that takes or returns memory, every handle of the driver and of CUDA's libraries, and every
request to the pool of PyTorch, CuPy, RMM or TensorFlow, each with its stack. Of JAX's pool it has the bytes in use. See frameworks.md
in the documentation.

The command keeps its standard streams. It gets each signal once, whether that is sent to *gpumem*, to the process
group or to every process of the job. *gpumem* ends with the
command's exit status or by its signal. A command that is killed, even by SIGKILL, loses no events.

When a failure has stood for three seconds, its cause and fix are printed on standard error, and again, briefly, at the end.
Steady growth gets one warning, with the line, the variable and the time until the GPU is full.

Events travel through the folder _TRACE_.spool, which is removed at the end. A CUDA process that outlives the
command gets five seconds to end; after that the trace is marked incomplete. If *gpumem* itself is killed, the
command runs on, and the next *gpumem* command recovers the trace from that folder.

Where the command gets far ahead of *gpumem*, it waits. It does not wait for a *gpumem* that is dead or cannot write:
events that no longer fit the folder are then counted as lost, and every report says so.

One *gpumem record* covers one host. Put it outside *torchrun*, and inside *srun*, *mpirun*, *sbatch* or *docker*.
Other commands can read the trace while it is being recorded.

Where CUPTI is missing, or PyTorch or Python has an unknown layout, a warning is printed as CUDA starts and the
trace lacks that layer.

# OPTIONS

*-o*, *--output*=_TRACE_
	Where to write. The default is trace.db. An older trace is kept as _TRACE_.old, but one with no events replaces no
	earlier _TRACE_.old. Only you can read a trace.
	In the name, *%h* is the host, *%p* the pid of *gpumem*, *%r* the rank, *%j* the job and its restart count, and *%%* is %.
	Where two ranks would get the same name, the rank goes before its extension: trace.0.db, trace.1.db.

*--max-size*=_SIZE_
	Keep the trace within _SIZE_ by thinning its oldest history. The default is 2GiB, and 0 is no limit. Peaks,
	failures, findings and each line's totals stay. A replay under another strategy or setting is then approximate.

*--rescue*[=_SIZE_]
	Keep the job alive where a driver call finds no memory: release the idle memory of the process's pools, then give up
	a reserve of _SIZE_, and make the call again. Each rescue prints a line, and is a warning in the report. The default
	reserve is 1GiB, or a sixteenth of a smaller GPU, and 0 is none. The job sees that much less free memory, but gets the
	reserve before any of its requests fails. See rescue.md in the documentation.

*--access*
	Also record the pointers that each launch, copy and graph uses, and the line of each free, so that stale
	pointers are found and can be replayed. This is slower, and the trace is about ten times as large. It needs
	a driver for CUDA 12.4 or later.

*--sync*
	Wait after each launch and copy, so that a fault on the GPU is pinned on one kernel and one line. This is slow,
	and hangs a thread whose kernels wait for each other, such as one that drives NCCL on several GPUs.

*--jax-requests*
	Record each of JAX's requests, which lines, *replay* and *tune* need. By default only the pool's bytes in use are
	sampled. Where JAX was built without symbols, this changes its allocator, and the report says so.

*--no-labels*
	Do not record each tensor's role, module, operator and shape, and do not search the program for the variables that keep
	tensors alive. See labels.md in the documentation.

*-q*, *--quiet*
	Do not print the cause of a failure, or warn of growth. Warnings about the recording itself are still printed.

# ENVIRONMENT

*GPUMEM_CUPTI*
	The CUPTI library to use. By default it is the one that the program has loaded, else one beside the
	program's CUDA libraries, else the one on the library path or under *CUDA_HOME*, *CUDA_PATH* or /usr/local/cuda.

*GPUMEM_AUDIT*
	0 leaves out *LD_AUDIT*, for a program that cannot start under it. Library handles and statuses are then not
	recorded, and their memory is attributed by stack.

*GPUMEM_PYTORCH_TRACKER*
	0 records PyTorch without attaching a tracker to its allocator, as for PyTorch 2.1. The trace then has the sizes of
	blocks, and no limits, private pools or deferred frees.

The command gets *CUDA_INJECTION64_PATH*, *GPUMEM_SPOOL*, *GPUMEM_RECORDER* and, unless it is set,
*NVTX_INJECTION64_PATH*; and an entry at the front of
*LD_AUDIT*, *GLIBC_TUNABLES* and *PYTHONPATH*. A process started without them is not recorded. Python's *-E*, *-I*
and *-S* keep out the pools of CuPy, RMM and JAX, and PyTorch's modules, holders and most roles.

# EXIT STATUS

That of the command; 127 if it was not found and 126 if it could not be run. Where the folder is read-only or
the disk is full, the command runs unrecorded after a warning. Bad usage gives 2 and the command is not run: so does a
_TRACE_ whose folder is missing, or that another *gpumem* is recording.

# SEE ALSO

*gpumem*(1), *gpumem-report*(1), *gpumem-replay*(1)
