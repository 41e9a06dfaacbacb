/* Builds kernel source for the host. It is preprocessed first: that text is the cache's key, so a
 * kernel is built again only when something that it really includes has changed. */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

#include "tests/simulator/runtime.h"

enum { MOST_ARGUMENTS = 64 };

typedef struct program {
    char folder[PATH_MAX / 2]; /* holds its files */
    char *log;
    code_object code;
} program;

static const char *cache_folder(void)
{
    const char *chosen = getenv("FUSEGRAPH_SIMULATOR_CACHE");
    return chosen ? chosen : CACHE_FOLDER;
}

static FILE *open_in(const program *self, const char *name, const char *mode)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", self->folder, name);
    for (char *slash = path + strlen(self->folder); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
    FILE *file = fopen(path, mode);
    if (!file) {
        perror(path);
        abort();
    }
    return file;
}

static char *read_text(const program *self, const char *name)
{
    FILE *file = open_in(self, name, "re");
    char *text = NULL;
    size_t room = 0;
    if (getdelim(&text, &room, '\0', file) < 0) {
        free(text);
        text = strdup("");
    }
    fclose(file);
    return text;
}

static void write_text(const program *self, const char *name, const char *text)
{
    FILE *file = open_in(self, name, "we");
    fputs(text, file);
    fclose(file);
}

/* A header that has a model, because it holds inline assembly, gives way to it. */
static void write_header(const program *self, const char *path, const char *text)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    char model[PATH_MAX], redirection[PATH_MAX];
    snprintf(model, sizeof model, SOURCE_ROOT "/tests/simulator/models/%s", name);
    snprintf(redirection, sizeof redirection, "#include \"tests/simulator/models/%s\"\n", name);
    write_text(self, path, access(model, R_OK) ? text : redirection);
}

unsigned fg_simulator_program_create(void *program_out, const char *source, int header_count,
                                     const char *const *headers, const char *const *paths)
{
    program *self = fg_simulator_call() ? NULL : calloc(1, sizeof *self);
    if (!self)
        return COMPILER_OUT_OF_MEMORY;
    mkdir(cache_folder(), 0777);
    snprintf(self->folder, sizeof self->folder, "%s/building-XXXXXX", cache_folder());
    if (!mkdtemp(self->folder)) {
        perror(self->folder);
        abort();
    }
    write_text(self, "source.cpp", source);
    for (int i = 0; i < header_count; i++)
        write_header(self, paths[i], headers[i]);
    *(void **)program_out = self;
    fg_simulator_add_programs(1);
    return SUCCESS;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

unsigned fg_simulator_program_destroy(void *program_in_out)
{
    program *self = *(void **)program_in_out;
    nftw(self->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(self->log);
    free(self);
    *(void **)program_in_out = NULL;
    fg_simulator_add_programs(-1);
    return SUCCESS;
}

/* Runs g++ in the program's folder with the words of `flags`, and then `extra` if not NULL. */
static bool run_compiler(program *self, const char *flags, const char *extra)
{
    char *words = strdup(flags), *arguments[MOST_ARGUMENTS] = {COMPILER}, *rest;
    int count = 1;
    for (char *word = strtok_r(words, " ", &rest); word && count < MOST_ARGUMENTS - 2;
         word = strtok_r(NULL, " ", &rest))
        arguments[count++] = word;
    arguments[count] = (char *)extra;

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addchdir_np(&actions, self->folder);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "log", O_WRONLY | O_CREAT | O_TRUNC,
                                     0666);
    pid_t child;
    int status = -1;
    if (!posix_spawn(&child, COMPILER, &actions, NULL, arguments, environ))
        while (waitpid(child, &status, 0) < 0 && errno == EINTR)
            continue;
    posix_spawn_file_actions_destroy(&actions);
    free(words);
    if (status)
        self->log = read_text(self, "log");
    return !status;
}

static void blank(char *text, size_t length) { memset(text, ' ', length); }

/* Takes one kernel's qualifiers out of the text, and writes the entry that describes it. */
static void export_kernel(char *qualifiers, FILE *entries)
{
    char *bounds = strchr(qualifiers, '('), *end = bounds;
    for (int depth = 0; end && *end && (depth += (*end == '(') - (*end == ')')) > 0;)
        end++;
    char *name = end ? strstr(end, "void") : NULL;
    if (!name)
        return;
    name += strlen("void");
    name += strspn(name, " \n");
    while (*name == '#') /* a line marker */
        name += strcspn(name, "\n") + strspn(name + strcspn(name, "\n"), " \n");
    int length = (int)strcspn(name, " \n(");
    fprintf(
        entries,
        "extern \"C\" const fg_simulator_kernel fg_kernel_%.*s = simulator::describe<%.*s>%.*s;\n",
        length, name, length, name, (int)(end + 1 - bounds), bounds);
    for (char *at = qualifiers; at <= end; at++)
        if (*at != '\n')
            *at = ' ';
}

/* Local memory becomes static, but for the dynamic kind, which the simulator defines. */
static void translate_local_memory(char *text)
{
    static const char qualifier[] = "__shared__", dynamic[] = "extern __shared__";
    for (char *at = text; (at = strstr(at, dynamic));)
        blank(at + strlen("extern"), strlen(dynamic) - strlen("extern"));
    for (char *at = text; (at = strstr(at, qualifier));)
        memcpy(at, "static    ", sizeof qualifier - 1);
}

static void translate(const program *self, char *text)
{
    char *entries;
    size_t bytes;
    FILE *list = open_memstream(&entries, &bytes);
    for (char *at = text; (at = strstr(at, "__global__")); at++)
        export_kernel(at, list);
    fclose(list);
    translate_local_memory(text);
    FILE *file = open_in(self, "host.ii", "we");
    fprintf(file, "%s%s", text, entries);
    fclose(file);
    free(entries);
}

static bool build(program *self, const fg_target *target)
{
    const char *more = getenv("FUSEGRAPH_SIMULATOR_FLAGS");
    char flags[2048];
    snprintf(flags, sizeof flags,
             "-E -std=c++17 -nostdinc -I. -include tests/simulator/language/common.h source.cpp -o "
             "source.ii -DFG_SIMULATED_AMD=%d -DFG_SIMULATED_GENERATION=%d -DFG_SIMULATED_WAVE=%d",
             target->vendor == FG_VENDOR_AMD, target->generation, target->wave);
    if (!run_compiler(self, flags, "-I" SOURCE_ROOT))
        return false;

    bool fma = __builtin_cpu_supports("fma");
    snprintf(flags, sizeof flags,
             "-std=c++17 -Werror=narrowing -fmax-errors=3 -fno-diagnostics-show-caret -fPIC "
             "-fno-exceptions "
             "-fno-rtti -fno-threadsafe-statics -fno-gnu-unique -fno-strict-aliasing "
             "-fno-math-errno -fno-semantic-interposition -fvisibility-inlines-hidden -Wno-psabi "
             "-pipe -shared -nostdlib host.ii -o host.so %s " KERNEL_FLAGS " %s -lgcc",
             fma ? "-mfma -mf16c" : "", more ? more : "");
    char *text = read_text(self, "source.ii");
    XXH128_hash_t key =
        XXH3_128bits_withSeed(text, strlen(text), XXH3_64bits(flags, strlen(flags)));
    snprintf(self->code.path, sizeof self->code.path, "%s/%016llx%016llx.so", cache_folder(),
             (unsigned long long)key.high64, (unsigned long long)key.low64);
    bool built = !access(self->code.path, R_OK);
    if (!built) {
        char result[PATH_MAX];
        snprintf(result, sizeof result, "%s/host.so", self->folder);
        translate(self, text);
        built = run_compiler(self, flags, NULL) && !rename(result, self->code.path);
    }
    free(text);
    return built;
}

unsigned fg_simulator_program_compile(void *handle, int option_count, const char *const *options)
{
    if (fg_simulator_call())
        return COMPILATION_FAILED;
    program *self = handle;
    fg_target target = {0};
    for (int i = 0; i < option_count; i++)
        if (strstr(options[i], "-arch") && fg_target_parse(strchr(options[i], '=') + 1, &target))
            return INVALID_OPTION;
    if (target.vendor == FG_VENDOR_CPU)
        return INVALID_OPTION;
    fg_simulator_add_compilation();
    strcpy(self->code.magic, CODE_MAGIC);
    memcpy(self->code.target, target.name, sizeof self->code.target);
    return build(self, &target) ? SUCCESS : COMPILATION_FAILED;
}

static unsigned give(const void *data, size_t size, size_t *bytes, char *copy)
{
    if (fg_simulator_call())
        return COMPILER_OUT_OF_MEMORY;
    if (bytes)
        *bytes = size;
    if (copy)
        memcpy(copy, data, size);
    return SUCCESS;
}

unsigned fg_simulator_program_log(void *handle, size_t *bytes, char *log)
{
    const char *text = ((program *)handle)->log ? ((program *)handle)->log : "";
    return give(text, strlen(text) + 1, bytes, log);
}

unsigned fg_simulator_program_code(void *handle, size_t *bytes, char *code)
{
    return give(&((program *)handle)->code, sizeof(code_object), bytes, code);
}
