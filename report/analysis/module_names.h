// The names under which reports show modules. Repeated layers are folded: `layers.*.mlp`.
#pragma once

#include "trace/model/catalog.h"

struct module_names {
    const char **by_label; // null for a label with no module; equal names have one address
    struct {
        char *key;
        char value;
    } * texts;
};

void module_names_init(struct module_names *names, const struct catalog *catalog);
void module_names_free(struct module_names *names);
