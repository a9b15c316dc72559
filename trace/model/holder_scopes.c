#include "trace/model/holder_scopes.h"

#include <string.h>

#include "lib/text.h"

const char *holder_function(const struct holder_chain *holder)
{
    const char *dot = holder->scope ? strrchr(holder->scope, '.') : NULL;
    return dot ? dot + 1 : holder->scope;
}

bool holder_is_on_stack(const struct catalog *catalog, const struct holder_chain *holder,
                        const struct site *site)
{
    const char *function = holder_function(holder);
    row_id stack = function ? site->stack : 0;
    while (stack && !text_equal(catalog->frames[catalog->stacks[stack].frame].function, function))
        stack = catalog->stacks[stack].caller;
    return stack;
}

bool holder_is_in_many_calls(const struct holder_chain *holder)
{
    return holder->kind == HOLDER_VARIABLE && holder->tensors > 1 && !strpbrk(holder->name, "[.");
}
