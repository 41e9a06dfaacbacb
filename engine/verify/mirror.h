/* The host's copies of a testbed's block. They are large, so all threads work on them, and one
 * step's memory serves the next. */
#pragma once

#include "base/host.h"

typedef struct fg_mirror {
    char *memory;
    size_t capacity;
} fg_mirror;

/* What the device is given or should hold, and what it held after a run. Start them as zeros. */
typedef struct fg_mirrors {
    fg_mirror given, seen;
} fg_mirrors;

/* Its contents are lost. Gives NULL when memory ran out. */
char *fg_mirror_reserve(const fg_host *host, fg_mirror *mirror, size_t bytes);
void fg_mirrors_release(const fg_host *host, fg_mirrors *mirrors);

void fg_mirror_fill(const fg_host *host, char *memory, int byte, size_t bytes);
bool fg_mirrors_agree(const fg_host *host, const char *a, const char *b, size_t bytes);
/* Copies a strided tensor's elements, and nothing between them, to the same places from `to`. */
void fg_mirror_copy_tensor(const fg_host *host, const fg_tensor *from, char *to);
