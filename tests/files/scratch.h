/* For tests that work with files: a context, and an empty working folder that is removed at the
 * end. In it `source` is a link to the source tree, and `data` to the stored fixtures. */
#pragma once

#include <string.h>

#include "base/arena.h"
#include "tests/support/fixture.h"

extern fg_context *scratch_context;
extern fg_arena scratch_arena; /* released by the teardown */

/* A cmocka group's setup and teardown. */
int scratch_enter(void **state);
int scratch_leave(void **state);

void write_bytes(const char *path, const void *data, size_t bytes);
void write_text(const char *path, const char *format, ...) FG_PRINTF(2);
/* The contents and a zero byte, which last until the teardown. `bytes` may be NULL. */
char *read_whole(const char *path, size_t *bytes);
/* `text` with every `from` made `to`, lasting until the teardown. There must be one. */
char *replaced(const char *text, const char *from, const char *to);
