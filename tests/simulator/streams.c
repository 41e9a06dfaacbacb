/* Streams, and the graphs and events that pass through them. */
#include <time.h>

#include "tests/simulator/state.h"

enum { LONGEST_QUEUE = 256 };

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

static stream default_stream; /* heads the list of streams */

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

void fg_simulator_enqueue(void *handle, const dispatch *launch)
{
    command next = {.launch = *launch};
    memcpy(next.parameters, launch->parameters, launch->kernel->parameter_bytes);
    submit(stream_of(handle), &next);
}

unsigned fg_simulator_drain_default(void) { return wait_for(&default_stream); }

/* ---- Streams and graphs ---- */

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

unsigned fg_simulator_exchange_capture_mode(unsigned *mode)
{
    static _Thread_local unsigned current;
    unsigned previous = current;
    current = *mode;
    *mode = previous;
    return SUCCESS;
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
    clear(graph);
    free(graph);
    fg_simulator_counted.graphs--;
    return SUCCESS;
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
