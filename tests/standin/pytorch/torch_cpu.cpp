#include "pytorch.h"

namespace at
{

struct Tensor;

struct RecordFunction {
    static uint64_t currentThreadId();
};

uint64_t RecordFunction::currentThreadId()
{
    return 1;
}

namespace sequence_number
{

uint64_t get_and_increment()
{
    static thread_local uint64_t next;
    return next++;
}

} // namespace sequence_number
} // namespace at

namespace torch::autograd
{

static thread_local std::shared_ptr<Node> current;

Node::Node()
    : sequence(at::sequence_number::get_and_increment()), thread(at::RecordFunction::currentThreadId())
{
}

void set_current_node(std::shared_ptr<Node> node)
{
    current = std::move(node);
}

std::shared_ptr<Node> get_current_node()
{
    return current;
}

int get_current_graph_task_id()
{
    return current ? 0 : -1;
}

namespace impl
{

void set_grad_accumulator(const at::Tensor &,
                          std::weak_ptr<Node>) // NOLINT(performance-unnecessary-value-param)
{
}

} // namespace impl
} // namespace torch::autograd
