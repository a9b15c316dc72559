// Reads a job back from a saved JSON report: as much of it as a baseline and a diff need.
#pragma once

#include "lib/input.h"
#include "report/job/job.h"

// Of the JSON report's layout.
#define REPORT_VERSION 1

// Whether the bytes start as JSON does.
bool saved_report_recognises(const uint8_t *bytes, size_t size);

// Fills a job that is new.
CHECKED bool saved_report_read(struct input *input, const char *path, struct job *job, struct error *error);
