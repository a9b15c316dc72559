#include "pytorch.h"

namespace at
{

// Every type has four bytes.
Tensor detail::empty_generic(c10::ArrayRef<int64_t> sizes, c10::Allocator *allocator, c10::DispatchKeySet,
                             c10::ScalarType, std::optional<c10::MemoryFormat>)
{
    uint64_t size = 4;
    for (size_t i = 0; i < sizes.count; i++)
        size *= sizes.each[i];
    const uint64_t address = allocator->allocate(size);
    auto *impl = new c10::TensorImpl{};
    impl->storage = new c10::StorageImpl{{}, address, 0, 0, 1, size};
    return {impl}; // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): tests keep its address
}

namespace detail
{

Tensor empty_strided_generic(c10::ArrayRef<int64_t> sizes, c10::ArrayRef<int64_t>, c10::Allocator *allocator,
                             c10::DispatchKeySet keys, c10::ScalarType type)
{
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): tests keep its address
    return empty_generic(sizes, allocator, keys, type, {});
}

} // namespace detail

long _ops::add_Tensor::call(const std::function<long()> &kernel)
{
    return kernel();
}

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

SavedVariable::SavedVariable(const at::Tensor &, bool, bool)
{
}

#ifndef OLD_PYTORCH
std::vector<at::Tensor> AccumulateGrad::apply(std::vector<at::Tensor> &&gradients)
{
    return gradients;
}
#endif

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
