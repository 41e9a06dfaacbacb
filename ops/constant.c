#include "ops/constant.h"

#include <string.h>

#include "base/integer.h"
#include "base/pages.h"

fg_status fg_block_adopt(const fg_host *host, void *memory, fg_block **block)
{
    *block = memory ? fg_allocate(host, sizeof **block) : NULL;
    if (!*block) {
        fg_release(host, memory);
        return fg_out_of_memory();
    }
    **block = (fg_block){.host = host, .references = 1, .memory = memory};
    return FG_OK;
}

void fg_block_drop(fg_block *block)
{
    if (!block || atomic_fetch_sub(&block->references, 1) > 1)
        return;
    fg_release(block->host, block->memory);
    fg_release(block->host, block);
}

/* A large constant is hashed as so many equal pieces, whatever the number of threads. */
enum { PIECES = 16, LEAST_BYTES_IN_PIECES = 1 << 20 };

typedef struct hashing {
    const char *data;
    size_t bytes;
    fg_hash *hashes;
} hashing;

static void hash_piece(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    const hashing *self = argument;
    size_t share = self->bytes / PIECES, start = item * share;
    self->hashes[item] = fg_hash_bytes((fg_hash){0}, self->data + start,
                                       item == PIECES - 1 ? self->bytes - start : share);
}

fg_hash fg_constant_hash(const fg_host *host, const void *data, size_t bytes)
{
    fg_hash hashes[PIECES], length = fg_hash_integer((fg_hash){0}, (int64_t)bytes);
    if (bytes < LEAST_BYTES_IN_PIECES)
        return fg_hash_bytes(length, data, bytes);
    hashing work = {data, bytes, hashes};
    if (host)
        fg_parallel(host, PIECES, hash_piece, &work);
    for (size_t piece = 0; !host && piece < PIECES; piece++)
        hash_piece(&work, piece, 0);
    return fg_hash_bytes(length, hashes, sizeof hashes);
}

static fg_constant *find(fg_host *host, fg_hash hash)
{
    return (fg_constant *)fg_shared_find(&host->constants, hash.low, hash.high);
}

static void destroy(fg_constant *constant)
{
    fg_host *host = constant->host;
    if (constant->backup)
        constant->backup->drop(constant->backup);
    /* Other constants may keep the block for long. */
    if (constant->block && constant->block->references > 1)
        fg_pages_discard((void *)constant->data, constant->bytes);
    fg_block_drop(constant->block);
    fg_release(host, constant);
    fg_host_drop(host);
}

static fg_status create(fg_host *host, fg_block *block, const void *data, size_t bytes,
                        fg_hash hash, fg_constant **constant)
{
    fg_constant *made = *constant = fg_allocate(host, sizeof *made);
    if (!made)
        return fg_out_of_memory();
    *made = (fg_constant){.shared = {.key = {hash.low, hash.high}, .references = 1},
                          .data = data,
                          .bytes = bytes,
                          .hash = hash,
                          .host = fg_host_retain(host),
                          .block = block};
    if (!block)
        return FG_OK;
    atomic_fetch_add(&block->references, 1);
    *constant = (fg_constant *)fg_shared_add(&host->constants, &made->shared);
    if (*constant != made)
        destroy(made);
    return FG_OK;
}

static fg_status create_alone(fg_host *host, void *memory, size_t bytes, fg_hash hash,
                              fg_constant **constant)
{
    fg_block *block;
    FG_TRY(fg_block_adopt(host, memory, &block));
    fg_status status = create(host, block, memory, bytes, hash, constant);
    fg_block_drop(block);
    return status;
}

fg_status fg_constant_copy(fg_host *host, const void *data, size_t bytes, fg_constant **constant)
{
    fg_hash hash = fg_constant_hash(host, data, bytes);
    if ((*constant = find(host, hash)))
        return FG_OK;
    void *memory = fg_allocate(host, bytes);
    if (memory && bytes)
        memcpy(memory, data, bytes);
    return create_alone(host, memory, bytes, hash, constant);
}

fg_status fg_constant_adopt(fg_host *host, void *memory, size_t bytes, fg_constant **constant)
{
    fg_hash hash = fg_constant_hash(host, memory, bytes);
    if (!(*constant = find(host, hash)))
        return create_alone(host, memory, bytes, hash, constant);
    fg_release(host, memory);
    return FG_OK;
}

fg_status fg_constant_within(fg_host *host, fg_block *block, void *data, size_t bytes,
                             size_t alignment, fg_constant **constant)
{
    /* Small constants are often equal in unrelated models, and would keep each other's blocks. */
    if (bytes >= FG_LARGE_CONSTANT_BYTES && (uintptr_t)data % alignment == 0)
        return create(host, block, data, bytes, fg_constant_hash(host, data, bytes), constant);
    FG_TRY(fg_constant_copy(host, data, bytes, constant));
    if (bytes >= FG_LARGE_CONSTANT_BYTES)
        fg_pages_discard(data, bytes);
    return FG_OK;
}

fg_status fg_constant_borrow(fg_host *host, const void *data, size_t bytes, fg_constant **constant)
{
    return create(host, NULL, data, bytes, fg_constant_hash(host, data, bytes), constant);
}

fg_constant *fg_constant_retain(fg_constant *constant)
{
    if (constant)
        fg_shared_retain(&constant->host->constants, &constant->shared);
    return constant;
}

void fg_constant_drop(fg_constant *constant)
{
    if (constant && !fg_shared_drop(&constant->host->constants, &constant->shared))
        destroy(constant);
}

void fg_constant_pin(fg_constant *constant)
{
    if (!constant)
        return;
    fg_lock_take(&constant->lock);
    if (!constant->pins++ && constant->backup) {
        constant->backup->restore(constant->backup);
        assert(
            fg_hash_equal(fg_constant_hash(NULL, constant->data, constant->bytes), constant->hash));
    }
    fg_lock_give(&constant->lock);
}

static void discard_if_unused(fg_constant *constant)
{
    if (!constant->pins && constant->backup)
        fg_pages_discard((void *)constant->data, constant->bytes);
}

void fg_constant_unpin(fg_constant *constant)
{
    if (!constant)
        return;
    fg_lock_take(&constant->lock);
    assert(constant->pins > 0);
    constant->pins--;
    discard_if_unused(constant);
    fg_lock_give(&constant->lock);
}

static fg_float_range find_range(const char *data, size_t bytes)
{
    typedef int32_t words __attribute__((vector_size(16)));
    enum { LEAST_NORMAL = 1 << 23 };
    words largest = {0}, subnormal = {0};
    for (size_t done = 0; done < bytes; done += sizeof(words)) {
        words sizes = {0};
        if (bytes - done >= sizeof sizes)
            memcpy(&sizes, data + done, sizeof sizes);
        else
            memcpy(&sizes, data + done, bytes - done);
        sizes &= INT32_MAX;
        largest ^= (largest ^ sizes) & (sizes > largest);
        subnormal |= sizes & (sizes < LEAST_NORMAL);
    }
    int32_t most = (int32_t)fg_max(fg_max(largest[0], largest[1]), fg_max(largest[2], largest[3]));
    fg_float_range range = {.has_subnormals =
                                subnormal[0] | subnormal[1] | subnormal[2] | subnormal[3]};
    memcpy(&range.largest, &most, sizeof most);
    return range;
}

fg_float_range fg_constant_range(fg_constant *constant)
{
    fg_lock_take(&constant->lock);
    bool known = constant->knows_range;
    fg_float_range range = constant->range;
    fg_lock_give(&constant->lock);
    if (known)
        return range;
    fg_constant_pin(constant);
    range = find_range(constant->data, constant->bytes);
    fg_constant_unpin(constant);
    fg_lock_take(&constant->lock);
    constant->range = range;
    constant->knows_range = true;
    fg_lock_give(&constant->lock);
    return range;
}

bool fg_constant_wants_backup(fg_constant *constant)
{
    fg_lock_take(&constant->lock);
    bool wants = constant->block && constant->bytes >= FG_LARGE_CONSTANT_BYTES && !constant->backup;
    fg_lock_give(&constant->lock);
    return wants;
}

void fg_constant_back_up(fg_constant *constant, fg_backup *backup)
{
    assert(constant->block && constant->bytes >= FG_LARGE_CONSTANT_BYTES);
    fg_lock_take(&constant->lock);
    bool first = !constant->backup;
    if (first) {
        constant->backup = backup;
        discard_if_unused(constant);
    }
    fg_lock_give(&constant->lock);
    if (!first)
        backup->drop(backup);
}
