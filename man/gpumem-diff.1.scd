gpumem-diff(1)

# NAME

gpumem-diff - say what changed between two runs

# SYNOPSIS

*gpumem diff* _OLD_ _NEW_ [*--format*=text|json|markdown] [*--by*=_GROUPING_]

# DESCRIPTION

Compares two runs: their peaks and findings; their memory by source line, by owner and by kind; their handles; their
allocator settings and environment; and the versions of the driver, libraries and packages. A kind of memory that has
taken another's place, as managed memory can after an upgrade, gets a warning of its own.

Each run is a trace, anything that *gpumem-import*(1) takes, or a report saved by *gpumem report --format=json*. A job
with a trace for each rank is compared through its saved report. Ranks pair by number, and the details are those of the
pair that changed most. Where one run is an import, only what both can know is compared.

Lines match across edits that move them and across checkouts in different folders, with no need of the source files;
ci.md in the documentation says how. A line or an owner is shown as it stood at each run's peak. Where that is equal and
its own highest is not, that is shown, marked "away from the peak". Where as many handles were alive at once but
another number was made, that is shown, marked "made in all".

# OPTIONS

*--format*=_FORMAT_
	*text* (the default), *json* or *markdown*.

*--by*=_GROUPING_
	*line* (the default) compares your own lines, and names beside each the library frame that changed most under it.
	*frame* compares those frames instead; *gpumem-report*(1) says what they are. *role*, *module* and *operator* compare
	the labels of what was live at each run's peak. Where a run has none, or only one run's roles are inferred, a warning says
	so, and the rest is compared as usual. JSON always has all five.

# EXIT STATUS

0 whether or not the runs differ; the checks of *gpumem-report*(1) fail on growth. 2 for bad usage or input, and 3
where the result cannot be written.

# JSON

*summary*, *warnings*, *notes*
	One sentence on the peak; sentences on what makes the runs hard to compare; and each run's own notes, such as that
	a pool is opaque or that history was trimmed.

*old*, *new*
	Each has *path*, *complete*, *exit_status*, the *rank_count*, the *rank* that the details are about, and the
	highest *peak_process_bytes*, *peak_reserved_bytes*, *peak_requested_bytes* and *peak_outside_bytes* of any rank.
	What a run does not know is null.

*new_findings*, *gone_findings*
	One warning or error of each kind that only one run has, with *kind*, *severity* and *summary*.

*lines*, *frames*, *owners*, *kinds*, *handles*, *roles*, *modules*, *operators*
	What differs, from the largest growth to the largest fall. Each entry has *name*, *old_name* (null for a new one),
	*change* (new, gone, grew or fell) and *growth*, in bytes or in handles.

	Lines and owners have *old_at_peak_bytes* and *new_at_peak_bytes*. They and kinds have their own highest as
	*old_peak_bytes* and *new_peak_bytes*. Lines and kinds have *old_allocations* and *new_allocations*. Handles have
	*old_peak_count*, *new_peak_count*, *old_created* and *new_created*. A line has its *function*, an owner its
	*kernel*, and a kind or handle the *location* that holds the most.

	A line also has the *frame* that changed most under it, or null. Frames have the figures of lines, a *function*, and
	the *location* of the line that they explain.

	Roles, modules and operators have *old_at_peak_bytes* and *new_at_peak_bytes*, and a role says whether it is *inferred*.

*facts*
	Each has *kind* (allocator, environment, gpu, driver, library or package), *name*, *old* and *new*. A value is null
	where that run lacks it.

# SEE ALSO

*gpumem*(1), *gpumem-report*(1)
