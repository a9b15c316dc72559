gpumem-watch(1)

# NAME

gpumem-watch - follow running recordings in the terminal

# SYNOPSIS

*gpumem watch* [_TRACE_...] [*--interval*=_SECONDS_]

# DESCRIPTION

Shows the jobs that *gpumem record* is recording. Each process has a line for each GPU that it uses. Beneath those are the
details of one: its findings, the lines that grow, its memory by owner and by role, and its timeline. That is the one
that most needs a look, until you choose another. After a failure the figures are those of the failure, and after any other
end those of the peak. The picture stays until you leave.

With no _TRACE_ it follows _trace.db_, or else each _trace.\*.db_, also those that appear later. It waits two seconds for a
trace that is not there yet.

Where standard input or output is no terminal, it prints a line for each process and GPU at intervals, and each finding once. It then
ends when every job has.

It only reads the traces, at a low priority, and rests nine times as long as each reading took. So a long trace is shown less
often, and the top line then says how old the picture is. It needs no GPU, and can run on any host that sees the files.

# OPTIONS

*--interval*=_SECONDS_
	The least time between two pictures, by default 1, or the time between two lines, by default 5.

# KEYS

*Up*, *Down*, *k*, *j*, *Tab*
	Choose another process or GPU.

*Page Up*, *Page Down*, *b*, *Space*
	Scroll, where the terminal is too small for everything.

*q*
	Leave, and print the last figures and findings. The job runs on.

# ENVIRONMENT

*NO_COLOR*
	Turns colour off.

*LANG*, *LC_CTYPE*, *LC_ALL*
	Bars are drawn in ASCII unless the locale is UTF-8.

# EXIT STATUS

*0* however the job ended. *2* for bad usage, or where a trace cannot be read; the others are shown all the same.
*3* where the machine lacks memory or disk space.

# SEE ALSO

*gpumem*(1), *gpumem-record*(1), *gpumem-report*(1)
