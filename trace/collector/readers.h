// A command that reads a live trace goes through it several times, so trimming waits for it.
#pragma once

#include <stdbool.h>

// Holds trims off until this process ends. Does nothing where the file system has no locks.
void readers_join(const char *spool_path);

// Makes the file that readers lock. -1 where it cannot; the others then do nothing.
int readers_open(const char *spool_path);

// False where there are readers. Else new ones wait until they are let in.
bool readers_shut_out(int file);
void readers_let_in(int file);
