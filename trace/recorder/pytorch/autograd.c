// Each autograd node draws a sequence number as the forward pass makes it. We stand in for the function that
// hands them out and note the stack; the node that the backward pass is running then leads back to it.
#include "trace/recorder/pytorch/autograd.h"

#include "lib/text.h"
#include "trace/recorder/memo.h"
#include "trace/recorder/modules.h"
#include "trace/recorder/stacks.h"

#define NEXT_SEQUENCE "_ZN2at15sequence_number17get_and_incrementEv"

enum {
    REMEMBERED_NODES = 1 << 18,
    THREAD_AFTER_SEQUENCE = 3, // words, in a node
};

static struct memo origins[REMEMBERED_NODES];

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

// A thread's nodes get neighbouring slots.
static spool_id node_id(uint64_t thread, uint64_t sequence)
{
    return spool_mix(0, thread) + sequence;
}

static uint64_t on_new_node(void)
{
    uint64_t sequence = torch.next_sequence();
    spool_id node = node_id(torch.own_thread(), sequence);
    struct spool_event here = {0};
    stacks_attach(&here);
    memo_put(&origins[node % REMEMBERED_NODES], node, here.stack ? here.stack : here.native_stack);
    return sequence;
}

void autograd_start(void)
{
    struct module cpu;
    if (!module_named("libtorch_cpu.so", &cpu))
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

void autograd_attribute(struct spool_event *event)
{
    event->backward = torch.current_task && torch.current_task() >= 0;
    struct node_pointer held = {0};
    if (event->backward && torch.current_node)
        torch.current_node(&held);
    if (!held.node)
        return;
    const uint64_t *fields = held.node + (torch.intrusive ? 2 : 3);
    spool_id node = node_id(fields[THREAD_AFTER_SEQUENCE], fields[0]);
    // Gives our reference back. The engine holds others, so this is never the last.
    __atomic_fetch_sub((int32_t *)((torch.intrusive ? held.node : held.control) + 1), 1, __ATOMIC_ACQ_REL);
    event->forward_stack = memo_get(&origins[node % REMEMBERED_NODES], node);
}
