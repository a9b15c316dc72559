gpumem-import(1)

# NAME

gpumem-import - make a trace from a PyTorch snapshot or profile, or an RMM log

# SYNOPSIS

*gpumem import* _FILE_ [*-o* _TRACE_]

# DESCRIPTION

The content of _FILE_ decides how it is read, not its name. It may be packed with gzip, xz or zstd, and may be a pipe.
The verbs that read a trace take these files too, and import them each time.

## PyTorch snapshots

A snapshot from torch.cuda.memory.\_dump_snapshot(), or a pickled list from torch.cuda.memory_snapshot().
Nothing in the pickle is run.

A history that starts mid-run gets a checkpoint, worked out backwards from the final state. A snapshot with no
history is that checkpoint alone. Each device becomes a pool.

A snapshot does not state its empty_cache calls or the pool's limit, so both are inferred. A limit or a capacity
that was inferred is said so in every report and replay.

The page that torch.cuda.\_memory_viz.trace_plot() writes is read as the snapshot in it. Of several snapshots in one
file, the last is read. A note says what is missing from a history that was made with skip_actions.

## PyTorch profiles

The Chrome trace of torch.profiler, made with profile_memory=True, and best with with_stack=True. Its totals are exact.
It has no streams or segments, so the pool's layout is inferred, and each line is the one where a function starts.

## RMM logs

The CSV file of RMM's logging adaptor, as written or as an editor or a spreadsheet has saved it again. It may start
mid-run, pass midnight, and end in part of a row. Whatever has to be assumed is said with its line, and what could be
read in two ways is refused with its line.

A log shows requests only. *gpumem-replay*(1) says what each pool would reserve for them.

# OPTIONS

*-o*, *--output*=_TRACE_
	Where to write. The default is trace.db. An older trace is kept as _TRACE_.old. A failed import writes nothing.

# EXIT STATUS

0 where the trace was written, 2 for a file that is broken or of another kind, and 3 where disk or memory ran out.

# LIMITS

The number of events has no limit. A packed file that expands far more than real ones do is refused as a compression
bomb; if it is genuine, unpack it first. The manual's page import.md lists all limits.

# SEE ALSO

*gpumem*(1), *gpumem-report*(1), *gpumem-replay*(1), *gpumem-tune*(1)
