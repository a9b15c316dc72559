gpumem-report(1)

# NAME

gpumem-report - say where the GPU's memory went

# SYNOPSIS

*gpumem report* [_TRACE_] [*--format*=text|json] [*-o* _FILE_]

# DESCRIPTION

Shows the requested and reserved peaks of _TRACE_ (by default trace.db), the allocator that was in effect, a
timeline, and the lines that hold the most at the peak. The pool that failed, or else peaked highest, is shown
in full, and the others on a line each. A trace that is still being recorded can be read.

A line is the innermost frame outside installed packages or, where there is none, the innermost outside the
allocating framework. A request in a backward pass is shown at its forward line, marked "(backward)", or as
"backward pass" where that line is unknown. Native code needs *-g* for lines.

# OPTIONS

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

*pools*
	The same figures for each pool, with its *allocator*, *settings*, *peak_lines* and *timeline*.

*driver_memory*
	Allocations and peak bytes for each kind of driver memory.

# SEE ALSO

*gpumem*(1), *gpumem-record*(1), *gpumem-replay*(1)
