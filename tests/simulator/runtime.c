#include "tests/simulator/runtime.h"

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tests/simulator/simulator.h"

enum { LONGEST_QUEUE = 256, LARGEST_PARAMETERS = 4096, DEFAULT_SHARED_BYTES = 48 * 1024 };
static const size_t DEVICE_BYTES = (size_t)8 << 30;

typedef struct allocation {
    struct allocation *next;
    char *memory;
    size_t bytes;
} allocation;

typedef struct function {
    struct function *next;
    const struct module *module;
    const fg_simulator_kernel *kernel;
    int shared_bytes;
    char name[128];
} function;

typedef struct module {
    void *library;
    fg_target target;
    function *functions;
} module;

typedef struct event {
    double milliseconds; /* 0 until its stream reaches it */
} event;

/* A launch, or the recording of an event. */
typedef struct command {
    struct command *next;
    event *event;
    dispatch launch;
    _Alignas(64) char parameters[LARGEST_PARAMETERS];
} command;

/* A graph is a queue that is never run itself. */
typedef struct queue {
    command *first, *last;
    int length;
} queue;

typedef struct stream {
    struct stream *next;
    queue pending, *capture;
    unsigned error; /* a kernel's, until a wait reports it */
} stream;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static fg_simulator_counts counts;
static long failing_call = -1;
static bool failure_persists;
static allocation *allocations;
static stream default_stream; /* heads the list of streams */

static void unlock(pthread_mutex_t **held) { pthread_mutex_unlock(*held); }

#define LOCK_SCOPE()                                                 \
    __attribute__((cleanup(unlock), unused)) pthread_mutex_t *held = \
        (pthread_mutex_lock(&lock), &lock)

static void *create(size_t bytes)
{
    void *memory = memalign(64, bytes);
    if (!memory)
        abort();
    return memset(memory, 0, bytes);
}

static unsigned hand_out(void *out, void *handle, long *count)
{
    memcpy(out, &handle, sizeof handle);
    ++*count;
    return SUCCESS;
}

/* ---- Counts and planted failures ---- */

fg_simulator_counts fg_simulator_count(void)
{
    LOCK_SCOPE();
    return counts;
}

long fg_simulator_live(void)
{
    LOCK_SCOPE();
    return counts.allocations + counts.modules + counts.streams + counts.events + counts.graphs +
           counts.programs + counts.contexts;
}

void fg_simulator_fail_after(long calls, bool persistent)
{
    LOCK_SCOPE();
    failing_call = calls < 0 ? -1 : counts.calls + calls;
    failure_persists = persistent;
}

unsigned fg_simulator_call(void)
{
    LOCK_SCOPE();
    long number = counts.calls++;
    bool fails =
        failing_call >= 0 && (failure_persists ? number >= failing_call : number == failing_call);
    counts.failures += fails;
    return fails ? PLANTED_FAILURE : SUCCESS;
}

static void add(long *count, int change)
{
    LOCK_SCOPE();
    *count += change;
}

void fg_simulator_add_contexts(int change) { add(&counts.contexts, change); }
void fg_simulator_add_programs(int change) { add(&counts.programs, change); }
void fg_simulator_add_compilation(void) { add(&counts.compilations, 1); }

const char *fg_simulator_error_name(unsigned error)
{
    return error == PLANTED_FAILURE ? "a planted failure"
           : error == LAUNCH_FAILED ? "a fault in a simulated kernel"
           : error == NO_DEVICE     ? "no FUSEGRAPH_SIMULATED_TARGET of this vendor"
                                    : "a refusal by the simulator";
}

static int setting(const char *name, int usual)
{
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 10) : usual;
}

int fg_simulator_devices(fg_vendor vendor, fg_target *target)
{
    const char *name = getenv("FUSEGRAPH_SIMULATED_TARGET");
    if (!name || fg_target_parse(name, target) != FG_OK || target->vendor != vendor)
        return 0;
    target->units = setting("FUSEGRAPH_SIMULATED_UNITS", target->units);
    return setting("FUSEGRAPH_SIMULATED_DEVICES", 1);
}

unsigned fg_simulator_exchange_capture_mode(unsigned *mode)
{
    static _Thread_local unsigned current;
    unsigned previous = current;
    current = *mode;
    *mode = previous;
    return SUCCESS;
}

/* ---- Queues ---- */

static stream *stream_of(void *handle) { return handle ? handle : &default_stream; }

static void append(queue *to, const command *original)
{
    command *copy = create(sizeof *copy);
    *copy = *original;
    copy->next = NULL;
    copy->launch.parameters = copy->parameters;
    *(to->last ? &to->last->next : &to->first) = copy;
    to->last = copy;
    to->length++;
}

static void clear(queue *commands)
{
    for (command *each = commands->first, *next; each; each = next) {
        next = each->next;
        free(each);
    }
    *commands = (queue){0};
}

static void drain(stream *own)
{
    for (command *each = own->pending.first; each; each = each->next) {
        struct timespec now;
        if (each->event && !clock_gettime(CLOCK_MONOTONIC, &now))
            each->event->milliseconds = 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
        else if (!own->error && !fg_waves_run(&each->launch))
            own->error = LAUNCH_FAILED;
    }
    clear(&own->pending);
}

static void drain_all(void)
{
    for (stream *each = &default_stream; each; each = each->next)
        drain(each);
}

static unsigned wait_for(stream *own)
{
    if (own->capture)
        return NOT_WHILE_CAPTURING;
    drain(own);
    unsigned error = own->error;
    own->error = SUCCESS;
    return error;
}

static void submit(stream *own, const command *next)
{
    append(own->capture ? own->capture : &own->pending, next);
    counts.launches += !own->capture && !next->event;
    if (own->pending.length >= LONGEST_QUEUE)
        drain(own);
}

/* ---- Memory ---- */

unsigned fg_simulator_allocate(void **memory, size_t bytes)
{
    if (fg_simulator_call() || bytes > DEVICE_BYTES || posix_memalign(memory, 256, bytes))
        return OUT_OF_MEMORY;
    memset(*memory, 0xff, bytes);
    LOCK_SCOPE();
    allocation *record = create(sizeof *record);
    *record = (allocation){allocations, *memory, bytes};
    allocations = record;
    counts.allocations++;
    return SUCCESS;
}

unsigned fg_simulator_release(void *memory)
{
    LOCK_SCOPE();
    drain_all();
    for (allocation **link = &allocations; *link; link = &(*link)->next) {
        allocation *record = *link;
        if (record->memory == memory) {
            *link = record->next;
            free(memory);
            free(record);
            counts.allocations--;
            return SUCCESS;
        }
    }
    return memory ? INVALID_VALUE : SUCCESS;
}

static bool is_allocated(const void *memory, size_t bytes)
{
    for (const allocation *record = allocations; record; record = record->next) {
        size_t offset = (uintptr_t)memory - (uintptr_t)record->memory;
        if (offset < record->bytes && bytes <= record->bytes - offset)
            return true;
    }
    return false;
}

unsigned fg_simulator_copy(void *to, const void *from, size_t bytes, const void *device)
{
    CHECK(fg_simulator_call());
    LOCK_SCOPE();
    CHECK(wait_for(&default_stream));
    if (!bytes)
        return SUCCESS;
    if (!is_allocated(device, bytes))
        return INVALID_VALUE;
    memcpy(to, from, bytes);
    return SUCCESS;
}

/* ---- Modules and launches ---- */

unsigned fg_simulator_module_load(void *module_out, const void *code)
{
    CHECK(fg_simulator_call());
    const code_object *object = code;
    module loaded = {0};
    if (strcmp(object->magic, CODE_MAGIC) != 0 || fg_target_parse(object->target, &loaded.target))
        return INVALID_IMAGE;
    LOCK_SCOPE();
    /* Modules are linked against nothing, which is quick, and find this library's symbols here. */
    static void *self;
    Dl_info info;
    if (!self && dladdr(&counts, &info))
        self = dlopen(info.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
    /* AddressSanitizer's reports read the variables of every library that was ever loaded. */
    loaded.library = dlopen(object->path, RTLD_NOW | RTLD_NODELETE);
    if (!loaded.library) {
        fprintf(stderr, "simulator: %s\n", dlerror());
        return INVALID_IMAGE;
    }
    return hand_out(module_out, memcpy(create(sizeof loaded), &loaded, sizeof loaded),
                    &counts.modules);
}

unsigned fg_simulator_module_unload(void *handle)
{
    LOCK_SCOPE();
    module *loaded = handle;
    drain_all();
    for (function *each = loaded->functions, *next; each; each = next) {
        next = each->next;
        free(each);
    }
    dlclose(loaded->library);
    free(loaded);
    counts.modules--;
    return SUCCESS;
}

unsigned fg_simulator_function_find(void *function_out, void *handle, const char *name)
{
    CHECK(fg_simulator_call());
    LOCK_SCOPE();
    module *loaded = handle;
    char symbol[160];
    snprintf(symbol, sizeof symbol, "fg_kernel_%s", name);
    const fg_simulator_kernel *kernel = dlsym(loaded->library, symbol);
    if (!kernel)
        return NOT_FOUND;
    function *found = create(sizeof *found);
    bool amd = loaded->target.vendor == FG_VENDOR_AMD;
    *found = (function){loaded->functions, loaded, kernel,
                        amd ? loaded->target.shared_bytes : DEFAULT_SHARED_BYTES};
    snprintf(found->name, sizeof found->name, "%s", name);
    loaded->functions = found;
    *(void **)function_out = found;
    return SUCCESS;
}

unsigned fg_simulator_function_allow(void *handle, int shared_bytes)
{
    CHECK(fg_simulator_call());
    function *found = handle;
    if (shared_bytes > found->module->target.shared_bytes)
        return INVALID_VALUE;
    found->shared_bytes = shared_bytes;
    return SUCCESS;
}

static const char *launch_fault(const function *found, const dispatch *shape)
{
    const fg_target *target = &found->module->target;
    const fg_simulator_index grid = shape->grid, block = shape->block;
    uint64_t threads = (uint64_t)block.x * block.y * block.z;
    if (!threads || threads > found->kernel->most_threads || threads > 1024)
        return "the work-group is empty or larger than the kernel's bound";
    if (!grid.x || !grid.y || !grid.z || grid.x > INT32_MAX || grid.y > 65535 || grid.z > 65535 ||
        (target->vendor == FG_VENDOR_AMD && (uint64_t)grid.x * block.x > UINT32_MAX))
        return "the grid is empty or too large";
    if (shape->shared_bytes > (unsigned)found->shared_bytes)
        return "too much local memory";
    if (shape->cluster > 1 &&
        (target->generation < 90 || shape->cluster > 8 || grid.x % shape->cluster))
        return "the cluster does not suit the target or the grid";
    return found->kernel->parameter_bytes > LARGEST_PARAMETERS ? "too many parameters" : NULL;
}

unsigned fg_simulator_launch(void *handle, dispatch shape, void *stream_handle)
{
    CHECK(fg_simulator_call());
    const function *found = handle;
    const char *fault = launch_fault(found, &shape);
    if (fault) {
        fprintf(stderr, "simulator: %s: %s\n", found->name, fault);
        return INVALID_VALUE;
    }
    command next = {.launch = shape};
    next.launch.kernel = found->kernel;
    next.launch.name = found->name;
    next.launch.wave = found->module->target.wave;
    memcpy(next.parameters, shape.parameters, found->kernel->parameter_bytes);
    LOCK_SCOPE();
    submit(stream_of(stream_handle), &next);
    return SUCCESS;
}

/* ---- Streams and graphs ---- */

unsigned fg_simulator_stream_create(void *stream_out)
{
    CHECK(fg_simulator_call());
    LOCK_SCOPE();
    stream *created = create(sizeof *created);
    created->next = default_stream.next;
    default_stream.next = created;
    return hand_out(stream_out, created, &counts.streams);
}

unsigned fg_simulator_stream_destroy(void *handle)
{
    LOCK_SCOPE();
    stream *before = &default_stream, *own = handle;
    while (before->next && before->next != own)
        before = before->next;
    if (!before->next)
        return INVALID_HANDLE;
    drain(own);
    before->next = own->next;
    free(own);
    counts.streams--;
    return SUCCESS;
}

unsigned fg_simulator_stream_wait(void *handle)
{
    CHECK(fg_simulator_call());
    LOCK_SCOPE();
    return wait_for(stream_of(handle));
}

unsigned fg_simulator_stream_capturing(void *handle, unsigned *capturing)
{
    CHECK(fg_simulator_call());
    LOCK_SCOPE();
    *capturing = stream_of(handle)->capture != NULL;
    return SUCCESS;
}

unsigned fg_simulator_capture_begin(void *handle)
{
    CHECK(fg_simulator_call());
    LOCK_SCOPE();
    stream *own = handle;
    if (!own || own->capture)
        return NOT_WHILE_CAPTURING;
    return hand_out(&own->capture, create(sizeof(queue)), &counts.graphs);
}

unsigned fg_simulator_capture_end(void *handle, void *graph_out)
{
    /* A capture that fails is over all the same. */
    stream *own = stream_of(handle);
    queue *graph = own->capture;
    if (!graph)
        return INVALID_VALUE;
    own->capture = NULL;
    unsigned error = fg_simulator_call();
    if (error)
        fg_simulator_graph_destroy(graph);
    *(void **)graph_out = error ? NULL : graph;
    return error;
}

unsigned fg_simulator_graph_copy(void *graph_out, void *graph)
{
    CHECK(fg_simulator_call());
    LOCK_SCOPE();
    queue *copy = create(sizeof *copy);
    for (const command *each = ((queue *)graph)->first; each; each = each->next)
        append(copy, each);
    return hand_out(graph_out, copy, &counts.graphs);
}

unsigned fg_simulator_graph_launch(void *graph, void *handle)
{
    CHECK(fg_simulator_call());
    LOCK_SCOPE();
    stream *own = stream_of(handle);
    if (own->capture)
        return NOT_WHILE_CAPTURING;
    for (const command *each = ((queue *)graph)->first; each; each = each->next)
        submit(own, each);
    return SUCCESS;
}

unsigned fg_simulator_graph_destroy(void *graph)
{
    LOCK_SCOPE();
    clear(graph);
    free(graph);
    counts.graphs--;
    return SUCCESS;
}

/* ---- Events ---- */

unsigned fg_simulator_event_create(void *event_out)
{
    CHECK(fg_simulator_call());
    LOCK_SCOPE();
    return hand_out(event_out, create(sizeof(event)), &counts.events);
}

unsigned fg_simulator_event_destroy(void *handle)
{
    LOCK_SCOPE();
    drain_all();
    free(handle);
    counts.events--;
    return SUCCESS;
}

unsigned fg_simulator_event_record(void *handle, void *stream_handle)
{
    CHECK(fg_simulator_call());
    LOCK_SCOPE();
    ((event *)handle)->milliseconds = 0;
    submit(stream_of(stream_handle), &(command){.event = handle});
    return SUCCESS;
}

unsigned fg_simulator_event_wait(void *handle)
{
    CHECK(fg_simulator_call());
    LOCK_SCOPE();
    for (stream *each = &default_stream; each; each = each->next)
        for (const command *pending = each->pending.first; pending; pending = pending->next)
            if (pending->event == handle)
                return wait_for(each);
    return SUCCESS;
}

unsigned fg_simulator_event_elapsed(float *milliseconds, void *start, void *stop)
{
    CHECK(fg_simulator_call());
    LOCK_SCOPE();
    const event *first = start, *last = stop;
    if (!first->milliseconds || !last->milliseconds)
        return INVALID_HANDLE;
    *milliseconds = (float)(last->milliseconds - first->milliseconds);
    return SUCCESS;
}
