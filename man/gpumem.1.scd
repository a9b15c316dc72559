gpumem(1)

# NAME

gpumem - record, explain and replay a CUDA program's GPU memory

# SYNOPSIS

*gpumem* _VERB_ [_OPTIONS_]++
*gpumem* [_VERB_] *--help*++
*gpumem* *--version*

# DESCRIPTION

gpumem records an unmodified CUDA program into a trace, names the owner of each byte of GPU memory and the line
behind each failure, and replays the trace under other allocators.

Only *record*, *fit* with a command, and a replay on *cuda* need a GPU. Results go to standard output, and messages to standard error.
Colour appears only on a terminal. So does the line that shows a verb's progress, once the verb has run for a second;
*record* shows it only while its command is not running. TERM=dumb turns that line off.

# VERBS

*record*
	Run a command and record its GPU memory. See *gpumem-record*(1).

*watch*
	Follow running recordings in the terminal. See *gpumem-watch*(1).

*report*
	Say where the memory went and why the job failed, or check it against limits and a baseline.
	See *gpumem-report*(1).

*replay*
	Try a trace under another allocator or a smaller GPU. See *gpumem-replay*(1).

*tune*
	Search allocators and settings, and print the one to paste. See *gpumem-tune*(1).

*fit*
	Find the largest batch or length that fits, from a few small runs. See *gpumem-fit*(1).

*diff*
	Say what changed between two runs. See *gpumem-diff*(1).

*import*
	Make a trace from a PyTorch snapshot or profile, or an RMM log. See *gpumem-import*(1).

*export*
	Write a trace for another program, for a bug report or for sharing. See *gpumem-export*(1).

*doctor*
	Check that this machine can record, and say how to mend it. See *gpumem-doctor*(1).

# TRACES

A _TRACE_ is a SQLite file, by default _trace.db_. A verb that reads one also takes a PyTorch snapshot or profile, or an RMM log,
and any of the three packed with gzip, xz or zstd. A trace that would be overwritten is kept as _TRACE_.old.

# SIZES

A _SIZE_ is bytes, or a number and a unit in any letter case, with or without a space: *1.5GiB*, *512 mib*.
K, M, G and T are binary, as are KiB, MiB, GiB and TiB. KB, MB, GB and TB are decimal.

# EXIT STATUS

*0*
	Fine.

*1*
	A check failed, a replay ended in a failure, or *tune* or *fit* found nothing that fits.

*2*
	Bad usage, bad input, or a check that cannot be judged.

*3*
	The machine lacks something: a GPU, CUPTI, memory or disk space.

*record* ends as its command did.

# EXAMPLES

Find out why a job fails, and which setting would save it:

```
gpumem record -- python train.py
gpumem report
gpumem tune
```

Fail a CI job whose peak has grown:

```
gpumem report --baseline=baseline.json --max-growth=5%
```

# FILES

These are under the folder that holds the program's _bin_, such as _/usr_ or a virtual environment.

_lib/gpumem/_
	What *record* loads into the command. The program finds it by its own place, so link to the program
	and do not copy it alone.

_share/gpumem/samples/_
	_train.db_, a trace to try; recipes for CI; a plug-in; and jobs that fail in known ways.

_share/doc/gpumem/_
	The manual.
