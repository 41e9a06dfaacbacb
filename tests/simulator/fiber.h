/* Stacks, and a switch between them that makes no system call. For one thread at a time. */
#pragma once

typedef struct fiber {
    void *resume; /* its stack pointer while it is not running */
    char *stack;
} fiber;

/* `entry` starts at the first switch to the fiber, and must not return. */
void fg_fiber_create(fiber *created, void (*entry)(void));
void fg_fiber_destroy(fiber *finished);
void fg_fiber_switch(fiber *from, const fiber *to);
