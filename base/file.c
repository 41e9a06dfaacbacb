#include "base/file.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static fg_status failure(const char *verb, const char *path)
{
    return fg_fail(FG_ERROR_IO, "%s: cannot %s: %s", path, verb, strerror(errno));
}

static fg_status read_open_file(const fg_host *host, FILE *file, const char *path, size_t limit,
                                void **data, size_t *bytes)
{
    struct stat about;
    if (fstat(fileno(file), &about))
        return failure("read", path);
    if (!S_ISREG(about.st_mode))
        return fg_fail(FG_ERROR_IO, "%s: cannot read: not a regular file", path);
    size_t size = (size_t)about.st_size;
    if (size > limit)
        return fg_fail(FG_ERROR_DATA, "%s: has %zu bytes; the limit is %zu", path, size, limit);
    void *memory = fg_allocate(host, size);
    if (!memory)
        return fg_out_of_memory();
    *bytes = fread(memory, 1, size, file);
    if (ferror(file)) {
        fg_status status = failure("read", path);
        fg_release(host, memory);
        return status;
    }
    *data = memory;
    return FG_OK;
}

fg_status fg_file_read(const fg_host *host, const char *path, size_t limit, void **data,
                       size_t *bytes)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return failure("open", path);
    fg_status status = read_open_file(host, file, path, limit, data, bytes);
    fclose(file);
    return status;
}

static bool write_and_close(FILE *file, const fg_piece *pieces, size_t count)
{
    bool written = true;
    for (size_t i = 0; written && i < count; i++)
        written = !pieces[i].bytes || fwrite(pieces[i].data, pieces[i].bytes, 1, file) == 1;
    return !fclose(file) && written;
}

fg_status fg_file_write(const char *path, const fg_piece *pieces, size_t count)
{
    /* A pipe or a device, such as /dev/null, is written to and never replaced. */
    struct stat about;
    if (!stat(path, &about) && !S_ISREG(about.st_mode)) {
        FILE *file = fopen(path, "wbe");
        return file && write_and_close(file, pieces, count) ? FG_OK : failure("write", path);
    }
    static atomic_uint serial;
    char temporary[PATH_MAX + 32];
    snprintf(temporary, sizeof temporary, "%s.%d-%u.part", path, (int)getpid(), serial++);
    FILE *file = fopen(temporary, "wbxe");
    if (!file)
        return failure("write", path);
    if (write_and_close(file, pieces, count) && !rename(temporary, path))
        return FG_OK;
    fg_status status = failure("write", path);
    unlink(temporary);
    return status;
}
