// What labels and holders add to a finding: the variable to change, and what that saves. A trace without them
// gets nothing here.
#pragma once

#include "report/findings/findings.h"

// The holder that kept the most of a growth, and its largest site. Both are null where no walk found one.
struct keeper {
    const struct holder_chain *holder;
    const struct holder_site *site;
};

struct keeper keeper_of_growth(const struct finding_context *context, const struct growth *growth);
// The largest of this kind at the failure.
struct keeper keeper_of_kind(const struct finding_context *context, enum holder_kind kind);

// Whether it is IPython's own: the cells' results, or the last error.
bool holder_is_notebooks(const struct holder_chain *holder);

// Says what it holds and, where the user's own code can let that go, puts that fix first.
void say_keeper(const struct finding_context *context, struct keeper keeper, const char *unit,
                struct finding *finding);
// Lists the failed pool's largest holders, and offers a fix for one that keeps much by accident.
void say_holders(const struct finding_context *context, struct finding *finding);

// " for a tensor of [64, 768] float32, by linear in model.head", or as much of that as is known
struct line_text request_label_text(const struct catalog *catalog, row_id label, row_id shape);

// What was live in the pool whose request failed; null where another moment was chosen.
const struct contents *failed_contents(const struct finding_context *context);
