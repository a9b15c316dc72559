// The one error convention: a function that can fail returns false and fills in a `struct error`.
#pragma once

#include <stdbool.h>

#define CHECKED __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

// Whose fault it is. The values are the program's exit statuses.
enum fault {
    FAULT_INPUT = 2,
    FAULT_MACHINE = 3,
};

struct error {
    enum fault fault;
    char message[1024];
};

void error_set(struct error *error, enum fault fault, const char *format, ...) PRINTF_LIKE(3);

// Appends the text of errno, and blames the machine for a full disk and its like.
void error_set_errno(struct error *error, const char *format, ...) PRINTF_LIKE(2);

// Puts "CONTEXT: " before the message.
void error_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2);

// Each of these is false, so that `return FAIL(...)` reports and returns at once.
#define FAIL(error, ...) (error_set(error, FAULT_INPUT, __VA_ARGS__), false)
#define FAIL_MACHINE(error, ...) (error_set(error, FAULT_MACHINE, __VA_ARGS__), false)
#define FAIL_ERRNO(error, ...) (error_set_errno(error, __VA_ARGS__), false)
#define FAIL_WITHIN(error, ...) (error_prefix(error, __VA_ARGS__), false)
