#include "replay/tune/tune.h"

#include "lib/containers.h"

uint64_t tune_spare(uint64_t size)
{
    return MIN(size, GIB) + 16 * MIB;
}

const struct candidate *tune_recorded(const struct tune *tune)
{
    const struct candidate *lists[] = {tune->candidates, tune->set_aside};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        FOR_EACH (candidate, lists[i])
            if (candidate_is_recorded(candidate))
                return candidate;
    return NULL;
}

void tune_free(struct tune *tune)
{
    arrfree(tune->candidates);
    arrfree(tune->set_aside);
    arrfree(tune->ranks);
}
