// What a request is, and what keeps it alive.
//
//   label     a request's role, module, operator and name. It may be learnt after the request's birth, and
//             then holds for its whole life
//   walk      one search of a process's references for its live tensors
//   holder    the chain of references by which a walk reached some of them, as `model.outputs[]`
#pragma once

#include "trace/model/event.h"

// In the order in which reports list them.
enum tensor_role {
    ROLE_OTHER, // not known, or kept for a purpose of the program's own
    ROLE_PARAMETER,
    ROLE_BUFFER,
    ROLE_GRADIENT,
    ROLE_OPTIMIZER_STATE,
    ROLE_ACTIVATION, // saved for the backward pass
    ROLE_INPUT,
    ROLE_KV_CACHE,
    ROLE_WORKSPACE,
    ROLE_COMMUNICATION,
    ROLE_TEMPORARY, // made in a module's call, a backward pass or an optimizer's step, and not kept
    ROLE_COUNT,
};

// The operation of a workspace that PyTorch keeps for cuBLAS, one for each thread and stream.
#define OPERATION_CUBLAS "cuBLAS"
// That of a copy to the GPU, or to another type.
#define OPERATION_COPY "to"

// Hashed whole, so it has no padding. What is not known is null.
struct label {
    const char *module;       // its path: "model.layers.3.mlp". In a backward pass, the forward module's
    const char *module_class; // "LlamaMLP"
    const char *operation;    // "linear"
    const char *name;         // of a parameter or buffer, or "NAME.grad" and "NAME.exp_avg" for what is its
    int64_t role;
};

// Hashed whole. It is apart from the label, since a job with inputs of many lengths has many of these.
struct shape {
    const char *sizes; // "[16, 21, 128]"
    const char *type;  // "float32"
};

enum walk_reason {
    WALK_LEARNING, // the program has done something new
    WALK_GROWTH,
    WALK_FAILURE,
    WALK_EXIT,
    WALK_REASON_COUNT,
};

struct walk {
    row_id process;
    enum walk_reason reason;
    int64_t event; // the last one before it
};

enum holder_kind {
    HOLDER_VARIABLE,   // through attributes and containers
    HOLDER_VIEW,       // the same, but it shows less than half of what it keeps
    HOLDER_GRAPH,      // autograd's, behind a tensor's grad_fn
    HOLDER_EXCEPTION,  // the frames of its traceback
    HOLDER_CYCLE,      // objects that refer only to each other, until the garbage collector comes
    HOLDER_IPC,        // a handle that was exported to another process
    HOLDER_COROUTINES, // the same variable in many that wait
    HOLDER_THREADS,    // the same variable on several threads, each with tensors of its own
    HOLDER_KIND_COUNT,
};

// A tensor counts for the first holder that reaches it, from each thread's outermost frame inwards. The rows
// of one walk are together, and so are the sites of one holder, largest first.
struct holder_chain {
    row_id walk, pool;
    enum holder_kind kind;
    const char *name;
    const char *scope; // the function whose variable starts the chain, or the module for a global
    uint64_t bytes, tensors;
    uint64_t shown_bytes; // what its tensors show of those bytes, and so what clones of them would take
    bool in_library;      // its variable is not in the user's own code
};

// Those of a holder's tensors that one site made. Only the largest are stored.
struct holder_site {
    row_id holder, site;
    row_id label, shape; // of its largest tensor
    uint64_t bytes, tensors;
};

// The text of a line that some site blames, with its strings and comments blanked.
struct source_line {
    row_id frame;
    const char *text;
};

// The names that a trace stores. Looking up an unknown one gives the COUNT.
const char *role_name(enum tensor_role role);
enum tensor_role role_named(const char *name);
const char *walk_reason_name(enum walk_reason reason);
enum walk_reason walk_reason_named(const char *name);
const char *holder_kind_name(enum holder_kind kind);
enum holder_kind holder_kind_named(const char *name);
