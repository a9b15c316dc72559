gpumem-report(1)

# NAME

gpumem-report - say where the GPU's memory went, and why the job failed

# SYNOPSIS

*gpumem report* [_TRACE_] [*--at*=_MOMENT_] [*--format*=text|json] [*-o* _FILE_]

# DESCRIPTION

Starts with the findings for _TRACE_ (by default trace.db): what failed or wastes memory, with the evidence, your
line and a fix. Then comes the ledger, which gives each byte of the process an owner. findings.md and ledger.md in
the documentation explain both.

Last are the requested and reserved peaks, the allocator that was in effect, a
timeline that advances by requests, and the lines that hold the most at the peak. The pool that failed, or else
peaked highest, is shown in full, and the others on a line each. A trace that is still being recorded can be read.

A line is the innermost frame outside installed packages or, where there is none, the innermost outside the
allocating framework. A request in a backward pass is shown at its forward line, marked "(backward)", or as
"backward pass" where that line is unknown. Native code needs *-g* for lines.

# OPTIONS

*--at*=_MOMENT_
	The moment for the ledger: seconds from the start, as in *2.5s*, or an event's number. The default is the
	failure, or else the peak.

*--format*=_FORMAT_
	*text* (the default) or *json*.

*-o*, *--output*=_FILE_
	Write there, and not to standard output.

# JSON

*complete*
	No events were lost. An import or a failed job can be complete.

*requests*
	Requests served by all pools; in a program with no pool, its own allocations.

*peak_requested_bytes*, *peak_reserved_bytes*, *final_requested_bytes*, *final_reserved_bytes*
	The highest of any one pool. A request counts until its free has completed.

*peak_process_bytes*, *unexplained_bytes*
	The largest at any check. Both are null for an import.

*findings*
	Each has *kind*, *severity* (error, warning or note), *summary*, *location*, *bytes*, *evidence*, *fixes* and
	*replays*, the commands that test them.

*ledgers*
	For each process and GPU, its *owners* and its live *handles* by thread.

*pools*
	The same figures for each pool, with its *allocator*, *settings*, *peak_lines* and *timeline*.

*driver_memory*
	Allocations and peak bytes for each kind of driver memory.

# SEE ALSO

*gpumem*(1), *gpumem-record*(1), *gpumem-replay*(1)
