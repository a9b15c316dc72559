#include "report/finding.h"

#include "lib/containers.h"

const char *severity_name(enum severity severity)
{
    return severity == SEVERITY_ERROR ? "error" : severity == SEVERITY_WARNING ? "warning" : "note";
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
    free_list(finding->trials);
}
