gpumem-replay(1)

# NAME

gpumem-replay - try a trace under another allocator or a smaller GPU

# SYNOPSIS

*gpumem replay* [_TRACE_...] [_OPTIONS_]

# DESCRIPTION

Sends one pool's requests from _TRACE_ (by default trace.db) to a strategy, repeats the memory outside the pool
as it was, and sets the result beside the recorded run. It runs none of the program's kernels, but repeats
the accesses of a trace from *record --access*.

Requests and library calls that failed are replayed too; on a GPU, by the real library where that can be done.
A failure that the job survived, which means that a later step completed, never ends a replay. Where the
recording failed and the replay does not, the replay has got past that request, which does not prove that the
rest of the job fits. See replay.md in the documentation.

# OPTIONS

*--strategy*=_NAME_
	One of the STRATEGIES below. Naming one starts from its defaults. With none, the recorded allocator runs
	with its recorded settings.

*--strategy*=_PLUGIN.so_
	A shared library written against gpumem/plugin.h, or on a GPU a pluggable allocator for PyTorch, whose
	functions *--config=alloc_fn:*_NAME_*,free_fn:*_NAME_ names. See plugins.md in the documentation.

*--config*=_KEY_:_VALUE_,...
	The strategy's settings, written as in PYTORCH_CUDA_ALLOC_CONF. PyTorch's keys that do not bear on a
	replay are accepted and change nothing. It also takes the whole line that *gpumem-tune*(1) prints, with the
	variable's name in front; that replaces the recorded settings.

*--device*=_DEVICE_
	*sim* keeps accounts only. *cuda* or *cuda:*_N_ makes the real driver calls, and can fill that GPU. *auto*,
	the default, takes a GPU only if it is idle and large enough; else it simulates, and says why.

*--capacity*=_SIZE_
	The size of a whole GPU that the job has to itself. The default is the recorded one with its other processes,
	or unlimited where the trace does not say. On a larger real GPU the difference is held.

*--pool-limit*=_SIZE_
	A cap on the pool alone, as set_per_process_memory_fraction sets. The default is the recorded one.

*--headroom*=_SIZE_
	Keep this much free, out of the pool's reach.

*--retry-outside*
	Where a call outside the pool finds no memory, have the pool release its idle memory, and retry.

*--one-stream*
	Send every request on one stream, to see what the caches of several cost.

*--rank*=_N_, *--gpu*=_N_
	Which process and GPU, in one trace or among a job's several. The default is the one that failed first, or
	else peaked highest. Processes that have no rank from a launcher count from 0. A GPU may also be named by
	the start of its UUID.

*--pool*=_NAME_
	Which of several pools there: *pytorch*, *cupy*, *rmm*, *jax*, *tensorflow* or *julia*.

*--format*=_FORMAT_
	*text* (the default) or *json*.

# STRATEGIES

*gpumem replay --help* gives each setting's meaning and default.

*caching*, *expandable*
	PyTorch's allocator, without and with expandable segments. Settings: *expandable_segments*,
	*max_split_size_mb*, *max_non_split_rounding_mb*, *roundup_power2_divisions*,
	*garbage_collection_threshold*, *large_segment_size_mb*, *expandable_segments_reserve*,
	*per_process_memory_fraction* and *backend*.

*cupy*
	CuPy's memory pool.

*rmm-pool*
	RMM's PoolMemoryResource. Settings: *initial_pool_size* and *maximum_pool_size*.

*rmm-arena*
	RMM's ArenaMemoryResource. Setting: *arena_size*.

*bfc*
	The allocator of JAX and TensorFlow. Settings: *preallocate*, *allow_growth*, *mem_fraction*,
	*memory_limit*, *garbage_collection* and *fragmentation_fraction*.

*async*
	The driver's stream-ordered pool; on *sim*, a model of it. Settings: *backend* and
	*per_process_memory_fraction*.

*guard*
	Unmapped pages around each request, so that stale and overrunning accesses fault.

*direct*
	One driver call for each request.

# ENVIRONMENT

*GPUMEM_PLUGIN_TIMEOUT*
	The seconds after which one call of a plug-in counts as hung. The default is 10, and 0 waits for ever.

# JSON

*outcome*, *device*
	*ok*, *oom* (which includes a starved library call), *illegal-address* or *unsupported*; *sim* or *cuda*.

*strategy*, *config*, *capacity_bytes*, *pool_limit_bytes*, *why_simulated*
	What was replayed, within which sizes (null for unlimited), and why *auto* took no GPU.

*requests*, *peak_requested_bytes*, *peak_reserved_bytes*, *final_reserved_bytes*
	Of the replay.

*driver_allocations*, *driver_frees*, *driver_calls*, *retries*, *outside_retries*
	How often the pool took and returned memory, and the driver calls that this cost; the requests for which it had to
	wait for the GPU; and the calls that *--retry-outside* made again.

*recorded_rescues*
	The calls that *record --rescue* saved. The replay releases idle memory where they did.

*recorded*
	The recording's *outcome* (which may also be *device-assert* or *fault*), *pool*, *strategy*, *config*, *requests*,
	*peak_requested_bytes* and *peak_reserved_bytes*; its *pid*, *rank*, *gpu*, *gpu_name* and *gpu_uuid*; and the status
	of any *fault*.

*failure*
	Null, or the *request* and *event* at which the replay ended, with its *size_bytes* and *stream*; the *call*, the
	*driver_call* beneath it, their *status* and *status_name*, and whether it was a *real_call* of the library; and its
	*location*, *file*, *line*, *function*, *backward* and explaining *frame*, as in *gpumem-report*(1).

	It says whether it failed *as_recorded*, on the pool's *initial_segment*, or with the *pool_at_maximum*, and gives the
	pool's *live_bytes*, *reserved_bytes* and *largest_free_block_bytes*, and the *outside_bytes*. An access that faulted also
	has its *kernel* and *parameter*, and the lines that *allocated* and *freed* the memory.

*recorded_failures_passed*, *assumed_need_bytes*
	How many of the recording's failures the replay got past; and what it took a call to need that never said.

*recorded_failures_survived*, *trace_ended_early*
	How many failures the job itself went on after; and whether *ok* only means that the trace ended before the job would have.

*warnings*
	A sentence for each release or setting of the recorded job that the strategy does not know.

*silent_accesses*, *faults_under*
	How many stale accesses passed without a fault, and the strategies under which one does fault.

*real_handles*, *held_handles*
	On a GPU: the handles that their library made, and those for which plain memory was held.

*complete*, *repeats_recording*, *approximate*, *disturbed_by_other_processes*
	The trace has all its events; the pool was as in the recording at every request; the trace is trimmed or starts
	mid-run, and its layout could not be restored; and other processes may have moved the reserved bytes.

*approximate*
	The trace starts mid-run or is trimmed, and the strategy laid its memory out anew.

*disturbed_by_other_processes*
	A pluggable allocator was measured by the GPU's free memory, since NVML cannot tell processes apart there.

*address_order*, *other_orders_tried*
	Null, or how the order in which the driver places segments matters: the *lowest_peak_bytes* and *highest_peak_bytes*, and
	whether it *changes_outcome*. A long replay that fits with room to spare tries no other order.

*notes*
	The trace's own notes.

# EXIT STATUS

0 for *ok*, 1 for a failure, 2 for bad usage or input, a faulty plug-in included, and 3 where there is no GPU
or the real one ran out before the capacity did.

# SEE ALSO

*gpumem*(1), *gpumem-report*(1)
