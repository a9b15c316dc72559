// What the audit library hands to the recorder for each call into a CUDA library. Both C and assembly read
// it.
#pragma once

#define BINDING_COUNT 8192
#define BINDING_SIZE 96
#define THUNK_SIZE 16

// Where the argument registers are saved, from the stack pointer.
#define SAVED_RAX 48
#define SAVED_XMM 64
#define SAVED_SIZE 192

#ifdef __ASSEMBLER__
// clang-format off
.macro save_arguments at
    mov %rdi, \at+0(%rsp); mov %rsi, \at+8(%rsp); mov %rdx, \at+16(%rsp); mov %rcx, \at+24(%rsp)
    mov %r8, \at+32(%rsp); mov %r9, \at+40(%rsp); mov %rax, \at+SAVED_RAX(%rsp); mov %r11, \at+SAVED_RAX+8(%rsp)
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movups %xmm\n, \at+SAVED_XMM+16*\n(%rsp)
    .endr
.endm

.macro load_arguments at
    mov \at+0(%rsp), %rdi; mov \at+8(%rsp), %rsi; mov \at+16(%rsp), %rdx; mov \at+24(%rsp), %rcx
    mov \at+32(%rsp), %r8; mov \at+40(%rsp), %r9; mov \at+SAVED_RAX(%rsp), %rax; mov \at+SAVED_RAX+8(%rsp), %r11
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movups \at+SAVED_XMM+16*\n(%rsp), %xmm\n
    .endr
.endm

.macro begin_function name
    .text
    .globl \name
    .type \name, @function
\name:
    .cfi_startproc
    endbr64
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
.endm
// clang-format on
#else
#include <stdint.h>

struct binding {
    _Atomic uintptr_t function; // first, for the assembly
    uint8_t library;            // its row in the table
    uint8_t creator;            // its place among that row's creators, from 1
    uint8_t destroys;
    _Atomic uint8_t quiet; // its last call moved no memory, so the next is not measured
    char symbol[BINDING_SIZE - 12];
};

_Static_assert(sizeof(struct binding) == BINDING_SIZE, "the thunks step through an array of these");
#endif
