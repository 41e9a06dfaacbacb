/* Streams, and the graphs and events that pass through them. */
#include <time.h>

#include "tests/simulator/state.h"

enum { LONGEST_QUEUE = 256, RELAXED_MODE = 2, MOST_EDGES = 8 };

typedef struct event {
    double milliseconds; /* 0 until its stream reaches it */
} event;

/* A launch, or the recording of an event. */
typedef struct command {
    struct command *next;
    event *event;
    const struct queue *graph;          /* that it was launched from */
    struct command *before[MOST_EDGES]; /* the nodes that it waits for, the latest first */
    struct command *earlier;            /* the node that was added before it */
    int number;
    bool copied;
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
    bool spoiled;   /* its capture */
    unsigned error; /* a kernel's, until a wait reports it */
} stream;

static stream default_stream; /* heads the list of streams */
static _Thread_local unsigned capture_mode;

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

void fg_simulator_drain_all(void)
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
    fg_simulator_counted.launches += !own->capture && !next->event;
    if (own->pending.length >= LONGEST_QUEUE)
        drain(own);
}

static command command_for(const dispatch *launch)
{
    command made = {.launch = *launch};
    memcpy(made.parameters, launch->parameters, launch->kernel->parameter_bytes);
    return made;
}

void fg_simulator_enqueue(void *handle, const dispatch *launch)
{
    command next = command_for(launch);
    submit(stream_of(handle), &next);
}

unsigned fg_simulator_drain_default(void) { return wait_for(&default_stream); }

/* ---- Streams and their capture ---- */

unsigned fg_simulator_stream_create(void *stream_out)
{
    CHECK(fg_simulator_call());
    LOCK_SCOPE();
    stream *created = create(sizeof *created);
    created->next = default_stream.next;
    default_stream.next = created;
    return hand_out(stream_out, created, &fg_simulator_counted.streams);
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
    fg_simulator_counted.streams--;
    return SUCCESS;
}

unsigned fg_simulator_stream_wait(void *handle)
{
    CHECK(fg_simulator_call());
    CHECK(fg_simulator_forbid_captures_unless_relaxed());
    LOCK_SCOPE();
    return wait_for(stream_of(handle));
}

unsigned fg_simulator_device_wait(void)
{
    CHECK(fg_simulator_forbid_captures());
    LOCK_SCOPE();
    fg_simulator_drain_all();
    return SUCCESS;
}

unsigned fg_simulator_stream_capturing(void *handle, unsigned *capturing)
{
    CHECK(fg_simulator_call());
    LOCK_SCOPE();
    *capturing = stream_of(handle)->capture != NULL;
    return SUCCESS;
}

unsigned fg_simulator_exchange_capture_mode(unsigned *mode)
{
    unsigned previous = capture_mode;
    capture_mode = *mode;
    *mode = previous;
    return SUCCESS;
}

unsigned fg_simulator_forbid_captures(void)
{
    LOCK_SCOPE();
    bool any = false;
    for (stream *each = &default_stream; each; each = each->next) {
        each->spoiled = each->capture != NULL;
        any |= each->spoiled;
    }
    return any ? NOT_WHILE_CAPTURING : SUCCESS;
}

unsigned fg_simulator_forbid_captures_unless_relaxed(void)
{
    return capture_mode == RELAXED_MODE ? SUCCESS : fg_simulator_forbid_captures();
}

unsigned fg_simulator_capture_begin(void *handle)
{
    CHECK(fg_simulator_call());
    LOCK_SCOPE();
    stream *own = handle;
    if (!own || own->capture)
        return NOT_WHILE_CAPTURING;
    return hand_out(&own->capture, create(sizeof(queue)), &fg_simulator_counted.graphs);
}

static void free_graph(queue *graph)
{
    clear(graph);
    free(graph);
    fg_simulator_counted.graphs--;
}

unsigned fg_simulator_capture_end(void *handle, void *graph_out)
{
    LOCK_SCOPE();
    stream *own = stream_of(handle);
    if (!own->capture)
        return INVALID_VALUE;
    unsigned error = own->spoiled ? CAPTURE_SPOILED : SUCCESS;
    if (error)
        free_graph(own->capture);
    *(void **)graph_out = error ? NULL : own->capture;
    own->capture = NULL;
    own->spoiled = false;
    return error;
}

/* ---- Graphs ---- */

unsigned fg_simulator_graph_create(void *graph_out)
{
    CHECK(fg_simulator_call());
    LOCK_SCOPE();
    return hand_out(graph_out, create(sizeof(queue)), &fg_simulator_counted.graphs);
}

void *fg_simulator_append_node(void *graph, const dispatch *launch)
{
    queue *nodes = graph;
    command node = command_for(launch);
    node.number = nodes->length;
    node.earlier = nodes->last;
    append(nodes, &node);
    return nodes->last;
}

unsigned fg_simulator_node_set_cluster(void *node, unsigned cluster)
{
    CHECK(fg_simulator_call());
    dispatch *launch = &((command *)node)->launch;
    if (!cluster || cluster > 8 || launch->grid.x % cluster)
        return INVALID_VALUE;
    launch->cluster = cluster;
    return SUCCESS;
}

unsigned fg_simulator_node_follow(void *node, void *before, bool overlaps)
{
    LOCK_SCOPE();
    command *own = node, *added = before;
    if (own->before[MOST_EDGES - 1] || added->number >= own->number)
        return INVALID_VALUE;
    for (command **edge = own->before; added; edge++) {
        command *other = *edge;
        if (other == added)
            return INVALID_VALUE;
        if (!other || other->number < added->number) {
            *edge = added;
            added = other;
        }
    }
    fg_simulator_counted.overlaps += overlaps;
    return SUCCESS;
}

static void copy_after_its_edges(queue *copy, command *node)
{
    if (node->copied)
        return;
    node->copied = true;
    for (int i = 0; i < MOST_EDGES && node->before[i]; i++)
        copy_after_its_edges(copy, node->before[i]);
    fg_simulator_counted.overtakes += node->number != copy->length;
    append(copy, node);
    copy->last->graph = copy;
}

/* Later nodes go first wherever the edges allow, so that a missing edge gives a wrong result. */
unsigned fg_simulator_graph_copy(void *graph_out, void *graph)
{
    CHECK(fg_simulator_call());
    LOCK_SCOPE();
    queue *copy = create(sizeof *copy);
    for (command *each = ((queue *)graph)->first; each; each = each->next)
        each->copied = false;
    for (command *each = ((queue *)graph)->last; each; each = each->earlier)
        copy_after_its_edges(copy, each);
    return hand_out(graph_out, copy, &fg_simulator_counted.graphs);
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
    free_graph(graph);
    return SUCCESS;
}

void fg_simulator_graph_abandon(void *graph)
{
    LOCK_SCOPE();
    for (stream *each = &default_stream; each; each = each->next)
        for (const command *pending = each->pending.first; pending; pending = pending->next)
            if (pending->graph == graph)
                each->error = LAUNCH_FAILED;
}

/* ---- Events ---- */

unsigned fg_simulator_event_create(void *event_out)
{
    CHECK(fg_simulator_call());
    LOCK_SCOPE();
    return hand_out(event_out, create(sizeof(event)), &fg_simulator_counted.events);
}

unsigned fg_simulator_event_destroy(void *handle)
{
    LOCK_SCOPE();
    fg_simulator_drain_all();
    free(handle);
    fg_simulator_counted.events--;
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
