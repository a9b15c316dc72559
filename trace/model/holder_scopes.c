#include "trace/model/holder_scopes.h"

#include <string.h>

#include "trace/model/lines.h"

static const char *holder_function(const struct holder_chain *holder)
{
    const char *dot = holder->scope ? strrchr(holder->scope, '.') : NULL;
    return dot ? dot + 1 : holder->scope;
}

bool holder_is_on_stack(const struct catalog *catalog, const struct holder_chain *holder,
                        const struct site *site)
{
    const char *function = holder_function(holder);
    return function && stack_calls(catalog, site->stack, function);
}

bool holder_is_in_many_calls(const struct holder_chain *holder)
{
    return holder->kind == HOLDER_VARIABLE && holder->tensors > 1 && !strpbrk(holder->name, "[.");
}
