// Builds a trace, for the collector and the importers. Everything gathers in memory until a commit,
// so only commits can fail. One that has failed can be tried again.
#pragma once

#include "lib/error.h"
#include "trace/model/pulse.h"
#include "trace/store/resume_state.h"

struct writer;

// Starts in a draft beside `path`. Publishing moves it there, and keeps a trace that was there as PATH.old.
CHECKED bool writer_create(const char *path, struct writer **writer, struct error *error);
CHECKED bool writer_publish(struct writer *writer, struct error *error);
// Publishes it under another name, or moves it on.
CHECKED bool writer_move(struct writer *writer, const char *path, struct error *error);
CHECKED bool writer_commit(struct writer *writer, struct error *error);
// Whether enough has gathered for a commit.
bool writer_full(const struct writer *writer);
// Drops what was not committed, and a draft that was not published.
void writer_close(struct writer *writer);

// Passes all that the caller would need to carry on to a resume_state, which either saves it or loads it.
typedef void progress_keeper(void *context, struct writer *writer, struct resume_state *resume);

// Commits the caller's progress with the rows, until the run is finished.
CHECKED bool writer_commit_progress(struct writer *writer, progress_keeper *keep, void *context,
                                    struct error *error);
// Carries on, in place and in today's format, from the last such commit. Close the writer whether or not this
// succeeds.
CHECKED bool writer_resume(const char *path, progress_keeper *keep, void *context, struct writer **writer,
                           struct error *error);
// Undoes a commit that a kill cut short.
CHECKED bool writer_roll_back(const char *path, struct error *error);

// The run, the processes and the descriptions of GPUs are edited in place, and walks, holders and source
// lines are appended, with texts from catalog_text.
struct catalog *writer_catalog(struct writer *writer);
struct pulse *writer_pulse(struct writer *writer);

// Each finds its row, or adds it.
row_id writer_gpu(struct writer *writer, row_id process, int ordinal);
row_id writer_pool(struct writer *writer, row_id gpu, enum framework_id framework);
row_id writer_stack(struct writer *writer, row_id caller, struct frame frame);
row_id writer_site(struct writer *writer, struct site site);
row_id writer_label(struct writer *writer, struct label label);
row_id writer_shape(struct writer *writer, struct shape shape);

void writer_note(struct writer *writer, row_id process, bool gap, const char *format, ...) PRINTF_LIKE(4);

// One that the process has already is not stored again.
void writer_fact(struct writer *writer, struct fact fact);

struct event_row {
    struct event event;
    row_id site;
};

// What is left of the history up to a cut.
struct thinning {
    int64_t *allocations, *events; // the numbers of those that stay, in order
    struct event_row *added;
};

// For a published trace, just after a commit.
const char *writer_path(const struct writer *writer);
CHECKED bool writer_thin(struct writer *writer, int64_t cut, const struct thinning *thinning,
                         struct error *error);
// The file's size, less the room in it that thinning has left.
CHECKED bool writer_used_bytes(struct writer *writer, uint64_t *bytes, struct error *error);
// Gives that room back where the file is larger than this.
CHECKED bool writer_give_back(struct writer *writer, uint64_t most_bytes, struct error *error);

// Names a live allocation. A space is a set of addresses or handles that cannot collide.
struct address_key {
    uint64_t address;
    row_id process;
    int32_t space;
};

// An allocation that is still at this place ends here: its free went unseen.
void writer_allocate(struct writer *writer, struct address_key place, row_id site, int64_t time_us,
                     uint64_t size);
// The size of what is there, or 0.
uint64_t writer_held(struct writer *writer, struct address_key place);

// What is there. Its site is null where nothing is, and lasts until the next site is added.
struct allocation writer_allocation(struct writer *writer, struct address_key place);

// These ignore a place where nothing is. `site` may be 0.
void writer_free(struct writer *writer, struct address_key place, row_id site, int64_t time_us);
// The label and shape hold for the allocation's whole life.
void writer_describe(struct writer *writer, struct address_key place, row_id label, row_id shape);
// Completes the free, and is the free too where there was none.
void writer_release(struct writer *writer, struct address_key place, row_id site, int64_t time_us);

// Any other event. Its number, its site and whether it was recovered from are filled in.
void writer_event(struct writer *writer, row_id site, struct event event);

// The site's call, or its library entry point, has succeeded: its earlier failures on that line are recovered
// from.
void writer_overcome(struct writer *writer, row_id site);
