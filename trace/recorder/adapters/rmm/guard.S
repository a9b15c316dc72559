// The unwinder consults a frame's personality routine as an exception passes. Ours only takes note.
// It does so in the search for a handler, since an exception that nothing catches ends the program there.
#include "trace/recorder/audit/binding.h"

#define PC_RELATIVE_32 0x1b
#define SEARCH_PHASE 1
#define FORCED 8 // as a thread is cancelled, with no search
#define CONTINUE_UNWIND 8

    .hidden guard_call
begin_function guard_call
    .cfi_personality PC_RELATIVE_32, guard_personality
    mov %rdi, %r11
    mov %rsi, %rax
    .irp offset, 104, 96, 88, 80, 72, 64, 56, 48
    push \offset(%rax)
    .endr
    mov 0(%rax), %rdi; mov 8(%rax), %rsi; mov 16(%rax), %rdx; mov 24(%rax), %rcx
    mov 32(%rax), %r8; mov 40(%rax), %r9
    call *%r11
    leave
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc
    .size guard_call, . - guard_call

    .hidden guard_personality
begin_function guard_personality
    test $(SEARCH_PHASE | FORCED), %esi
    jz 1f
    call guard_on_throw
1:  mov $CONTINUE_UNWIND, %eax
    leave
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc
    .size guard_personality, . - guard_personality

    .section .note.GNU-stack, "", @progbits
