#include "trace/recorder/rescue/shield.h"

#include <setjmp.h>
#include <stddef.h>

// shield_frame.S has the first, and calls the second.
void shield_frame(void (*function)(void));
void shield_on_catch(void);

static _Thread_local jmp_buf *way_out;

void shield_on_catch(void)
{
    longjmp(*way_out, 1);
}

void shield_call(void (*function)(void))
{
    jmp_buf here;
    way_out = &here;
    if (!setjmp(here))
        shield_frame(function);
    way_out = NULL;
}
