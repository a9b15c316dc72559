// The files behind the spool's logs, and all that a process does where they run out. Call these under the
// spool's lock. They keep errno.
#pragma once

#include "trace/spool/files.h"

// False where the process is not being recorded.
bool chunks_start(void);

// Makes the process's folder at the first call. Null where it cannot.
struct spool_header *chunks_header(void);

// The memory for a log's next chunk, which may mean a wait. After the first null, all are null.
uint8_t *chunks_next(enum spool_log log, uint64_t index);

// In a forked child, which gets a folder of its own with its first event, if it ever has one.
void chunks_abandon(void);
