gpumem-fit(1)

# NAME

gpumem-fit - find the largest batch or length that fits

# SYNOPSIS

*gpumem fit* [_OPTIONS_] *--* _COMMAND_...++
*gpumem fit* [_OPTIONS_] _N_=_TRACE_ _N_=_TRACE_...

# DESCRIPTION

Learns from a few small runs how each of a job's requests goes with its size, and replays the job at larger sizes
under its own allocator. It gives the largest size that fits, what stands in the way of the next, and a setting with
which more fits. See fit.md in the documentation for how.

In _COMMAND_, *{}* stands for the size. The command runs several times, with no input and with *GPUMEM_FIT=1* in its
environment. Once its steps have settled it is killed by SIGKILL, with every process that it started, so it should
write to a scratch folder. Its output is shown only where it fails for a reason other than GPU memory. The last run
confirms the answer.

With traces, no GPU is needed. Each _TRACE_ is a recording or a PyTorch snapshot of the job at size _N_. Two sizes
that did not run out of memory are needed, and three are better. Traces of one size are the ranks of one job, and the
tightest rank decides.

# OPTIONS

*--capacity*=_SIZE_
	The size of a whole GPU that the job has to itself. The default is the recorded one with its other processes.

*--pool-limit*=_SIZE_
	The most that the pool may reserve. The default is the limit that the job set, if any. This and *--capacity* do
	not restrict a command: each run is judged by a replay under them.

*--multiple*=_N_
	Run and answer only multiples of _N_.

*--sizes*=_A_,_B_,_C_
	The sizes to run first. The default is 2 and 4, or the first two multiples.

*--no-confirm*
	Run only those sizes, and not the answer. By default there are then three.

*--predict*=_N_
	Also give the peaks at size _N_. Where it does not fit, they are those on a GPU without bounds.

*--format*=_FORMAT_
	*text* (the default) or *json*.

# JSON

*verdict*, *summary*
	*fits*, *none-fits*, *leaks*, or *no-capacity* for a prediction from traces that do not give the GPU's size; and
	that as a sentence.

*largest*, *largest_low*, *largest_high*
	The answer, and its range. They are null where no size is known to fit.

*confirmed*, *runs*
	Whether a real run at that size went well, and how many runs were made.

*predicted*
	For *--predict*, or else for *largest*: the *size*, *peak_requested_bytes* and *peak_reserved_bytes*; the range of
	the last as *least_reserved_bytes* and *most_reserved_bytes*; and whether it *fits*.

*chart*
	The same for several sizes, each *measured* or not.

*law*
	The requested peak near the answer: *constant_bytes*, *linear_bytes* for each unit of the size, and
	*quadratic_bytes* for each unit of its square. *doubtful_bytes* of that peak have no exact law.

*next*
	The next *size*, its *obstacle* in words, and what it *holds* at its peak: roles with their *modules*, or lines in
	a trace with no labels. Each has a *name*, *bytes*, and *growth_bytes* over the answer's.

*better_setting*
	Null, or the lines to *apply* and the *largest* size that is predicted with them.

*tightest*
	The *pool* that decides, with its *pid*, *rank*, *gpu*, *gpu_name*, *gpu_uuid*, *capacity_bytes* and
	*pool_limit_bytes*.

*leak*, *not_seen*, *warnings*
	Null, or the leak that *gpumem-report*(1) finds; what the answer does not cover; and any release or setting of the
	job's that the model of its pool does not know.

# EXIT STATUS

0 where a size fits, and 1 where none does or the job leaks. 2 is for bad usage or input: runs of different programs,
a size that changes nothing, or a command that fails for another reason. 3 is for a machine that lacks something.

# EXAMPLES

```
gpumem fit -- python train.py --batch {} --output /tmp/scratch
gpumem fit --multiple=128 -- python train.py --length {}
gpumem fit --capacity=24GiB 2=a.db 4=b.db 8=c.db
```

# SEE ALSO

*gpumem*(1), *gpumem-record*(1), *gpumem-tune*(1)
