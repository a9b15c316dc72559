#include "trace/model/holder_scopes.h"

#include <string.h>

#include "lib/containers.h"
#include "trace/model/lines.h"

// "generate" of the scope "GenerationMixin.generate"; null where it has no scope.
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
    return (holder->kind == HOLDER_VARIABLE || holder->kind == HOLDER_THREADS) && holder->tensors > 1 &&
           !strpbrk(holder->name, "[.");
}

uint64_t holder_count_calls(const struct catalog *catalog, const struct holder_chain *holder)
{
    if (holder_is_in_many_calls(holder))
        return holder->tensors;
    if (holder->kind != HOLDER_THREADS)
        return 1;
    struct seen_thread *threads = NULL;
    FOR_EACH (made, catalog->holder_sites)
        if (&catalog->holders[made->holder] == holder)
            hmputs(threads, (struct seen_thread){catalog->sites[made->site].thread});
    uint64_t count = hmlenu(threads);
    hmfree(threads);
    return count;
}
