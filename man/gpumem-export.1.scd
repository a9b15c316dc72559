gpumem-export(1)

# NAME

gpumem-export - write a trace for another program, or for sharing

# SYNOPSIS

*gpumem export* [_TRACE_] *--format*=_FORMAT_ [*--anonymize*] [*-o* _FILE_]

# DESCRIPTION

Converts _TRACE_, which is trace.db unless named. It may also be any file that *gpumem-import*(1) reads. Memory grows
with the live allocations, not with the length of the trace. A warning tells of what the trace lacks: lost events,
trimmed history, or the requests of an opaque pool.

# FORMATS

*perfetto*
	Perfetto's protobuf trace. Each process has counters of its memory, a slice for each allocation named after
	its line, instants for failures, and its NVTX ranges. Times count from the start of the recording.

*snapshot*
	A pickle as torch.cuda.memory.\_dump_snapshot() writes it, for PyTorch's viewer. Each pool is a device, with
	the number of its GPU. Where that is taken it gets the next free one, and the numbers are printed. Memory
	outside the pools is left out.

*csv*
	One row for each event, with a heading. Text that a spreadsheet would run as a formula gets an apostrophe
	before it.

*reproducer*
	One C file that makes the driver calls that the job's failure needs, and fails the same way. It holds none of
	the job's paths or names.

*trace*
	A compact copy of the trace, as it stands now if it is still being recorded.

# OPTIONS

*--format*=_FORMAT_
	One of those above. There is no default.

*--anonymize*
	For any format: leave out the command line, host and user names, folders, GPUs' UUIDs, source text, holders, the
	paths of modules and parameters, and the names of
	packages other than the well-known frameworks. A file keeps its own name, under a numbered folder. Functions,
	kernels and NVTX ranges keep theirs, less any path, host or user in them. Figures, findings and replays stay
	as they were.

*-o*, *--output*=_FILE_
	Where to write. The default, and -, is standard output, but perfetto, snapshot and trace are refused on a
	terminal. _FILE_ appears whole or not at all, and is never _TRACE_ itself. Another trace there is kept as _FILE_.old.

# CSV COLUMNS

*event*, *time_us*, *type*
	Its number, microseconds from the start, and allocate, free, complete or another of the trace's types. Memory
	is usable again at complete, which can share its number with the free.

*pid*, *rank*, *gpu*, *pool*, *thread*, *stream*, *kind*
	Whose it is. The kind is request, or a kind of driver memory or handle.

*address*, *size*, *allocation*
	The last is the event that made the allocation, so it joins the three rows of one.

*dropped*
	In a row of that type, in trimmed history: how many allocations came and went at its line. Its size is their sum.

*requested_bytes*, *reserved_bytes*
	What the pool holds after the event.

*free_bytes*, *status*, *recovered*
	Of a check or a failure: what the GPU had free, the call's status, and 1 where the program overcame it.

*call*, *library*, *file*, *line*, *function*, *backward*
	The driver call, the library that made it, and the user's line. A free has the line of its allocation.

*text*
	A status's name, a kernel, an NVTX range, or a pool's settings.

A cell is empty where it does not apply. Addresses and streams are hexadecimal.

# ENVIRONMENT

*TMPDIR*
	Holds a temporary copy of the trace for *--anonymize* and *--format*=trace.

# EXIT STATUS

*0* written. *2* bad usage, a bad trace, or one that has nothing for this format. *3* the machine lacks something,
such as room on the disk.

# SEE ALSO

*gpumem*(1), *gpumem-report*(1), *gpumem-import*(1)
