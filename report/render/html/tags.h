// Gives each request a tag: its role and its module, as far as a page has room for modules.
#pragma once

#include "report/render/html/page.h"

struct tag {
    enum tensor_role role;
    int32_t band; // of its module, from 1; 0 for all others
};

struct tags {
    struct tag *all;       // the first are the roles, with no module
    int32_t *by_label;     // its place in `all`
    uint8_t *inferred;     // the role of each request in the order of their births, where roles are inferred
    struct follower roles; // where they are inferred
    struct module_use *modules; // a hash map
    const struct page *page;
    bool known; // some request has a role or a label
};

struct follower tags_start(struct tags *tags, const struct page *page);
// After that follower's pass. Adds "tags", "modules" and "roles".
void tags_choose(struct tags *tags, struct page *page);
// `ordinal` counts the requests that were born before this one.
int32_t tag_of(const struct tags *tags, const struct allocation *request, uint64_t ordinal);
void tags_free(struct tags *tags);
