// Calls a library's entry point, whatever its signature, between library_enter and library_leave.
// The audit library's thunks jump here with the binding in r11.
#include "trace/recorder/audit/binding.h"

// Arguments on the stack are copied blind. The longest list, in cuDNN, has under 200 bytes.
#define COPIED 320

begin_function gpumem_library_call
    sub $(COPIED + SAVED_SIZE + 32), %rsp
    save_arguments COPIED
    mov %r11, %rdi
    lea COPIED(%rsp), %rsi
    call library_enter

    .set offset, 0
    .rept COPIED / 16
    movups 16+offset(%rbp), %xmm0
    movups %xmm0, offset(%rsp)
    .set offset, offset + 16
    .endr
    load_arguments COPIED
    call *(%r11)

    mov %rax, -8(%rbp)
    mov %rdx, -16(%rbp)
    movups %xmm0, -32(%rbp)
    mov COPIED+SAVED_RAX+8(%rsp), %rdi
    lea COPIED(%rsp), %rsi
    mov %eax, %edx
    call library_leave
    mov -8(%rbp), %rax
    mov -16(%rbp), %rdx
    movups -32(%rbp), %xmm0
    leave
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc
    .size gpumem_library_call, . - gpumem_library_call

    .section .note.GNU-stack, "", @progbits
