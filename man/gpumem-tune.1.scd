gpumem-tune(1)

# NAME

gpumem-tune - find the allocator setting that suits a trace best

# SYNOPSIS

*gpumem tune* [_TRACE_...] [_OPTIONS_]

# DESCRIPTION

Simulates one pool's requests from _TRACE_ (by default trace.db) under every strategy and its settings, in parallel.
It ranks those that the job's framework can use by whether they fit and by their reserved peak, prints the line to
paste, and gives the smallest GPU that the job fits. The first choice is checked on the other ranks, and on an
idle GPU where there is one. When no setting can help, it names the lines to shrink.

Several traces are the ranks of one job. _TRACE_ may be a PyTorch snapshot or an RMM log. Where a job ran out of
memory and its steps vary in size, expandable segments lead if they fit. See tune.md in the documentation for how the
choice is made.

# OPTIONS

*--capacity*=_SIZE_
	The size of a whole GPU that the job has to itself. The default is the recorded one with its other processes,
	or unlimited where the trace does not say.

*--device*=_DEVICE_
	Where to check the first choice: *auto*, the default, takes a GPU if one is idle and large enough; *cuda* or
	*cuda:*_N_ insists on one; *sim* uses none.

*--rank*=_N_, *--gpu*=_N_|_UUID_, *--pool*=_NAME_
	Which process, GPU and pool, as for *gpumem-replay*(1). The default is the one that failed first, or else peaked
	highest; or a pool that starved it, where only that one's settings help.

*--format*=_FORMAT_
	*text* (the default) or *json*.

# JSON

*verdict*, *summary*, *apply*
	*change*, *keep* or *no-help*; that as a sentence; and the lines to paste, or null.

*candidates*
	What the framework can use, best first. Each has *strategy*, *config* and *pool_limit_bytes*, as *gpumem replay*
	takes them; *outcome*, *peak_reserved_bytes*, *requests*, *driver_calls*, *retries* and *apply*; *smallest_gpu_bytes*
	where that was looked for; and whether it is the *recorded* allocator, only *modelled*, or *approximate* because the
	trace starts mid-run. *stopped_early* marks one that was not simulated to the end of a long trace, so its figures are
	lower bounds.

*set_aside*
	The rest, each also with a *reason*: *framework*, *no-pool*, *managed*, *version*, *conflict*, *fixed-size*,
	*small-gain*, *model-error*, *address-order*, *other-rank* or *behind*.

*framework*, *trace*, *pid*, *rank*, *gpu*, *gpu_name*, *gpu_uuid*, *capacity_bytes*
	What was tuned, and for how large a GPU (null for unlimited).

*floor_bytes*
	The peak of live requests. It includes the projected rest of a failing step, and leaves out attempts that the job survived.

*smallest_gpu_bytes*, *lower_bound*, *includes_outside*, *other_processes_bytes*
	The least capacity at which the first choice fits every rank; whether the trace ends before the job would have;
	whether the figure has the memory outside the pool; and the most that other processes held, which it leaves out.

*margin_bytes*, *margin_of*
	How much larger the *capacity* or the *pool-limit* is than the first choice needs; negative where nothing fits.
	Null where there is neither.

*shrink_bytes*, *lines_to_shrink*, *pool_to_shrink*, *release_call*
	Where nothing fits: how much less must be live; the lines that hold the most, each with *location*, *file*, *line*,
	*function*, *backward*, its explaining *frame* as in *gpumem-report*(1), and *bytes*; and another pool on the GPU that holds that much. The last is a call that releases idle memory, where that gets past a failure.

*shrink_needs*
	The lines that must be pasted for *shrink_bytes* to be enough. Null where it holds under the recorded settings.

*cause*
	Null, or the *kind*, *summary* and *fixes* of the verdict that *gpumem report* gives on the failed request.

*sized_from_free*
	Null, or the line that took most of what was free, with its *bytes* and those *free_bytes*. Where the recorded
	settings do not fit, its *shrink_bytes* is how much smaller it must be.

*other_ranks*
	The first choice on each other process and GPU, with its *trace*, *outcome*, *peak_reserved_bytes* and *smallest_gpu_bytes*.

*gpu_check*, *why_simulated*
	Null, or the *gpu_name*, *outcome* and *peak_reserved_bytes* of a real replay; and why there was none.

*warnings*, *notes*, *complete*
	Sentences on conflicts and doubts, the trace's own notes, and whether it has all its events.

# EXIT STATUS

0 where a setting fits, 1 where none does, 2 for bad usage or input, such as an opaque pool, and 3 where the machine
lacks something.

# SEE ALSO

*gpumem*(1), *gpumem-replay*(1)
