#include "base/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { FIRST_BLOCK = 4096, LARGEST_BLOCK = 1 << 20, ALIGNMENT = 16 };

typedef struct fg_arena_block {
    struct fg_arena_block *previous;
    size_t used, room;
    alignas(ALIGNMENT) unsigned char data[];
} block;

static block *add_block(fg_arena *arena, size_t bytes)
{
    block *current = arena->block;
    size_t usual = current ? 2 * current->room : FIRST_BLOCK;
    if (usual > LARGEST_BLOCK)
        usual = LARGEST_BLOCK;
    size_t room = bytes > usual ? bytes : usual;
    block *added = fg_allocate(arena->host, sizeof *added + room);
    if (!added)
        return NULL;
    *added = (block){.room = room};
    /* An oversized block is full at once, so the current one stays in front. */
    block **link = current && bytes > usual ? &current->previous : &arena->block;
    added->previous = *link;
    *link = added;
    return added;
}

void *fg_arena_take(fg_arena *arena, size_t bytes)
{
    if (bytes > PTRDIFF_MAX)
        return NULL;
    bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    block *from = arena->block;
    if (!from || from->room - from->used < bytes)
        from = add_block(arena, bytes);
    if (!from)
        return NULL;
    from->used += bytes;
    return from->data + from->used - bytes;
}

void *fg_arena_allocate(fg_arena *arena, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes))
        return NULL;
    void *memory = fg_arena_take(arena, bytes);
    return memory ? memset(memory, 0, bytes) : NULL;
}

void *fg_arena_copy(fg_arena *arena, const void *data, size_t bytes)
{
    void *memory = fg_arena_take(arena, bytes);
    return memory && bytes ? memcpy(memory, data, bytes) : memory;
}

void fg_arena_release(fg_arena *arena)
{
    while (arena->block) {
        block *previous = arena->block->previous;
        fg_release(arena->host, arena->block);
        arena->block = previous;
    }
}

bool fg_arena_grow(fg_arena *arena, void *array, size_t count, size_t size)
{
    /* The room is implied: the least power of two that holds `count`. */
    if (count & (count - 1))
        return true;
    void *grown = fg_arena_allocate(arena, count ? 2 * count : 1, size);
    if (!grown)
        return false;
    if (count) {
        const void *old;
        memcpy(&old, array, sizeof old);
        memcpy(grown, old, count * size);
    }
    memcpy(array, &grown, sizeof grown);
    return true;
}

/* Gives the place for `count` more bytes and a terminator. */
static char *extend(fg_text *text, size_t count)
{
    if (text->failed)
        return NULL;
    size_t needed = text->length + count + 1;
    if (needed > text->room) {
        size_t room = needed + text->room;
        char *grown = fg_arena_take(text->arena, room);
        text->failed = !grown;
        if (!grown)
            return NULL;
        if (text->length)
            memcpy(grown, text->data, text->length);
        text->data = grown;
        text->room = room;
    }
    text->length += count;
    text->data[text->length] = '\0';
    return text->data + text->length - count;
}

static void add_formatted(fg_text *text, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    text->failed |= length < 0;
    char *place = extend(text, (size_t)length);
    if (place)
        vsnprintf(place, (size_t)length + 1, format, arguments);
}

void fg_text_add(fg_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_formatted(text, format, arguments);
    va_end(arguments);
}

void fg_text_add_bytes(fg_text *text, const void *bytes, size_t count)
{
    char *place = extend(text, count);
    if (place && count)
        memcpy(place, bytes, count);
}

char *fg_arena_format(fg_arena *arena, const char *format, ...)
{
    fg_text text = {.arena = arena};
    va_list arguments;
    va_start(arguments, format);
    add_formatted(&text, format, arguments);
    va_end(arguments);
    return text.data;
}
