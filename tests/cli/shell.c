#include "tests/cli/shell.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

const char *printed, *complained;
static json_t *parsed;

void shell(int status, const char *format, ...)
{
    char line[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    json_decref(parsed);
    parsed = NULL;
    int result = system(fg_arena_format(&scratch_arena, "PATH='%s':$PATH; { %s\n} >stdout 2>stderr",
                                        BUILD_ROOT, line));
    printed = read_whole("stdout", NULL);
    complained = read_whole("stderr", NULL);
    /* A sanitizer's report also exits with 1. */
    if (!WIFEXITED(result) || WEXITSTATUS(result) != status || strstr(complained, "Sanitizer"))
        fail_msg("%s\ngave status %d, not %d:\n%s", line, WEXITSTATUS(result), status, complained);
}

json_t *printed_json(void)
{
    if (!parsed)
        parsed = json_loads(printed, JSON_REJECT_DUPLICATES, NULL);
    if (!json_is_object(parsed))
        fail_msg("not one JSON object:\n%s", printed);
    return parsed;
}

json_t *member(json_t *value, const char *path)
{
    char *rest = fg_arena_format(&scratch_arena, "%s", path);
    for (const char *key; (key = strsep(&rest, "/"));)
        value = json_is_array(value) ? json_array_get(value, strtoul(key, NULL, 10))
                                     : json_object_get(value, key);
    if (!value)
        fail_msg("no %s in:\n%s", path, printed);
    return value;
}
