/* Runs the built command as a user would: through a shell, in the scratch folder. */
#pragma once

#include <jansson.h>

#include "tests/files/scratch.h"

/* What the latest line wrote. */
extern const char *printed, *complained;

/* Runs a line, with the build folder first in PATH, and asserts its exit status. */
void shell(int status, const char *format, ...) FG_PRINTF(2);
/* Parses `printed`. The value lasts until the next line is run. */
json_t *printed_json(void);
/* Follows keys and indices separated by '/', such as "steps/0/solver", and asserts that they exist.
 */
json_t *member(json_t *value, const char *path);

static inline const char *text_at(json_t *value, const char *path)
{
    assert_true(json_is_string(member(value, path)));
    return json_string_value(member(value, path));
}

static inline double number_at(json_t *value, const char *path)
{
    assert_true(json_is_number(member(value, path)));
    return json_number_value(member(value, path));
}
