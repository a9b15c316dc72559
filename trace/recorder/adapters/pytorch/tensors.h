// Finds the memory behind one of PyTorch's tensors.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Checks our idea of the layout against a tensor that has just been given this request. Until that has
// succeeded, no tensor has any memory.
bool tensors_learn_layout(const void *tensor, uint64_t address, uint64_t size);

// Takes the address of an at::Tensor. 0 where it has no storage on a GPU.
uint64_t tensor_memory(const void *tensor);

// A handle to this memory was exported to other processes, which keeps it until they let go.
void tensors_notice_export(uint64_t address);
void tensors_notice_free(uint64_t address);
