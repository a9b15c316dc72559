// The settings that PyTorch's allocator really parsed, which the environment may no longer show.
#pragma once

#include "trace/recorder/adapters/pytorch/layout.h"

// Call once the allocator is initialised.
void pytorch_settings_start(const struct module *c10_cuda, const struct pytorch_layout *layout);

// Records the settings if they have changed. Cheap enough for every request.
void pytorch_settings_poll(void);

// Records what the environment asks for if that has changed. PyTorch reads it only once.
void pytorch_settings_poll_environment(void);
