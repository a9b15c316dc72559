gpumem(1)

# NAME

gpumem - record, explain and replay a CUDA program's GPU memory

# SYNOPSIS

*gpumem* _VERB_ [_OPTIONS_]++
*gpumem* *--version*

# VERBS

*record*
	Run a command and record its GPU memory. See *gpumem-record*(1).

*report*
	Say where the memory went, and why the job failed. See *gpumem-report*(1).

*replay*
	Try a trace under another allocator or a smaller GPU. See *gpumem-replay*(1).

*import*
	Make a trace from a PyTorch memory snapshot. See *gpumem-import*(1).

Only *record* and a replay on *cuda* need a GPU. Results go to standard output, and messages to standard error.

# SIZES

A _SIZE_ is bytes, or a number and a unit in any letter case, with or without a space: *1.5GiB*, *512 mib*.
K, M, G and T are binary, as are KiB, MiB, GiB and TiB. KB, MB, GB and TB are decimal.

# EXIT STATUS

*0*
	Fine.

*1*
	A replay ended in a failure.

*2*
	Bad usage or bad input.

*3*
	The machine lacks something: a GPU, memory or disk space.

*record* ends as its command did.
