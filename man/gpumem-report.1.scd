gpumem-report(1)

# NAME

gpumem-report - say where the GPU's memory went and why the job failed, and check it

# SYNOPSIS

*gpumem report* [_TRACE_...] [_OPTIONS_]

# DESCRIPTION

Starts with the verdict on _TRACE_ (by default trace.db): the checks, and what failed or wastes memory, with the
evidence, your line and a fix. Where the trace has labels, the pool by role follows, with its largest modules, tensors and
holders. Then comes the ledger, which gives each byte of the process an owner. ci.md, findings.md, labels.md and ledger.md
in the documentation explain them. A PyTorch trace or snapshot with no labels gets one line of roles, which are inferred
from stacks and lifetimes.

The first finding is the cause of the failure that ended the job. Where there were several failures, a table lists
them by line, and says whether the job went on. The program's loops are listed last.

For each pool on that GPU, the report gives the requested and reserved peaks, the allocator that was in effect, a timeline that
advances by requests, and the lines that hold the most at the peak. An opaque pool, as JAX's is by default, has only its
own totals. Where the program has NVTX ranges, they name the phase of the peak and of a failure, and the highest phases
are listed. Many ranges that differ only in a number are one phase. Each test of a recorded *pytest* is a phase too: the
tests are ranked by their peaks and by what they leave behind, and *--baseline* holds each to its own past.

Several traces are read as the ranks of one job. Ranks, from one trace or from many, are shown side by side, with the one
that failed first and the outlier; the ledger and pools are those of that rank, or else of the highest. A trace that is
still being recorded is read as far as it goes. Every format says so, and tells of lost events, gaps, trimmed history, opaque
pools and an allocator that the recording changed.

A line is the innermost frame outside installed packages or, where there is none, the innermost outside the
allocating framework. A request in a backward pass is shown at its forward line, marked "(backward)", or as
"backward pass" where that line is unknown. A package counts as installed where it lies in a
site-packages folder, or where an installer's metadata lists its files, as after *pip install --target*. Native code needs
*-g* for lines, and the report says so where they are missing.

Where a line calls into a library, the frame that explains it stands beside it, as in
"finetune.py:35 (in transformers/loss/loss_utils.py:59)". That is the innermost frame in an installed package, or in a telling
part of the framework, such as an optimizer. Where a line's memory lies in several frames, the largest is shown with its size.

Of a very deep stack, both ends are kept, and "<frames left out>" stands for the middle.

# OPTIONS

*--format*=_FORMAT_
	*text* (the default); *json*; *html*, one page that opens offline; *markdown*, for a pull request or a job summary;
	or *junit*, with a test case for each check, or with no checks one that any error fails.

*-o*, *--output*=_FILE_
	Write there, and not to standard output, which is *-*. The file is written whatever the checks come to, and their results are
	repeated on standard error.

*--by*=_GROUPING_
	How text and markdown list what was held at the peak. *line* (the default) lists your own lines. *frame* lists the library
	frames that explain them, which helps where one line, such as *trainer.train()*, holds nearly everything.
	*role*, *module* and *operator* list the requests by their labels. Repeated layers are folded, as in layers.\*.mlp.

*--at*=_MOMENT_
	The moment for the ledger: seconds from the start, as in *2.5s*, or an event's number. The default is the
	failure, or else the peak.

*--rank*=_N_, *--gpu*=_N_
	Whose ledger, pools and lines to show. A GPU is its number in the process, or the start of its UUID. The default is the
	rank that failed first, else the outlier, else the highest. Checks and findings always cover every rank.

*--verbose*
	In JSON, keep the keys that differ between runs and machines, marked † below.

*--max-peak*=_SIZE_
	Check that no rank's peak is above _SIZE_.

*--max-outside*=_SIZE_
	Check that no rank ever holds more than _SIZE_ outside its pools.

*--fail-on*=_KIND_,...
	Check that there is no warning or error of these kinds, and for *unfreed* no finding at all. The kinds are
	leak, held-by-exception, held-by-notebook, outlier-step, oversized-request, fragmentation, out-of-capacity,
	caught-oom, starved-outside-pool, rescued, other-process, deferred-free, stream-cache, pinned-cache, pinned-rounding, hidden-memory,
	setting-ignored, allocator-unsupported, fork-after-init, stray-context,
	illegal-address, device-assert, stale-pointer and unfreed.

	*out-of-capacity* also fails on any other warning or error about a request that a pool refused, except
	*fragmentation*. Where the run is too short to show a leak, *leak* passes with a remark that says so.

*--baseline*=_FILE_
	Check that no rank's peak is above its peak in _FILE_: a trace, or a report saved with *--format=json*. A baseline
	from another model of GPU or another driver is flagged.

*--max-growth*=_SIZE_|_N_%
	What is allowed beyond the baseline. The default is nothing.

*--metric*=_METRIC_
	The peak for *--max-peak* and *--baseline*: *process*, all that the driver charges to the process on one GPU;
	*reserved*, what its pools hold; or *requested*, what they have in use. The default is the first of these that the
	traces and the baseline have.

# EXIT STATUS

*0*
	Every check passed, or there was none.

*1*
	A check failed. A recorded command that failed fails every check.

*2*
	Bad usage or input, or a check cannot be judged: the baseline is missing or of a run that failed, a trace is
	incomplete or has no CUDA activity, or it lacks the metric. This goes before 1. Of many traces, one that cannot be
	read is left out of the report, and gives this status too.

*3*
	The machine lacks something, such as room for the output.

# ENVIRONMENT

*NO_COLOR*
	Where it is set, a terminal gets no colour. Nothing else ever does.

# JSON

Two runs that use memory alike on idle GPUs of one model give the same document, so it can be committed as a baseline. Keys
marked † come only with *--verbose*. What a trace does not know is null. Later releases may add
keys. Sentences and names are for people, and their wording may change.

## The whole job

*report_version*
	1.

*complete*, *finished*, *trimmed*, *lost_events*
	No events were lost; no trace is still being recorded; old history was dropped to keep a trace's size; and how many
	events are known to be lost. An import, a failed job or a trimmed trace can be complete.

*source*, *command*†, *exit_status*, *traces*, *processes*, *allocator*
	The kind of trace (recording, or the format of an import), what was recorded or imported, how it ended,
	how many traces and processes there are, and the main pool's allocator.

*requests*
	Requests served by all pools; in a program with no pool, its own allocations.

*peak_process_bytes*, *peak_reserved_bytes*, *peak_requested_bytes*, *peak_outside_bytes*
	The highest of any rank, with a GPU's pools taken together. A request counts until its free has completed. The first
	and last are null for an import.

*final_requested_bytes*, *final_reserved_bytes*, *unexplained_bytes*
	The most that any pool had at the end, and the most that the ledger ever left unexplained.

*verdict*
	The worst outcome of the checks: passed, failed or unjudged. Null with no checks.

*checks*
	Each has *check* (its option's name, or *baseline-tests* for a baseline's tests), *outcome*, *summary*, *remarks* and *causes*; and where a peak was measured, the
	*metric*, *rank_index* (its place in *ranks*), *bytes*, *limit_bytes* and *baseline_bytes*. A cause has *aspect* (line,
	owner, handle, role or module), *text*, and the keys of that aspect in *gpumem-diff*(1).

*findings*
	The gravest first. Each has *kind*, *severity* (error, warning or note), *summary*, *bytes*, a line, a GPU, *rank_index*, the
	*phase* of an error, *evidence*, *fixes*, and *replays*, the commands that test them.

*tests*
	The tests of a recorded *pytest*, and the fixtures that they share, the highest first. Each has its *name*, its own
	*peak_bytes*, the *left_bytes* that were live when it ended, the *kept_bytes* of those that outlived the last test, and the
	*location* that made the most of what it left.

*warnings*, *notes*
	Sentences on what is missing from the traces, and on anything else that a reader should know.

*first_failure*, *outlier*
	Null, or *rank_index*, the *rank*, a *summary*, and whether that is *certain*.

*ranks*
	One for each process and GPU, with its *name*, a GPU, *host*†, *trace*†, the trace's *exit_status*, a *status* in
	words, *requests*, the four peaks, *peak_phase*, *failure_phase*, and *phases*, each with *phase*, *count*,
	*peak_requested_bytes* and *peak_reserved_bytes*.

	Eight lists of at most 200 split its memory, unless it has *same_as*, the index of an earlier rank with the same
	lists. Every entry has a *name*. *lines* have *function*, *at_peak_bytes*, their own *peak_bytes* and *allocations*.
	*frames* have the same, and the *location* of the line that they explain, which is null for a line that needs no frame.
	*owners* have *kernel*, *at_peak_bytes*, *peak_bytes* and whether each is a *pool*. *kinds* of driver memory have
	*location*, *peak_bytes* and *allocations*. *handles* have *location*, *peak_count* and *created*.
	*roles*, *modules* and *operators* have *at_peak_bytes*, and a role says whether it is *inferred*. Modules are folded.
	Those three lists are empty where nothing of their sort is known.

*facts*
	Under *allocator*, *environment*, *gpu*, *driver*, *library* and *package*, names with their values. Values that
	differ between ranks are joined by " | ".

A line is *location*, *file*†, *line*, *function* and *backward*. In findings and *peak_lines* it also has its explaining
*frame*, which is null or has *location*, *file*†, *line* and *function*, and in *peak_lines* the *bytes* in that frame.
A GPU is *pid*†, *rank*, *gpu* (as the process numbers
it), *gpu_name* and *gpu_uuid*†.

## The trace to look at first

*loops*
	The loops that took at least three turns, each after the one around it. Each has its *unit* (step, epoch, batch, token,
	generation, request, attempt or round), its *turns* in all, its *depth* from 0, a line and a GPU. A trace with no stacks
	lists none.

*failures*
	One for the failures of each call at each line, with its *kind* (request, call or kernel), their *count*, whether the job
	*went_on* after the last, the *bytes* of the largest, the *call*, the *status_name*, the last one's *event*†, a line and a GPU.

*too_short_for_leaks*
	The job made requests, but no loop in it took three steps.

*ledgers*
	One for each process and GPU, with a GPU, the moment that it is *at* (peak, failure or chosen),
	its *event*† and *time_us*†, the number of
	*measurements*† by the driver, *process_bytes*, *other_processes_bytes*†, *includes_other_processes*, *managed_bytes*,
	*pinned_bytes*, *owners* and *handles_by_thread*†.

	An owner has *owner* (pool, library, context, code, kernel-stacks, streams, graphs, rounding, recorder or
	unexplained), the *name* of a pool or library, and *bytes*; kernel stacks also *kernel*; and a pool also *live_bytes*,
	*waiting_bytes* (the part of those that is freed, and waits for another stream), *releasable_bytes*, *stuck_bytes* and
	*unmapped_bytes*. Live handles have *kind*, *library*, *thread* and *count*.

*pools*
	Each has *pool*, a GPU, its *allocator* and *config* as *gpumem-replay*(1) takes them, *opaque*, *pool_limit_bytes*,
	*requests*, *failed_requests*, the *waiting_bytes* in its requested peak, its own peak
	and final figures, *peak_in_use_bytes* where it keeps a count of its own, *peak_lines* (a line, *bytes* and
	*requests*), and a *timeline*† of *time_us*, *requested_bytes* and *reserved_bytes*.

*roles*, *roles_inferred*
	The bytes of the first pool's live requests at the failure, else at its peak, under each role: *parameter*, *buffer*,
	*gradient*, *optimizer-state*, *activation*, *input*, *kv-cache*, *workspace*, *communication*, *temporary* and *other*.
	*roles_inferred* is true where they come from stacks and lifetimes, and not from labels.

*modules*, *tensors*, *holders*
	The same requests as lists, with the largest first, whose entries have *name* and *bytes*. A module has its whole path,
	and its *class*. A tensor also has *role*, *module*, *operator*, *shape*, *dtype* and *location*. A holder has those of its
	largest site, and *kind*, *scope*, *tensors* and *shown_bytes*. See labels.md in the documentation.

*driver_memory*
	Under each kind of driver memory, as trace-format.md names them: *allocations*, *peak_bytes* and *final_bytes*.

# SEE ALSO

*gpumem*(1), *gpumem-record*(1), *gpumem-diff*(1), *gpumem-replay*(1)
