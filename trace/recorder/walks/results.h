// What a walk has found, on its way to the spool.
#pragma once

#include "trace/spool/records.h"

// The id of the module that is this Python object. 0 until a walk has named it, which this asks for.
spool_id module_of_object(spool_id object);

// Gives a live request those parts of the label that are not 0.
void request_relabel(uint64_t address, struct spool_label label);
