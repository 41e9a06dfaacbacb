#include "base/hash.h"

#include <string.h>
#include <xxhash.h>

typedef struct fg_table_slot {
    fg_hash key;
    int entry; /* the index plus one; 0 when free */
} slot;

fg_hash fg_hash_bytes(fg_hash hash, const void *data, size_t bytes)
{
    XXH128_hash_t field = XXH3_128bits(data, bytes);
    const uint64_t both[] = {hash.low, hash.high, field.low64, field.high64};
    XXH128_hash_t joined = XXH3_128bits(both, sizeof both);
    return (fg_hash){joined.low64, joined.high64};
}

fg_hash fg_hash_text(fg_hash hash, const char *text)
{
    return fg_hash_bytes(hash, text, strlen(text));
}

fg_hash fg_hash_integer(fg_hash hash, int64_t value)
{
    return fg_hash_bytes(hash, &value, sizeof value);
}

fg_hash fg_hash_join(fg_hash hash, fg_hash other)
{
    return fg_hash_bytes(hash, &other, sizeof other);
}

static slot *probe(const fg_table *table, fg_hash key)
{
    size_t at = key.low & (table->room - 1);
    while (table->slots[at].entry && !fg_hash_equal(table->slots[at].key, key))
        at = (at + 1) & (table->room - 1);
    return &table->slots[at];
}

int fg_table_find(const fg_table *table, fg_hash key)
{
    return table->room ? probe(table, key)->entry - 1 : -1;
}

bool fg_table_reserve(fg_table *table, fg_arena *arena, size_t extra)
{
    fg_table grown = {.count = table->count, .room = table->room ? table->room : 16};
    while (grown.room < 2 * (table->count + extra))
        grown.room *= 2;
    if (grown.room == table->room)
        return true;
    grown.slots = FG_NEW(arena, slot, grown.room);
    if (!grown.slots)
        return false;
    for (size_t i = 0; i < table->room; i++)
        if (table->slots[i].entry)
            *probe(&grown, table->slots[i].key) = table->slots[i];
    *table = grown;
    return true;
}

bool fg_table_set(fg_table *table, fg_arena *arena, fg_hash key, int index)
{
    if (!fg_table_reserve(table, arena, 1))
        return false;
    slot *place = probe(table, key);
    table->count += !place->entry;
    *place = (slot){key, index + 1};
    return true;
}
