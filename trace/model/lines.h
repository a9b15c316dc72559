// Which frame of a stack is "the user's line", and how it is written.
#pragma once

#include "trace/model/catalog.h"
#include "trace/model/libraries.h"

// The innermost frame outside installed packages; failing that, the innermost outside the allocating
// framework. A request in a backward pass goes to its forward line, or to none.
row_id line_choose(const struct catalog *catalog, const struct site *site);

// A stored site's line. It stands, unless an earlier release took libstdc++ or its like for the user's code.
row_id line_amend(const struct catalog *catalog, const struct site *site);

// The stack that the site's line is on: for a request in a backward pass, that of its forward operation.
row_id site_stack(const struct site *site);
bool site_is_python(const struct site *site);

// The frame inside the site's line that says what a library did there, as loss_utils.py does under
// `trainer.train()`: the innermost in an installed package, or in a telling part of the framework such as an
// optimizer. 0 where the line says it all.
row_id frame_explaining(const struct catalog *catalog, const struct site *site);

// Whether the frame lies in the allocating framework, in CUDA or in the language itself.
bool frame_is_runtime(const struct frame *frame);
// Whether it lies in the user's own code.
bool frame_is_users(const struct frame *frame);
// Whether it lies in a binary of the user's that was built without -g.
bool frame_wants_lines(const struct frame *frame);

// The outermost node of a native stack that lies in one of CUDA's libraries, and that library; 0 and null for
// none.
row_id stack_library_entry(const struct catalog *catalog, row_id stack, const struct library **library);

// Whether any frame of the stack passes the test.
bool stack_has(const struct catalog *catalog, row_id stack, bool (*is)(const struct frame *));
// Whether a native stack has a frame in a module whose path holds this text.
bool stack_enters(const struct catalog *catalog, row_id stack, const char *module);
bool stack_calls(const struct catalog *catalog, row_id stack, const char *function);

struct line_text {
    char text[640];
};

// "train.py:12", "server+0x1a2b" where there is no debug information, "backward pass" or "unknown line".
// A path under the current folder is written from there.
struct line_text line_text(const struct catalog *catalog, row_id line, bool backward);
// "finetune.py:35 (in transformers/loss/loss_utils.py:59)". Where `share` is not null, it says how much is in
// that frame: "finetune.py:35 (3 GiB in ...)".
struct line_text line_explained(const struct catalog *catalog, row_id line, bool backward, row_id frame,
                                const char *share);
// The line of a site, which may be null, with the frame that explains it.
struct line_text site_text(const struct catalog *catalog, const struct site *site);
// " at job.py:7", or nothing where the trace has no stacks
struct line_text site_suffix(const struct catalog *catalog, const struct site *site);
// "cublasCreate", "cuMemAlloc" or "a request"
const char *site_action(const struct site *site);
