// Takes paths, and the names of people and machines, out of text.
#pragma once

#include "trace/model/catalog.h"

struct scrubber {
    struct secret {
        char *key;
        const char *value;  // what is said in its place
    } * known;              // by text
    struct secret *secrets; // the same, longest first
    struct {
        char *key;
        char value;
    } * folders;  // in the order of their numbers
    char *result; // a growing array
};

// Learns what to hide from the catalog's commands, hosts and paths.
void scrubber_init(struct scrubber *scrubber, const struct catalog *catalog);
void scrubber_free(struct scrubber *scrubber);

// Each result lasts until the next call. Null stays null.

// "[path]", "[host]", "[user]" and "[command]" stand where those were.
const char *scrub_text(struct scrubber *scrubber, const char *text);
// For a word that gpumem goes by, which must stay even where a user or a host shares it: only paths go.
const char *scrub_term(struct scrubber *scrubber, const char *text);
// A file keeps its name, and in a public package its place there. Other folders become numbers.
const char *scrub_file(struct scrubber *scrubber, const char *path);

// Whether the name, or the path in site-packages, is of a well-known package that bears on a GPU's memory.
// Any other's name may say whose job it is.
bool package_is_public(const char *name);
