// The unwinder asks each frame's personality routine whether it catches, and ours says yes. Once the frames
// inside have cleaned up, it is called again, and jumps out.
#include "trace/recorder/audit/binding.h"

#define PC_RELATIVE_32 0x1b
#define SEARCH_PHASE 1
#define HANDLER_FOUND 6

    .hidden shield_frame
begin_function shield_frame
    .cfi_personality PC_RELATIVE_32, shield_personality
    call *%rdi
    leave
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc
    .size shield_frame, . - shield_frame

    .hidden shield_personality
begin_function shield_personality
    test $SEARCH_PHASE, %esi
    jnz 1f
    call shield_on_catch
1:  mov $HANDLER_FOUND, %eax
    leave
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc
    .size shield_personality, . - shield_personality

    .section .note.GNU-stack, "", @progbits
