// A shortage in llama.cpp, told by its buffers.
#pragma once

#include "report/findings/findings.h"

// False, with nothing added, where the failure is not llama.cpp's.
bool llama_explain(struct finding_context *context, const struct failure *failure);
