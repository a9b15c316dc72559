// Each autograd node draws a sequence number as the forward pass makes it. We stand in for the function that
// hands them out and note the stack; the node that the backward pass is running then leads back to it.
#include "trace/recorder/adapters/pytorch/autograd.h"

#include "lib/text.h"
#include "trace/recorder/core/cache_slot.h"
#include "trace/recorder/core/hot.h"
#include "trace/recorder/core/modules.h"
#include "trace/recorder/stacks/python.h"
#include "trace/recorder/stacks/stacks.h"

#define LIBRARY "libtorch_cpu.so"
#define NEXT_SEQUENCE "_ZN2at15sequence_number17get_and_incrementEv"

enum {
    REMEMBERED_NODES = 1 << 18,
    PREFETCH_DISTANCE = 8,
    THREAD_AFTER_SEQUENCE = 3, // words, in a node
};

static struct node_origin {
    struct cache_slot stack, object;
} origins[REMEMBERED_NODES];

// A shared_ptr<Node>, or in newer releases an intrusive_ptr<Node> and nothing.
struct node_pointer {
    uint64_t *node, *control;
};

static struct {
    int (*current_task)(void);
    void (*current_node)(struct node_pointer *result);
    uint64_t (*next_sequence)(void);
    uint64_t (*own_thread)(void);
    bool intrusive;
} torch;

static _Thread_local struct {
    uint64_t number; // PyTorch's for this thread, from 1
    // Where PyTorch keeps the node that this thread is running. Reading it there saves calls and atomics.
    uint64_t *const *running;
    bool searched;
} thread;

// A thread's nodes get neighbouring slots.
static spool_id node_id(uint64_t maker, uint64_t sequence)
{
    return spool_mix(0, maker) + sequence;
}

static HOT uint64_t on_new_node(void)
{
    uint64_t sequence = torch.next_sequence();
    if (!thread.number)
        thread.number = torch.own_thread();
    spool_id node = node_id(thread.number, sequence);
    struct python_place place = python_here();
    struct node_origin *origin = &origins[node % REMEMBERED_NODES];
    cache_slot_put(&origin->stack, node, place.stack ? place.stack : native_stack_id_here());
    cache_slot_put(&origin->object, node, place.object);
    __builtin_prefetch(&origins[(node + PREFETCH_DISTANCE) % REMEMBERED_NODES], 1);
    return sequence;
}

void autograd_start(void)
{
    struct module cpu;
    if (!module_named(LIBRARY, &cpu))
        return;
    torch.current_task = module_symbol(&cpu, "_ZN5torch8autograd25get_current_graph_task_idEv").address;
    torch.next_sequence = module_symbol(&cpu, NEXT_SEQUENCE).address;
    torch.own_thread = module_symbol(&cpu, "_ZN2at14RecordFunction15currentThreadIdEv").address;
    // A mangled name leaves out the return type, so this one's parameter tells how nodes are held.
    const char *witness = module_symbol(&cpu, "_ZN5torch8autograd4impl20set_grad_accumulatorE").name;
    torch.intrusive = text_has(witness, "18weak_intrusive_ptrINS0_4NodeE");
    if (!torch.next_sequence || !torch.own_thread ||
        (!torch.intrusive && !text_has(witness, "St8weak_ptrINS0_4NodeE")))
        return;
    torch.current_node = module_symbol(&cpu, "_ZN5torch8autograd16get_current_nodeEv").address;
    if (torch.current_node)
        modules_redirect((struct redirection[]){{NEXT_SEQUENCE, on_new_node}, {0}});
}

static APART const uint64_t *ask_for_node(void)
{
    struct node_pointer held = {0};
    if (torch.current_node)
        torch.current_node(&held);
    if (!held.node)
        return NULL;
    // Gives our reference back. The engine holds others, so this is never the last.
    __atomic_fetch_sub((int32_t *)((torch.intrusive ? held.node : held.control) + 1), 1, __ATOMIC_ACQ_REL);
    if (!thread.searched)
        thread.running = module_find_thread_local(LIBRARY, held.node);
    thread.searched = true;
    return held.node;
}

void autograd_locate(struct origin *origin)
{
    const uint64_t *running = thread.running ? *thread.running : NULL;
    if (!running && !(torch.current_task && torch.current_task() >= 0))
        return;
    origin->backward = true;
    if (!thread.running)
        running = ask_for_node();
    if (running) {
        const uint64_t *fields = running + (torch.intrusive ? 2 : 3);
        spool_id node = node_id(fields[THREAD_AFTER_SEQUENCE], fields[0]);
        const struct node_origin *forward = &origins[node % REMEMBERED_NODES];
        origin->forward_stack = cache_slot_get(&forward->stack, node);
        // A checkpointed module runs again inside the backward pass.
        if (!origin->object)
            origin->object = cache_slot_get(&forward->object, node);
    }
}
