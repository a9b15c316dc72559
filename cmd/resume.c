#include "cmd/resume.h"

#include "cmd/cli.h"
#include "trace/collector/resume.h"

bool cli_resume(const char *path, struct trace **trace)
{
    enum resume_outcome outcome;
    struct error error;
    if (!resume_trace(path, &outcome, trace, &error)) {
        cli_say("warning: %s", error.message);
        return false;
    }
    if (outcome == RESUME_DONE)
        cli_say("recovered %s, whose recording was cut short", path);
    else if (outcome == RESUME_COPY && trace)
        cli_say("the recording of %s was cut short, so it is read together with %s.spool: keep both", path,
                path);
    return outcome == RESUME_COPY && trace;
}
