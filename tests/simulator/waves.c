#include "tests/simulator/waves.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/simulator/fiber.h"

enum {
    BARRIERS = 16,
    CLUSTER_BARRIER = BARRIERS,
    WIDEST_WAVE = 64,
    USUAL_RESIDENTS = 4, /* clusters; more are let in while these only spin */
    MOST_RESIDENTS = 512,
    TURN_INSTRUCTIONS = 4096,
    STALLED_PASSES = 256,
    HOPELESS_YIELDS = 50000000,
    POISON = 0xff
};

typedef enum state { READY, AT_INSTRUCTION, AT_BARRIER, RETURNED } state;

typedef struct thread {
    fiber fiber;
    state state;
    fg_simulator_index index;
    int barrier;
    fg_simulator_instruction *apply;
    void *operands, *model_state;
} thread;

typedef struct group {
    struct cluster *cluster;
    fg_simulator_index index;
    thread *threads;
    int live, arrived[BARRIERS], expected[BARRIERS];
    void *dynamic;
    void *statics; /* its static local memory, while another group's is in the module */
} group;

typedef struct cluster {
    int live, arrived;
    group groups[];
} cluster;

struct fg_simulator_place fg_simulator_self;
unsigned char (*fg_simulator_dynamic)[];

static struct machine {
    const dispatch *launch;
    int threads; /* in a work-group */
    size_t static_bytes;
    fiber scheduler;
    cluster *residents[MOST_RESIDENTS];
    int resident_count;
    group *group;   /* whose local memory is in place */
    thread *thread; /* the one that is running */
    uint64_t random;
    bool failed, moved;
    long fruitless_yields, fruitless_passes; /* since a thread last returned */
} machine;

static unsigned random_below(unsigned limit)
{
    machine.random = machine.random * 6364136223846793005u + 1442695040888963407u;
    return (unsigned)(machine.random >> 33) % limit;
}

static void *checked(void *memory)
{
    if (!memory)
        abort();
    return memory;
}

static void suspend(state until)
{
    machine.thread->state = until;
    fg_fiber_switch(&machine.thread->fiber, &machine.scheduler);
}

static void report(const char *message)
{
    const fg_simulator_index *at = &fg_simulator_self.group;
    fprintf(stderr, "simulator: %s, work-group (%u, %u, %u): %s\n", machine.launch->name, at->x,
            at->y, at->z, message);
    machine.failed = true;
}

/* ---- What kernels call ---- */

void fg_simulator_fault(const char *format, ...)
{
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    report(message);
    suspend(RETURNED);
    abort();
}

void fg_simulator_yield(void)
{
    machine.fruitless_yields++;
    suspend(READY);
}

void fg_simulator_wave(fg_simulator_instruction *apply, void *operands)
{
    thread *self = machine.thread;
    self->apply = apply;
    self->operands = operands;
    suspend(AT_INSTRUCTION);
    if (self->state == READY)
        return;
    /* The scheduler has chosen this lane to do the work, so that a fault has a fiber to leave. */
    void *lanes[WIDEST_WAVE] = {0};
    thread *first = self - fg_simulator_self.lane;
    int count = (int)(machine.group->threads + machine.threads - first);
    for (int i = 0; i < count && i < machine.launch->wave; i++) {
        if (first[i].state == RETURNED)
            continue;
        if (first[i].apply != apply)
            fg_simulator_fault("the lanes of a wave are at different instructions");
        lanes[i] = first[i].operands;
        first[i].state = READY;
    }
    apply(lanes, machine.launch->wave);
    suspend(READY);
}

static void release(group *owner, int barrier)
{
    for (thread *each = owner->threads; each < owner->threads + machine.threads; each++)
        if (each->state == AT_BARRIER && each->barrier == barrier)
            each->state = READY;
}

static void open_if_full(group *owner, int id)
{
    if (id == CLUSTER_BARRIER) {
        cluster *whole = owner->cluster;
        if (!whole->arrived || whole->arrived < whole->live)
            return;
        whole->arrived = 0;
        for (unsigned rank = 0; rank < machine.launch->cluster; rank++)
            release(&whole->groups[rank], id);
    } else if (owner->arrived[id] &&
               owner->arrived[id] >= (owner->expected[id] ? owner->expected[id] : owner->live)) {
        owner->arrived[id] = 0;
        release(owner, id);
    }
}

void fg_simulator_arrive(int id, int threads)
{
    if (id < 0 || id >= BARRIERS)
        fg_simulator_fault("there is no barrier %d", id);
    machine.group->expected[id] = threads;
    machine.group->arrived[id]++;
    open_if_full(machine.group, id);
}

void fg_simulator_barrier(int id, int threads)
{
    machine.thread->state = AT_BARRIER;
    machine.thread->barrier = id;
    fg_simulator_arrive(id, threads);
    suspend(machine.thread->state);
}

void fg_simulator_cluster_barrier(void)
{
    machine.thread->state = AT_BARRIER;
    machine.thread->barrier = CLUSTER_BARRIER;
    machine.group->cluster->arrived++;
    open_if_full(machine.group, CLUSTER_BARRIER);
    suspend(machine.thread->state);
}

void *fg_simulator_peer(int rank, const void *local)
{
    if (machine.launch->cluster < 2)
        fg_simulator_fault("a peer's memory needs a cluster of at least two work-groups");
    if (rank < 0 || rank >= (int)machine.launch->cluster)
        fg_simulator_fault("the cluster has no work-group %d", rank);
    group *peer = &machine.group->cluster->groups[rank];
    if (peer == machine.group)
        return (void *)local;
    if (!peer->live)
        fg_simulator_fault("the cluster's work-group %d has ended, and its memory with it", rank);
    size_t offset = (uintptr_t)local - (uintptr_t)machine.group->dynamic;
    if (offset < machine.launch->shared_bytes)
        return (char *)peer->dynamic + offset;
    offset = (uintptr_t)local - (uintptr_t)machine.launch->kernel->static_begin;
    if (offset >= machine.static_bytes)
        fg_simulator_fault("%p is not in local memory", local);
    return (char *)peer->statics + offset;
}

void *fg_simulator_thread_state(unsigned long bytes)
{
    if (!machine.thread->model_state)
        machine.thread->model_state = checked(calloc(1, bytes));
    return machine.thread->model_state;
}

/* ---- Scheduling ---- */

static void thread_main(void)
{
    machine.launch->kernel->run(machine.launch->parameters);
    machine.thread->state = RETURNED;
    machine.fruitless_yields = machine.fruitless_passes = 0;
    machine.group->live--;
    machine.group->cluster->live--;
    for (int id = 0; id <= CLUSTER_BARRIER; id++)
        open_if_full(machine.group, id);
    suspend(RETURNED);
}

static fg_simulator_index index_in(fg_simulator_index size, uint64_t number)
{
    return (fg_simulator_index){number % size.x, number / size.x % size.y,
                                number / size.x / size.y};
}

static void *poisoned(size_t bytes)
{
    return memset(checked(memalign(1024, bytes ? bytes : 1)), POISON, bytes);
}

static void admit(uint64_t number)
{
    const dispatch *launch = machine.launch;
    cluster *whole = checked(calloc(1, sizeof *whole + launch->cluster * sizeof(group)));
    whole->live = machine.threads * (int)launch->cluster;
    for (unsigned rank = 0; rank < launch->cluster; rank++) {
        thread *threads = checked(calloc((size_t)machine.threads, sizeof *threads));
        for (int i = 0; i < machine.threads; i++) {
            threads[i].index = index_in(launch->block, (uint64_t)i);
            fg_fiber_create(&threads[i].fiber, thread_main);
        }
        whole->groups[rank] =
            (group){.cluster = whole,
                    .index = index_in(launch->grid, number * launch->cluster + rank),
                    .threads = threads,
                    .live = machine.threads,
                    .dynamic = poisoned(launch->shared_bytes),
                    .statics = poisoned(machine.static_bytes)};
    }
    machine.residents[machine.resident_count++] = whole;
}

static void retire(int resident)
{
    cluster *whole = machine.residents[resident];
    for (group *each = whole->groups; each < whole->groups + machine.launch->cluster; each++) {
        for (int i = 0; i < machine.threads; i++) {
            fg_fiber_destroy(&each->threads[i].fiber);
            free(each->threads[i].model_state);
        }
        free(each->threads);
        free(each->dynamic);
        free(each->statics);
        if (machine.group == each)
            machine.group = NULL;
    }
    free(whole);
    machine.residents[resident] = machine.residents[--machine.resident_count];
}

/* Not memcpy, which AddressSanitizer would stop at the gaps that it keeps between variables. */
static void copy_statics(void *to, const void *from)
{
    size_t bytes = machine.static_bytes;
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
}

static void switch_group(group *next)
{
    if (machine.group == next)
        return;
    char *in_module = machine.launch->kernel->static_begin;
    if (machine.group)
        copy_statics(machine.group->statics, in_module);
    copy_statics(in_module, next->statics);
    machine.group = next;
    fg_simulator_dynamic = next->dynamic;
    fg_simulator_self.group = next->index;
}

static void resume(thread *first, int lane)
{
    machine.thread = first + lane;
    machine.moved = true;
    fg_simulator_self.thread = first[lane].index;
    fg_simulator_self.lane = lane;
    fg_fiber_switch(&machine.scheduler, &first[lane].fiber);
}

static void run_wave(thread *first, int lanes)
{
    for (int turn = 0; turn < TURN_INSTRUCTIONS; turn++) {
        bool backwards = random_below(2);
        int waiting = -1;
        bool complete = true;
        for (int i = 0; i < lanes && !machine.failed; i++) {
            int lane = backwards ? lanes - 1 - i : i;
            if (first[lane].state == READY)
                resume(first, lane);
            if (first[lane].state == AT_INSTRUCTION)
                waiting = lane;
            else if (first[lane].state != RETURNED)
                complete = false;
        }
        if (machine.failed || !complete || waiting < 0)
            return;
        resume(first, waiting);
    }
}

static void run_group(group *next)
{
    switch_group(next);
    int wave = machine.launch->wave, waves = (machine.threads + wave - 1) / wave;
    int start = (int)random_below((unsigned)waves), step = random_below(2) ? 1 : waves - 1;
    for (int i = 0; i < waves; i++) {
        int first = (start + i * step) % waves * wave;
        run_wave(next->threads + first,
                 machine.threads - first < wave ? machine.threads - first : wave);
    }
}

/* Gives a turn to the first resident and to some of the others, so that they drift apart. */
static void run_pass(void)
{
    for (int i = machine.resident_count - 1; i >= 0 && !machine.failed; i--) {
        if (i && random_below(2))
            continue;
        cluster *whole = machine.residents[i];
        machine.moved = false;
        for (unsigned rank = 0; rank < machine.launch->cluster && !machine.failed; rank++)
            if (whole->groups[rank].live)
                run_group(&whole->groups[rank]);
        if (!whole->live)
            retire(i);
        else if (!machine.moved)
            report("threads wait at a barrier or wave instruction that others do not reach");
    }
    if (machine.fruitless_yields > HOPELESS_YIELDS)
        report("a spin-wait does not end");
}

static uint64_t common_divisor(uint64_t a, uint64_t b) { return b ? common_divisor(b, a % b) : a; }

bool fg_waves_run(const dispatch *launch)
{
    const fg_simulator_index grid = launch->grid, block = launch->block;
    uint64_t clusters = (uint64_t)grid.x * grid.y * grid.z / launch->cluster;
    machine = (struct machine){
        .launch = launch,
        .threads = (int)(block.x * block.y * block.z),
        .static_bytes = (size_t)(launch->kernel->static_end - launch->kernel->static_begin),
        .random = clusters};
    fg_simulator_self = (struct fg_simulator_place){.group_size = block, .grid_size = grid};

    /* A stride that shares no factor with the count visits every cluster once. */
    uint64_t stride = clusters * 5 / 8 + 1, started = 0, number = 0;
    while (common_divisor(clusters, stride) != 1)
        stride++;
    while (!machine.failed && (started < clusters || machine.resident_count)) {
        bool stalled = machine.fruitless_yields && ++machine.fruitless_passes % STALLED_PASSES == 0;
        if (started < clusters &&
            machine.resident_count < (stalled ? MOST_RESIDENTS : USUAL_RESIDENTS)) {
            number = (number + stride) % clusters;
            admit(number);
            started++;
        }
        run_pass();
    }
    while (machine.resident_count)
        retire(0);
    return !machine.failed;
}
