// The options that replay and tune share: which pool, on what device, of what size.
#pragma once

#include "cmd/cli.h"
#include "replay/replay.h"

// clang-format off
#define CONDITION_OPTIONS                           \
    {"device", required_argument, NULL, 'd'},       \
    {"capacity", required_argument, NULL, 'C'},     \
    {"rank", required_argument, NULL, 'r'},         \
    {"gpu", required_argument, NULL, 'g'},          \
    {"pool", required_argument, NULL, 'p'}
// clang-format on

// Takes one of those.
CHECKED bool cli_condition(struct replay_options *options, int option, const char *value,
                           struct error *error);
