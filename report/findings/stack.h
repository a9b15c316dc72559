// A site's stack as evidence.
#pragma once

#include "report/finding.h"

// Adds the heading, as "The request came from", and then each frame of the user's or of a package,
// outermost first. The framework's plumbing is left out, and so is the middle of a long stack. Adds nothing
// where the site's line is all there is to show.
void say_stack(const struct catalog *catalog, const struct site *site, const char *heading,
               struct finding *finding);
