/* 128-bit keys and checksums, and a table indexed by them. */
#pragma once

#include "base/arena.h"

typedef struct fg_hash {
    uint64_t low, high;
} fg_hash;

/* Extends `hash`, which starts as (fg_hash){0}, by one field. */
fg_hash fg_hash_bytes(fg_hash hash, const void *data, size_t bytes);
fg_hash fg_hash_text(fg_hash hash, const char *text);
fg_hash fg_hash_integer(fg_hash hash, int64_t value);
fg_hash fg_hash_join(fg_hash hash, fg_hash other);

static inline bool fg_hash_equal(fg_hash a, fg_hash b)
{
    return a.low == b.low && a.high == b.high;
}

/* Maps keys to indices. Start one as `(fg_table){0}`. */
typedef struct fg_table {
    struct fg_table_slot *slots;
    size_t count, room;
} fg_table;

int fg_table_find(const fg_table *table, fg_hash key); /* -1 if absent */
/* Makes sure that the next `extra` insertions cannot fail. */
bool fg_table_reserve(fg_table *table, fg_arena *arena, size_t extra);
bool fg_table_set(fg_table *table, fg_arena *arena, fg_hash key, int index);
