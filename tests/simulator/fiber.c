#include "tests/simulator/fiber.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { STACK_BYTES = 256 * 1024, SAVED_REGISTERS = 6 };

__asm__(".text\n"
        ".globl fg_fiber_switch\n"
        ".hidden fg_fiber_switch\n"
        ".type fg_fiber_switch, @function\n"
        "fg_fiber_switch:\n"
        "    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "    mov %rsp, (%rdi)\n"
        "    mov (%rsi), %rsp\n"
        "    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "    ret\n");

/* Spare stacks form a list through their last words. */
static char *spare;

static char **link_of(char *stack) { return (char **)(stack + STACK_BYTES) - 1; }

static char *take_stack(void)
{
    char *stack = spare;
    if (stack) {
        spare = *link_of(stack);
        return stack;
    }
    stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED) {
        perror("simulator: a thread's stack");
        abort();
    }
    madvise(stack, STACK_BYTES, MADV_NOHUGEPAGE);
    return stack;
}

void fg_fiber_create(fiber *created, void (*entry)(void))
{
    created->stack = take_stack();
    /* Stacks that all began at one offset would share a few sets of the processor's cache. */
    size_t offset = (size_t)created->stack / STACK_BYTES % 61 * 64 + 64;
    void **top = (void **)(created->stack + STACK_BYTES - offset);
    *--top = NULL; /* entry's return address, which ends a backtrace */
    *--top = (void *)entry;
    for (int i = 0; i < SAVED_REGISTERS; i++)
        *--top = NULL;
    created->resume = top;
}

void fg_fiber_destroy(fiber *finished)
{
    *link_of(finished->stack) = spare;
    spare = finished->stack;
}
