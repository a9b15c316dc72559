#include "trace/model/labels.h"

#include "lib/text.h"

static const char *const role_names[ROLE_COUNT] = {
    [ROLE_OTHER] = "other",
    [ROLE_PARAMETER] = "parameter",
    [ROLE_BUFFER] = "buffer",
    [ROLE_GRADIENT] = "gradient",
    [ROLE_OPTIMIZER_STATE] = "optimizer-state",
    [ROLE_ACTIVATION] = "activation",
    [ROLE_INPUT] = "input",
    [ROLE_KV_CACHE] = "kv-cache",
    [ROLE_WORKSPACE] = "workspace",
    [ROLE_COMMUNICATION] = "communication",
    [ROLE_TEMPORARY] = "temporary",
};

static const char *const walk_reason_names[WALK_REASON_COUNT] = {
    [WALK_LEARNING] = "learning",
    [WALK_GROWTH] = "growth",
    [WALK_FAILURE] = "failure",
    [WALK_EXIT] = "exit",
};

static const char *const holder_kind_names[HOLDER_KIND_COUNT] = {
    [HOLDER_VARIABLE] = "variable",     [HOLDER_VIEW] = "view",       [HOLDER_GRAPH] = "graph",
    [HOLDER_EXCEPTION] = "exception",   [HOLDER_CYCLE] = "cycle",     [HOLDER_IPC] = "ipc",
    [HOLDER_COROUTINES] = "coroutines", [HOLDER_THREADS] = "threads",
};

const char *role_name(enum tensor_role role)
{
    return role_names[role];
}

enum tensor_role role_named(const char *name)
{
    return text_index(name, role_names, ROLE_COUNT);
}

const char *walk_reason_name(enum walk_reason reason)
{
    return walk_reason_names[reason];
}

enum walk_reason walk_reason_named(const char *name)
{
    return text_index(name, walk_reason_names, WALK_REASON_COUNT);
}

const char *holder_kind_name(enum holder_kind kind)
{
    return holder_kind_names[kind];
}

enum holder_kind holder_kind_named(const char *name)
{
    return text_index(name, holder_kind_names, HOLDER_KIND_COUNT);
}
