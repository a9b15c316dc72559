gpumem-doctor(1)

# NAME

gpumem-doctor - check that this machine can record, and say how to mend it

# SYNOPSIS

*gpumem doctor* [*--python*=_PROGRAM_] [*--driver*]

# DESCRIPTION

Prints one line for each thing that a recording needs. A line starts with *ok*; with *limited*, where a recording works
and sees less; or with *missing*, where it does not work. A *fix:* line follows a lack.

*gpumem*
	The recorder and the other files that come with the program.

*glibc*
	Before 2.35, the handle counts and statuses of cuBLAS and other libraries are not seen. Recent updates of RHEL 8
	and 9 have what that takes.

*driver*, *GPU*
	A driver for CUDA 12 or later, and a first GPU that takes a new process.

*NVML*
	Without it, or in a container where it does not list the process, memory is measured for the whole GPU.

*Python*, *PyTorch*, *CuPy*, *RMM*, *JAX*, *TensorFlow*
	Each framework that is installed makes one allocation under *gpumem record*, and its line says what was seen. With
	no GPU they are only listed.

*CUPTI*
	A program with no framework makes one allocation under *gpumem record*. Where only the frameworks have a CUPTI,
	this is *limited*.

The trials run one at a time on the first visible GPU. Each holds a context and a few MiB for some seconds, and is ended
after three minutes. Their traces are written under *TMPDIR* and removed.

# OPTIONS

*--python*=_PROGRAM_
	The Python whose frameworks to try. The default is the python3 on the PATH.

*--driver*
	Check only for a driver and a GPU, and put nothing on it. A script can skip its GPU work by the exit status.

# EXIT STATUS

*0*
	Recording works, perhaps with limits.

*2*
	Bad usage, or _PROGRAM_ is not a Python.

*3*
	Something is *missing*.

# SEE ALSO

*gpumem*(1), *gpumem-record*(1)
