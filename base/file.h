/* Whole files in, whole files out. */
#pragma once

#include "base/host.h"

/* Reads a file of at most `limit` bytes. The caller gives *data to fg_release. */
fg_status fg_file_read(const fg_host *host, const char *path, size_t limit, void **data,
                       size_t *bytes);

typedef struct fg_piece {
    const void *data;
    size_t bytes;
} fg_piece;

/* Writes the pieces, in order, beside `path` and renames the result into place. */
fg_status fg_file_write(const char *path, const fg_piece *pieces, size_t count);
