// The page's template, as a string.
    .section .rodata
    .globl page_template
page_template:
    .incbin PAGE_TEMPLATE
    .byte 0

    .section .note.GNU-stack, "", @progbits
