#pragma once

#include "report/remedies/remedies.h"

// Makes one of RMM's pools, which other frameworks can use too.
way_writer rmm_write_pool;
