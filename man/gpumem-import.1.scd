gpumem-import(1)

# NAME

gpumem-import - make a trace from a PyTorch memory snapshot

# SYNOPSIS

*gpumem import* _FILE_ [*-o* _TRACE_]

# DESCRIPTION

Reads a snapshot from torch.cuda.memory.\_dump_snapshot(), or a pickled list from torch.cuda.memory_snapshot().
It may be packed with gzip, xz or zstd; the content decides, not the name. Nothing in the pickle is run.

A history that starts mid-run gets a checkpoint, worked out backwards from the final state. A snapshot with no
history is that checkpoint alone. Each device becomes a pool.

A snapshot does not state its empty_cache calls or the pool's limit, so both are inferred. A limit or a capacity
that was inferred is said so in every report and replay.

# OPTIONS

*-o*, *--output*=_TRACE_
	Where to write. The default is trace.db. An older trace is kept as _TRACE_.old. A failed import writes nothing.

# LIMITS

A string may have 16 MiB, values may nest 200 deep, and a packed file may unpack to 32 MiB plus 1,000 times its
size. The whole snapshot is held in memory.

# SEE ALSO

*gpumem*(1), *gpumem-report*(1), *gpumem-replay*(1)
