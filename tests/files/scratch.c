#include "tests/files/scratch.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"

fg_context *scratch_context;
fg_arena scratch_arena;
static char folder[256];

int scratch_enter(void **state)
{
    (void)state;
    if (fg_context_create(FG_CONTEXT_OPTIONS(.threads = 1), &scratch_context) != FG_OK)
        return -1;
    scratch_arena.host = fg_context_host(scratch_context);
    folder_make(folder);
    return chdir(folder) || symlink(SOURCE_ROOT, "source") ||
           symlink("source/tests/files/data", "data") || setenv("XDG_CACHE_HOME", folder, 1);
}

int scratch_leave(void **state)
{
    (void)state;
    folder_remove(folder);
    fg_arena_release(&scratch_arena);
    fg_context_destroy(&scratch_context);
    return 0;
}

void write_bytes(const char *path, const void *data, size_t bytes)
{
    assert_ok(fg_file_write(path, &(fg_piece){data, bytes}, 1));
}

void write_text(const char *path, const char *format, ...)
{
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(file, format, arguments);
    va_end(arguments);
    assert_int_equal(fclose(file), 0);
}

char *read_whole(const char *path, size_t *bytes)
{
    void *data;
    size_t length;
    assert_ok(fg_file_read(scratch_arena.host, path, SIZE_MAX, &data, &length));
    fg_text text = {.arena = &scratch_arena};
    fg_text_add_bytes(&text, data, length);
    fg_release(scratch_arena.host, data);
    if (bytes)
        *bytes = length;
    return text.data;
}

char *replaced(const char *text, const char *from, const char *to)
{
    assert_contains(text, from);
    fg_text result = {.arena = &scratch_arena};
    for (const char *found; (found = strstr(text, from)); text = found + strlen(from))
        fg_text_add(&result, "%.*s%s", (int)(found - text), text, to);
    fg_text_add(&result, "%s", text);
    return result.data;
}
