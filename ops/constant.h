/* The values of a constant: counted bytes that never change. A context has one of each content,
 * however many graphs have it and however they were loaded. Any thread may call these. */
#pragma once

#include "base/hash.h"

/* Counted host memory in which constants lie, such as a file that was read whole. */
typedef struct fg_block {
    const fg_host *host;
    atomic_int references;
    void *memory;
} fg_block;

/* Takes over memory from fg_allocate, and releases it if this fails. NULL memory fails. */
fg_status fg_block_adopt(const fg_host *host, void *memory, fg_block **block);
void fg_block_drop(fg_block *block); /* accepts NULL */

/* Another form of a constant's values, such as packed weights, from which they can be restored. */
typedef struct fg_backup {
    void (*restore)(struct fg_backup *backup); /* writes the constant's `data` */
    void (*drop)(struct fg_backup *backup);
} fg_backup;

/* Smaller constants can be read at any time. One of this size or more may have given up its pages
 * to a backup, so it must be pinned while it is read. */
enum { FG_LARGE_CONSTANT_BYTES = 64 << 10 };

/* Of bytes that are read as f32. */
typedef struct fg_float_range {
    float largest; /* magnitude; NaN if there is one */
    bool has_subnormals;
} fg_float_range;

typedef struct fg_constant {
    fg_shared shared;
    const void *data; /* never moves */
    size_t bytes;
    fg_hash hash; /* of the bytes */

    fg_host *host;
    fg_block *block; /* NULL if the memory is the caller's */
    fg_lock lock;
    fg_backup *backup;
    uint64_t pins;
    bool knows_range;
    fg_float_range range;
} fg_constant;

/* Each gives a reference to the constant that has these bytes. */

/* Copies them, unless the context has them already. */
fg_status fg_constant_copy(fg_host *host, const void *data, size_t bytes, fg_constant **constant);
/* Takes over memory from fg_allocate, even if this fails. */
fg_status fg_constant_adopt(fg_host *host, void *memory, size_t bytes, fg_constant **constant);
/* Takes over a range of a block, which the caller must not read or give away again. It is copied
 * only if it is small, or not a multiple of `alignment` from address zero. */
fg_status fg_constant_within(fg_host *host, fg_block *block, void *data, size_t bytes,
                             size_t alignment, fg_constant **constant);
/* Leaves them in the caller's memory. No other graph is given this constant, as the caller has
 * promised nothing to those; what is packed from it is shared all the same. */
fg_status fg_constant_borrow(fg_host *host, const void *data, size_t bytes, fg_constant **constant);

/* These accept NULL, and cannot fail. Pins nest. */
fg_constant *fg_constant_retain(fg_constant *constant);
void fg_constant_drop(fg_constant *constant);
void fg_constant_pin(fg_constant *constant);
void fg_constant_unpin(fg_constant *constant);

/* The first call reads the whole constant. */
fg_float_range fg_constant_range(fg_constant *constant);

/* Whether it is large, the library's own, and without a backup. */
bool fg_constant_wants_backup(fg_constant *constant);
/* Takes over the backup. From now on the constant takes no memory while it is not pinned. */
void fg_constant_back_up(fg_constant *constant, fg_backup *backup);

/* On the host's threads, or with `host` NULL on this one. */
fg_hash fg_constant_hash(const fg_host *host, const void *data, size_t bytes);
