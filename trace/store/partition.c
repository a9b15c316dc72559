// In the file, each block of rows comes after a link to its part's next block.
#include "trace/store/partition.h"

#include <string.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#include "lib/containers.h"
#include "lib/size.h"
#include "trace/store/temporary.h"

// Of all parts together, before they are written.
#define MOST_WAITING_BYTES (2 * MIB)

struct part {
    struct partition_block first, last;
    char *waiting;
};

struct partition {
    FILE *file;
    size_t row_size, waiting_bytes;
    uint64_t size, largest_size; // to write past a limit on files would end the program
    size_t count;
    struct part parts[];
};

bool partition_create(size_t parts, size_t row_size, struct partition **partition, struct error *error)
{
    FILE *file;
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0)
        return FAIL_ERRNO(error, "cannot read the limit on files");
    if (!temporary_file(&file, error))
        return false;
    *partition = heap_zeroed(1, sizeof **partition + parts * sizeof(struct part));
    **partition = (struct partition){file, row_size, .largest_size = limit.rlim_cur, .count = parts};
    return true;
}

static bool put(struct partition *partition, const void *bytes, size_t size, uint64_t offset,
                struct error *error)
{
    return (offset + size <= partition->largest_size &&
            pwrite(fileno(partition->file), bytes, size, (off_t)offset) == (ssize_t)size) ||
           FAIL_MACHINE(error, "there is no room for a temporary file");
}

static bool write_part(struct partition *partition, struct part *part, struct error *error)
{
    size_t bytes = arrlenu(part->waiting);
    struct partition_block block = {partition->size, bytes / partition->row_size};
    if (!bytes)
        return true;
    // The block's own link is a hole, which reads as the end, until another follows.
    bool ok = put(partition, part->waiting, bytes, block.offset + sizeof block, error) &&
              (!part->last.rows || put(partition, &block, sizeof block, part->last.offset, error));
    part->first = part->first.rows ? part->first : block;
    part->last = block;
    partition->size += sizeof block + bytes;
    partition->waiting_bytes -= bytes;
    arrfree(part->waiting);
    return ok;
}

bool partition_flush(struct partition *partition, struct error *error)
{
    for (size_t i = 0; i < partition->count; i++)
        if (!write_part(partition, &partition->parts[i], error))
            return false;
    return true;
}

bool partition_add(struct partition *partition, size_t index, const void *row, struct error *error)
{
    struct part *part = &partition->parts[index];
    memcpy(arraddnptr(part->waiting, partition->row_size), row, partition->row_size);
    partition->waiting_bytes += partition->row_size;
    if (arrlenu(part->waiting) == PARTITION_BLOCK_ROWS * partition->row_size)
        return write_part(partition, part, error);
    return partition->waiting_bytes < MOST_WAITING_BYTES || partition_flush(partition, error);
}

void partition_free(struct partition *partition)
{
    if (!partition)
        return;
    for (size_t i = 0; i < partition->count; i++)
        arrfree(partition->parts[i].waiting);
    fclose(partition->file);
    free(partition);
}

struct partition_block partition_first(const struct partition *partition, size_t part)
{
    return partition->parts[part].first;
}

bool partition_read(const struct partition *partition, struct partition_block *block, void *rows,
                    struct error *error)
{
    size_t bytes = block->rows * partition->row_size;
    struct iovec pieces[] = {{block, sizeof *block}, {rows, bytes}};
    return !bytes ||
           preadv(fileno(partition->file), pieces, COUNT_OF(pieces), (off_t)block->offset) ==
               (ssize_t)(sizeof *block + bytes) ||
           FAIL_MACHINE(error, "cannot read a temporary file back");
}
