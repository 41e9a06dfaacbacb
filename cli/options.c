/* Every option once: which commands take it, its help and its effect. */
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/cli.h"

enum {
    RUNNING = FG_CLI_RUN | FG_CLI_VERIFY | FG_CLI_BENCH,
    LOADING = RUNNING | FG_CLI_EXPLAIN | FG_CLI_TUNE | FG_CLI_COMPILE,
    PLANNING = LOADING | FG_CLI_MIOPEN,
    READING = LOADING | FG_CLI_CONVERT,
    CACHING = PLANNING | FG_CLI_CONVERT | FG_CLI_DEVICES | FG_CLI_CACHE,
    EVERY = CACHING | FG_CLI_SELFTEST
};

/* A saved plan has settled those from DTYPE to WIDE_OFFSETS. */
typedef enum option_id {
    INPUT,
    OUTPUT,
    PLAN_OUTPUT,
    GRAPH_OUTPUT,
    REPORT_OUTPUT,
    FORCE,
    EXTRA_OUTPUT,
    PREPARE,
    TOP,
    DUMP,
    STEP,
    DOT,
    SECONDS,
    TRACE,
    BUDGET,
    TEST_BUDGET,
    ONLY,
    KEEP,
    PRINT_GRAPH,
    RANDOM,
    DEVICE,
    TARGET,
    DIM,
    DTYPE,
    WEIGHTS,
    MATH,
    NO_FUSE,
    FUSED_ONLY,
    SOLVER,
    DISABLE,
    WORKSPACE_LIMIT,
    WIDE_OFFSETS,
    VERIFY,
    THREADS,
    CPU_MASK,
    CACHE,
    NO_CACHE,
    JSON,
    VERBOSE,
    HELP,
    OPTION_COUNT
} option_id;

static const struct {
    const char *name, *value;
    unsigned commands;
    const char *help;
    char letter;
} table[OPTION_COUNT] = {
    [INPUT] = {"input", "[NAME=]FILE", RUNNING,
               "read inputs from .safetensors or .npy; repeatable"},
    [OUTPUT] = {"output", "[NAME=]FILE", FG_CLI_RUN, "write outputs or an inner tensor; repeatable",
                'o'},
    [PLAN_OUTPUT] = {"output", "PLAN", FG_CLI_COMPILE, "save the plan to this file", 'o'},
    [GRAPH_OUTPUT] = {"output", "FILE", FG_CLI_CONVERT, "default: GRAPH's path with .yaml", 'o'},
    [REPORT_OUTPUT] = {"output", "FILE", FG_CLI_SELFTEST, "default: fusegraph-selftest.txt", 'o'},
    [FORCE] = {"force", NULL, FG_CLI_CONVERT, "also replace files that are edited, or not ours"},
    [EXTRA_OUTPUT] = {"extra-output", "NAME", LOADING,
                      "make an inner tensor an output too; repeatable"},
    [PREPARE] = {"prepare", "NAME=N,...", FG_CLI_COMPILE,
                 "also save the kernels for these sizes; repeatable"},
    [TOP] = {"top", "N", FG_CLI_RUN, "list the N largest values along each output's last axis"},
    [DUMP] = {"dump", "FOLDER", FG_CLI_COMPILE, "write each kernel's source and code object"},
    [STEP] = {"step", "N", FG_CLI_EXPLAIN, "give every reason for this step"},
    [DOT] = {"dot", NULL, FG_CLI_EXPLAIN, "draw the plan for Graphviz"},
    [SECONDS] = {"seconds", "S", FG_CLI_BENCH | FG_CLI_MIOPEN, "time for about this long (0.5)"},
    [TRACE] = {"trace", "FILE", FG_CLI_BENCH, "write the steps' times as a trace for Perfetto"},
    [BUDGET] = {"budget", "S", FG_CLI_TUNE | FG_CLI_MIOPEN,
                "seconds of tuning (60); 0 is no limit"},
    [TEST_BUDGET] = {"budget", "S", FG_CLI_SELFTEST, "seconds to aim for (120); 0 is no limit"},
    [ONLY] = {"only", "TEXT", FG_CLI_SELFTEST, "verify the solvers that have this in their names"},
    [KEEP] = {"keep", "BYTES", FG_CLI_CACHE, "what prune leaves, newest first (0)"},
    [PRINT_GRAPH] = {"print-graph", NULL, FG_CLI_MIOPEN, "print the problem as a graph file"},
    [RANDOM] = {"random", NULL, READING, "fill what has no data from a fixed seed"},
    [DEVICE] = {"device", "cpu|hip[:N]|cuda[:N]", PLANNING | FG_CLI_SELFTEST,
                "default: the first GPU, else the CPU"},
    [TARGET] = {"target", "NAME", FG_CLI_EXPLAIN | FG_CLI_COMPILE | FG_CLI_MIOPEN,
                "plan without a device, for gfx90a:xnack+, sm_90, ..."},
    [DIM] = {"dim", "NAME=N", READING, "set a named size; repeatable"},
    [DTYPE] = {"dtype", "f16|bf16", READING, "the type for f32 inputs and constants"},
    [WEIGHTS] = {"weights", "FILE", READING, "instead of the graph's own weights; repeatable"},
    [MATH] = {"math", "exact|default|fast", PLANNING, "which arithmetic is allowed"},
    [NO_FUSE] = {"no-fuse", NULL, PLANNING, "give each node a step of its own"},
    [FUSED_ONLY] = {"fused-only", NULL, PLANNING, "fail unless one step covers the graph"},
    [SOLVER] = {"solver", "NAME", PLANNING, "use this solver or algorithm wherever it fits"},
    [DISABLE] = {"disable", "NAME", PLANNING,
                 "a solver, algorithm, 'assembly' or 'hopper'; repeatable"},
    [WORKSPACE_LIMIT] = {"workspace-limit", "BYTES", PLANNING, "such as 0, 65536 or 512M"},
    [WIDE_OFFSETS] = {"wide-offsets", NULL, PLANNING, "use 64-bit offsets even on small tensors"},
    [VERIFY] = {"verify", "sampled|full|off", LOADING, "how steps are checked during planning"},
    [THREADS] = {"threads", "N", EVERY, "default: one for each processor"},
    [CPU_MASK] = {"cpu-mask", "LIST", EVERY, "features not to use, such as avx512,vnni,amx"},
    [CACHE] = {"cache", "FILE", CACHING, "default: $XDG_CACHE_HOME/fusegraph/cache.db"},
    [NO_CACHE] = {"no-cache", NULL, CACHING, "neither read nor write the cache"},
    [JSON] = {"json", NULL, EVERY, "print one JSON object"},
    [VERBOSE] = {"verbose", NULL, CACHING, "show the library's log, and every reason"},
    [HELP] = {"help", NULL, EVERY, "show this help", 'h'}};

int64_t fg_cli_integer(const char *what, const char *text, int64_t least, int64_t most)
{
    char *end;
    errno = 0;
    int64_t value = strtoll(text, &end, 10);
    if (end == text || *end)
        fg_cli_refuse("%s must be an integer, got '%s'", what, text);
    if (value < least)
        fg_cli_refuse("%s must be at least %" PRId64 ", got '%s'", what, least, text);
    if (errno || value > most)
        fg_cli_refuse("%s must be at most %" PRId64 ", got '%s'", what, most, text);
    return value;
}

double fg_cli_number(const char *what, const char *text, double least)
{
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end || !isfinite(value))
        fg_cli_refuse("%s must be a number, got '%s'", what, text);
    if (value < least)
        fg_cli_refuse("%s must be at least %g, got '%s'", what, least, text);
    return value;
}

size_t fg_cli_choice(const char *what, const char *text, const char *const *words)
{
    char list[256];
    int length = 0;
    for (size_t i = 0; words[i]; i++) {
        if (!strcasecmp(text, words[i]))
            return i;
        const char *separator = !i ? "" : words[i + 1] ? ", " : " or ";
        length +=
            snprintf(list + length, sizeof list - (size_t)length, "%s%s", separator, words[i]);
    }
    fg_cli_refuse("%s must be %.*s, got '%s'", what, length, list, text);
}

static uint64_t parse_bytes(const char *what, const char *text)
{
    static const char *const suffixes[] = {"", "K", "M", "G", "B", "KiB", "MiB", "GiB"};
    char *end;
    errno = 0;
    uint64_t count = strtoull(text, &end, 10);
    for (size_t i = 0; i < FG_CLI_COUNT(suffixes); i++) {
        size_t shift = i % 4 * 10;
        if (*text >= '0' && *text <= '9' && !errno && !strcasecmp(end, suffixes[i]) &&
            count <= UINT64_MAX >> shift)
            return count << shift;
    }
    fg_cli_refuse("%s must be a number of bytes, such as 65536 or 512M, got '%s'", what, text);
}

static unsigned parse_features(const char *what, char *list)
{
    unsigned features = 0;
    for (const char *word; (word = strsep(&list, ","));)
        features |= 1u << fg_cli_choice(what, word,
                                        FG_NAMES("avx2", "avx512", "vnni", "bf16", "amx", "neon",
                                                 "dotprod", "i8mm"));
    return features;
}

fg_dimension fg_cli_dimension(const char *what, char *text)
{
    char *equals = strrchr(text, '=');
    if (!equals)
        fg_cli_refuse("%s must be NAME=N, got '%s'", what, text);
    *equals = '\0';
    return (fg_dimension){text, fg_cli_integer(text, equals + 1, 0, INT64_MAX)};
}

static void add(fg_cli_list *list, const char *item) { list->items[list->count++] = item; }

static void set_fusion(fg_plan_options *plan, fg_fusion fusion)
{
    if (plan->fusion != FG_FUSION_AUTO && plan->fusion != fusion)
        fg_cli_refuse("--no-fuse and --fused-only exclude each other");
    plan->fusion = fusion;
}

// clang-format off
static void apply(fg_cli_options *options, option_id id, char *value)
{
    fg_plan_options *plan = &options->plan;
    char what[32];
    snprintf(what, sizeof what, "--%s", table[id].name);
    switch (id) {
    case INPUT:        add(&options->inputs, value); break;
    case OUTPUT:
    case GRAPH_OUTPUT:
    case REPORT_OUTPUT:
    case PLAN_OUTPUT:  add(&options->outputs, value); break;
    case FORCE:        options->force = true; break;
    case EXTRA_OUTPUT: add(&options->extra_outputs, value); break;
    case PREPARE:      add(&options->prepared, value); break;
    case TOP:          options->top = fg_cli_integer(what, value, 1, 1000); break;
    case DUMP:         options->dump = value; break;
    case STEP:         options->step = fg_cli_integer(what, value, 0, INT_MAX); break;
    case DOT:          options->dot = true; break;
    case SECONDS:      options->seconds = fg_cli_number(what, value, 0); break;
    case TRACE:        options->trace = value; break;
    case TEST_BUDGET:
    case BUDGET:       options->budget = fg_cli_number(what, value, 0); break;
    case KEEP:         options->keep_bytes = parse_bytes(what, value); break;
    case PRINT_GRAPH:  options->print_graph = true; break;
    case RANDOM:       options->random = true; break;
    case DEVICE:       plan->device = value; break;
    case TARGET:       plan->target = value; break;
    case DIM:          options->dims[options->dim_count++] = fg_cli_dimension(what, value); break;
    case WEIGHTS:      add(&options->weights, value); break;
    case NO_FUSE:      set_fusion(plan, FG_FUSION_OFF); break;
    case FUSED_ONLY:   set_fusion(plan, FG_FUSION_REQUIRED); break;
    case ONLY:
    case SOLVER:       plan->solver = value; break;
    case DISABLE:      add(&options->disabled, value); break;
    case WIDE_OFFSETS: plan->wide_offsets = true; break;
    case THREADS:      options->context.threads = (int)fg_cli_integer(what, value, 1, INT_MAX); break;
    case CPU_MASK:     options->context.masked_cpu_features |= parse_features(what, value); break;
    case CACHE:        options->context.cache_path = value; break;
    case NO_CACHE:     options->no_cache = true; break;
    case JSON:         options->json = true; break;
    case VERBOSE:      options->verbose = true; break;
    case DTYPE:
        options->load.float_type = fg_cli_choice(what, value, FG_NAMES("f32", "f16", "bf16"));
        break;
    case MATH:
        plan->math = fg_cli_choice(what, value, FG_NAMES("default", "exact", "fast"));
        break;
    case VERIFY:
        plan->verification = fg_cli_choice(what, value, FG_NAMES("sampled", "full", "off"));
        break;
    case WORKSPACE_LIMIT:
        plan->limit_workspace = true;
        plan->workspace_limit = parse_bytes(what, value);
        break;
    default:
        break;
    }
    if (id >= DTYPE && id <= WIDE_OFFSETS)
        options->deciding = table[id].name;
}
// clang-format on

void fg_cli_print_help(const fg_cli_command *command)
{
    printf("usage: fusegraph %s%s%s [options]\n\n%s.\n\n", command->name,
           *command->operands ? " " : "", command->operands, command->summary);
    fg_cli_table help;
    fg_cli_table_start(&help, "options:");
    for (int id = 0; id < OPTION_COUNT; id++) {
        if (!(table[id].commands & command->bit))
            continue;
        fputs("  ", help.rows);
        if (table[id].letter)
            fprintf(help.rows, "-%c, ", table[id].letter);
        fprintf(help.rows, "--%s %s\t%s\n", table[id].name, table[id].value ? table[id].value : "",
                table[id].help);
    }
    fg_cli_table_finish(&help, "ll");
}

/* No list can be longer than the command line. */
static void set_defaults(fg_cli_options *options, size_t words)
{
    *options = (fg_cli_options){.context = *FG_CONTEXT_OPTIONS(),
                                .load = *FG_LOAD_OPTIONS(),
                                .plan = *FG_PLAN_OPTIONS(),
                                .step = -1,
                                .seconds = 0.5};
    fg_cli_list *lists[] = {&options->operands,     &options->inputs,  &options->outputs,
                            &options->disabled,     &options->weights, &options->prepared,
                            &options->extra_outputs};
    for (size_t i = 0; i < FG_CLI_COUNT(lists); i++)
        lists[i]->items = (const char **)fg_cli_allocated(calloc(words, sizeof(char *)));
    options->load.dims = options->dims = fg_cli_allocated(calloc(words, sizeof *options->dims));
    options->load.more_weights = options->weights.items;
    options->plan.disabled = options->disabled.items;
    options->plan.extra_outputs = options->extra_outputs.items;
}

void fg_cli_release_options(fg_cli_options *options)
{
    free((void *)options->operands.items);
    free((void *)options->inputs.items);
    free((void *)options->outputs.items);
    free((void *)options->disabled.items);
    free((void *)options->weights.items);
    free((void *)options->prepared.items);
    for (size_t i = options->listed_extra_count; i < options->extra_outputs.count; i++)
        free((void *)options->extra_outputs.items[i]);
    free((void *)options->extra_outputs.items);
    free(options->dims);
}

/* What getopt_long gives for an option: its letter, or else a number past all letters. */
static int code_of(int id) { return table[id].letter ? table[id].letter : UCHAR_MAX + 1 + id; }

static option_id identify(const fg_cli_command *command, int code, const char *word)
{
    for (int id = 0; id < OPTION_COUNT; id++)
        if (code_of(id) == code && (table[id].commands & command->bit))
            return (option_id)id;
    if (code == ':')
        fg_cli_refuse("%s needs a value", word);
    int letter = code == '?' ? optopt : code;
    char short_form[] = {'-', (char)letter, '\0'};
    fg_cli_refuse("'%s' is not an option of %s; see 'fusegraph %s --help'",
                  letter > 0 && letter <= UCHAR_MAX ? short_form : word, command->name,
                  command->name);
}

void fg_cli_parse(const fg_cli_command *command, int count, char **words, fg_cli_options *options)
{
    enum { OPERAND = 1 };
    struct option known[OPTION_COUNT + 1] = {{NULL}};
    for (int id = 0, taken = 0; id < OPTION_COUNT; id++)
        if (table[id].commands & command->bit)
            known[taken++] =
                (struct option){table[id].name, table[id].value != NULL, NULL, code_of(id)};
    set_defaults(options, (size_t)count);
    options->budget = command->bit == FG_CLI_SELFTEST ? 120 : 60;
    for (int code; (code = getopt_long(count, words, "-:ho:", known, NULL)) != -1;) {
        if (code == OPERAND) {
            add(&options->operands, optarg);
            continue;
        }
        option_id id = identify(command, code, words[optind - 1]);
        if (id == HELP) {
            fg_cli_print_help(command);
            exit(EXIT_SUCCESS);
        }
        apply(options, id, optarg);
    }
    while (optind < count)
        add(&options->operands, words[optind++]);
    options->listed_extra_count = options->extra_outputs.count;
    if (options->plan.device && options->plan.target)
        fg_cli_refuse("--device and --target exclude each other");
}
