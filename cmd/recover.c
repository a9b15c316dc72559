#include "cmd/recover.h"

#include "cmd/cli.h"
#include "trace/collector/rescue.h"

bool cli_recover(const char *path, struct trace **trace)
{
    enum rescue_outcome outcome;
    struct error error;
    if (!rescue_trace(path, &outcome, trace, &error)) {
        cli_say("warning: %s", error.message);
        return false;
    }
    if (outcome == RESCUE_DONE)
        cli_say("recovered %s, whose recording was cut short", path);
    else if (outcome == RESCUE_COPY && trace)
        cli_say("the recording of %s was cut short, so it is read together with %s.spool: keep both", path,
                path);
    return outcome == RESCUE_COPY && trace;
}
