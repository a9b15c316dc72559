#pragma once

#include <cupti.h>

// After a call has made a stream-ordered pool.
void pool_limit_record(const cuMemPoolCreate_params *call);
