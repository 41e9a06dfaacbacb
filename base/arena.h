/* Memory that is released all at once, and the lists and strings that grow in it. */
#pragma once

#include "base/host.h"

/* Start one as `(fg_arena){.host = host}`. */
typedef struct fg_arena {
    const fg_host *host;
    struct fg_arena_block *block;
} fg_arena;

/* Zeroed and 16-byte aligned; NULL when memory ran out. */
void *fg_arena_allocate(fg_arena *arena, size_t count, size_t size);
void *fg_arena_take(fg_arena *arena, size_t bytes); /* not zeroed */
void *fg_arena_copy(fg_arena *arena, const void *data, size_t bytes);
char *fg_arena_format(fg_arena *arena, const char *format, ...) FG_PRINTF(2);
void fg_arena_release(fg_arena *arena);

#define FG_NEW(arena, type, count) ((type *)fg_arena_allocate(arena, (size_t)(count), sizeof(type)))

/* Makes room for element `count` of an array that began as NULL and grew only through this call.
 * `array` is the pointer's address. The array may move. */
bool fg_arena_grow(fg_arena *arena, void *array, size_t count, size_t size);

/* Appends a zeroed element and gives its address, or NULL when memory ran out. */
#define FG_APPEND(arena, array, count) \
    (fg_arena_grow(arena, &(array), (size_t)(count), sizeof *(array)) ? &(array)[(count)++] : NULL)

/* A growing string. Failure is sticky, so check `failed` once at the end. Start one as
 * `(fg_text){.arena = arena}`; `data` is NULL until something is added. */
typedef struct fg_text {
    fg_arena *arena;
    char *data;
    size_t length, room;
    bool failed;
} fg_text;

void fg_text_add(fg_text *text, const char *format, ...) FG_PRINTF(2);
void fg_text_add_bytes(fg_text *text, const void *bytes, size_t count);
