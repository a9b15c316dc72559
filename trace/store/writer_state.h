// What a writer has gathered. Private to store/.
#pragma once

#include "trace/store/database.h"
#include "trace/store/writer.h"

struct lifetime {
    int64_t born, freed, completed; // event numbers; 0 for not yet
    int64_t born_us, freed_us;
    uint64_t address, size;
    row_id site, free_site;
    row_id label, shape;
};

struct live {
    struct address_key key;
    struct lifetime life;
    size_t birth_row; // in `births`, while that is uncommitted
};

// A failed allocation, until its thread's next success shows whether it was overcome.
struct open_failure {
    int64_t event;
    row_id site;
    bool freed_since;
};

struct writer {
    char *path, *draft;
    struct database database;
    struct catalog catalog;
    struct pulse pulse;
    struct saved_rows saved;
    int64_t committed_event;
    struct {
        struct frame key;
        row_id value;
    } * frame_ids;
    struct {
        struct stack key;
        row_id value;
    } * stack_ids;
    struct {
        struct site key;
        row_id value;
    } * site_ids;
    struct {
        struct label key;
        row_id value;
    } * label_ids;
    struct {
        struct shape key;
        row_id value;
    } * shape_ids;
    struct live *live;
    int32_t *spaces; // by site: where its allocations are placed
    struct open_failure *open_failures;
    // What the next commit writes.
    struct lifetime *births, *changes;
    struct event_row *events;
    int64_t *recoveries;
    char **phase_names; // each step of a job may have a new one, and the catalog would keep it for ever
};

void writer_forget_rows(struct writer *writer);

// A transaction. Its end commits where `ok`, and else rolls back and is false.
CHECKED bool writer_begin(struct writer *writer, struct error *error);
CHECKED bool writer_end(struct writer *writer, bool ok, struct error *error);

CHECKED bool writer_save_events(struct writer *writer, const struct event_row *rows, struct error *error);
