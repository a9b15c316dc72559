#include "report/finding.h"

#include "lib/containers.h"
#include "lib/text.h"

const char *severity_name(enum severity severity)
{
    return severity == SEVERITY_ERROR ? "error" : severity == SEVERITY_WARNING ? "warning" : "note";
}

// A sentence that was cut to length may end in half a character.
static char **copy_list(char *const *list)
{
    char **copy = NULL;
    FOR_EACH (sentence, list)
        arrput(copy, text_clean(heap_copy(*sentence)));
    return copy;
}

struct finding finding_copy(const struct finding *finding)
{
    struct finding copy = *finding;
    copy.summary = text_clean(heap_copy(finding->summary));
    copy.evidence = copy_list(finding->evidence);
    copy.fixes = copy_list(finding->fixes);
    copy.replays = copy_list(finding->replays);
    return copy;
}

static void free_list(char **list)
{
    FOR_EACH (sentence, list)
        free(*sentence);
    arrfree(list);
}

void finding_free(struct finding *finding)
{
    free(finding->summary);
    free_list(finding->evidence);
    free_list(finding->fixes);
    free_list(finding->replays);
}
