// A spooled event on its way into the trace, and the site that it comes from.
#pragma once

#include "trace/collector/translate.h"

struct incoming {
    const struct spool_event *spooled;
    const char *call, *text, *entry;
    int64_t time_us;
};

struct site incoming_site(struct translator *translator, const struct incoming *incoming);
row_id incoming_site_row(struct translator *translator, const struct incoming *incoming);
// 0 for most frees of a pool, which have stacks only with --access.
row_id incoming_free_site(struct translator *translator, const struct incoming *incoming);
