// Pairs each free with its allocation, and works out the ends that no call states.
#pragma once

#include "trace/collector/incoming.h"

void lifetimes_begin(struct translator *translator, const struct incoming *incoming);
void lifetimes_end(struct translator *translator, const struct incoming *incoming);
// A freed request no longer waits for a stream.
void lifetimes_complete(struct translator *translator, const struct incoming *incoming);
// Physical memory gains a handle.
void lifetimes_retain(struct translator *translator, const struct incoming *incoming);
// All that the context owned ends with it.
void lifetimes_end_context(struct translator *translator, const struct incoming *incoming);

// Where a pool's request is kept while it lives.
struct address_key request_place(row_id process, enum framework_id pool, uint64_t address);
