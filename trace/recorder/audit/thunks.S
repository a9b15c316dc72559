// One thunk for each binding: it puts the binding in r11, which no call preserves, and jumps to audit_target.
#include "trace/recorder/audit/binding.h"

    .text
    .globl audit_thunks
    .hidden audit_thunks
    .balign THUNK_SIZE
audit_thunks:
    .set index, 0
    .rept BINDING_COUNT
    endbr64
    lea audit_bindings + BINDING_SIZE * index(%rip), %r11
    jmp dispatch
    .balign THUNK_SIZE
    .set index, index + 1
    .endr
dispatch:
    jmp *audit_target(%rip)

// The target until the recorder is loaded.
    .hidden audit_first_call
begin_function audit_first_call
    sub $SAVED_SIZE, %rsp
    save_arguments 0
    call audit_load_recorder
    load_arguments 0
    leave
    .cfi_def_cfa %rsp, 8
    jmp dispatch
    .cfi_endproc

// The target where it cannot be.
    .globl audit_pass_through
    .hidden audit_pass_through
audit_pass_through:
    endbr64
    jmp *(%r11)

    .section .note.GNU-stack, "", @progbits
