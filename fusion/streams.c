/* Steps are taken in order, and each goes to the stream in which it is estimated to start first.
 * One that fills the device runs alone: it would gain nothing, and the tensors around it could not
 * share memory. */
#include "fusion/streams.h"

#include <math.h>

#include "base/integer.h"
#include "fusion/precompute.h"

/* In launches: the time of a small step, and what a wait for another stream adds. */
static const double SMALL = 6, CROSSING = 1.5;
/* Of the estimated time. Less is lost again, as launches in several streams do not overlap their
 * starts. */
static const double LEAST_SAVING = 0.05;

/* The latest step of each stream that is known to be over, from 1; 0 stands for none. */
typedef struct progress {
    int latest[FG_MAX_STREAMS];
} progress;

typedef struct spreader {
    fg_schedule *schedule;
    int count;
    progress *ready;  /* for each value: when it is */
    progress *ended;  /* for each step, from 1: when it has */
    double *finishes; /* likewise, in estimated microseconds */
    progress listed;  /* every step so far */
    int last_large;
} spreader;

static void advance(progress *own, const progress *other)
{
    for (int stream = 0; stream < FG_MAX_STREAMS; stream++)
        own->latest[stream] = (int)fg_max(own->latest[stream], other->latest[stream]);
}

static bool launches(const fg_schedule *schedule, const fg_step *step)
{
    return step->parts.count && !fg_step_runs_once(&schedule->layouts, step);
}

static bool is_small(const fg_target *target, const fg_step *step)
{
    int64_t widest = 0;
    for (fg_walk walk = {step}; fg_walk_next(&walk);) {
        const uint32_t *grid = walk.launch->grid;
        if (!walk.launch->once)
            widest = fg_max(widest, (int64_t)grid[0] * grid[1] * grid[2]);
    }
    return step->solution.cost <= SMALL * target->launch_us || 2 * widest <= target->units;
}

static double start_in(const spreader *self, const progress *needed, int stream)
{
    int previous = self->listed.latest[stream];
    double crossing = CROSSING * self->schedule->request.target->launch_us;
    double start = previous || !stream ? self->finishes[previous] : crossing;
    for (int other = 0; other < self->count; other++)
        if (needed->latest[other] > self->ended[previous].latest[other])
            start = fmax(start, self->finishes[needed->latest[other]] + crossing);
    return start;
}

/* A step leaves the stream of what it needs last only if that also pays for joining it again. */
static int choose_stream(const spreader *self, const progress *needed, bool small)
{
    int home = 0;
    for (int stream = 1; stream < self->count; stream++)
        if (self->finishes[needed->latest[stream]] > self->finishes[needed->latest[home]])
            home = stream;
    int best = home;
    double earliest =
        start_in(self, needed, home) - CROSSING * self->schedule->request.target->launch_us;
    for (int stream = 0; small && stream < self->count; stream++) {
        double start = start_in(self, needed, stream);
        if (start < earliest) {
            earliest = start;
            best = stream;
        }
    }
    return best;
}

/* Whether the step of that stream is over once another of those that are needed is. */
static bool is_implied(const spreader *self, const progress *needed, int stream)
{
    for (int other = 0; other < self->count; other++)
        if (other != stream &&
            self->ended[needed->latest[other]].latest[stream] >= needed->latest[stream])
            return true;
    return false;
}

static void place_step(spreader *self, int number, progress needed)
{
    fg_step *step = &self->schedule->steps[number - 1];
    bool small = is_small(self->schedule->request.target, step);
    advance(&needed, small ? &self->ended[self->last_large] : &self->listed);
    int own = step->stream = choose_stream(self, &needed, small);
    self->finishes[number] = start_in(self, &needed, own) + step->solution.cost;
    needed.latest[own] = self->listed.latest[own];
    for (int stream = 0; stream < self->count; stream++) {
        if (stream == own || !is_implied(self, &needed, stream))
            step->follows[stream] = needed.latest[stream];
        advance(&self->ended[number], &self->ended[needed.latest[stream]]);
    }
    self->ended[number].latest[own] = self->listed.latest[own] = number;
    self->last_large = small ? self->last_large : number;
}

static void place_steps(spreader *self)
{
    const fg_graph *graph = self->schedule->layouts.graph;
    for (int number = 1; number <= self->schedule->step_count; number++) {
        const fg_step *step = &self->schedule->steps[number - 1];
        progress ready = {0};
        for (int i = 0; i < step->region.count; i++) {
            const fg_node *node = &graph->nodes[step->region.nodes[i]];
            for (int operand = 0; operand < node->in_count; operand++)
                advance(&ready, &self->ready[node->in[operand]]);
        }
        if (launches(self->schedule, step)) {
            place_step(self, number, ready);
            ready = self->ended[number];
        }
        for (int i = 0; i < step->region.count; i++) {
            const fg_node *node = &graph->nodes[step->region.nodes[i]];
            for (int result = 0; result < node->out_count; result++)
                self->ready[node->out[result]] = ready;
        }
    }
}

/* For each stream, `unordered` is the last step that does not wait for the one in hand. It only
 * moves forwards. */
static void find_companions(const spreader *self)
{
    const fg_schedule *schedule = self->schedule;
    int count = schedule->step_count;
    /* Each becomes what is over before any step from there on starts. */
    progress *over = self->ended;
    for (int number = count, later = 0; number > 0; later = number--) {
        bool idle = !launches(schedule, &schedule->steps[number - 1]);
        for (int stream = 0; stream < self->count; stream++) {
            int next = later ? over[later].latest[stream] : count;
            over[number].latest[stream] =
                idle ? next : (int)fg_min(over[number].latest[stream], next);
        }
    }
    int unordered[FG_MAX_STREAMS] = {0};
    for (int number = 1; number <= count; number++) {
        fg_step *step = &schedule->steps[number - 1];
        if (!launches(schedule, step))
            continue;
        int *last = &unordered[step->stream];
        for (*last = (int)fg_max(*last, number);
             *last < count && over[*last + 1].latest[step->stream] < number;)
            ++*last;
        step->beside = *last - number;
    }
}

static double saved_share(const spreader *self)
{
    const fg_schedule *schedule = self->schedule;
    double in_turn = 0, finish = 0;
    for (int i = 0; i < schedule->step_count; i++) {
        in_turn += launches(schedule, &schedule->steps[i]) ? schedule->steps[i].solution.cost : 0;
        finish = fmax(finish, self->finishes[i + 1]);
    }
    return in_turn > 0 ? 1 - finish / in_turn : 0;
}

fg_status fg_streams_assign(fg_schedule *schedule, int count)
{
    for (fg_step *step = schedule->steps; step < schedule->steps + schedule->step_count; step++) {
        step->stream = step->beside = 0;
        for (int stream = 0; stream < FG_MAX_STREAMS; stream++)
            step->follows[stream] = 0;
    }
    fg_arena scratch = {schedule->layouts.arena->host};
    spreader self = {schedule, count,
                     FG_NEW(&scratch, progress, schedule->layouts.graph->value_count),
                     FG_NEW(&scratch, progress, schedule->step_count + 1),
                     FG_NEW(&scratch, double, schedule->step_count + 1)};
    bool allocated = self.ready && self.ended && self.finishes;
    bool gains = true;
    if (allocated) {
        place_steps(&self);
        gains = count == 1 || saved_share(&self) >= LEAST_SAVING;
        find_companions(&self);
    }
    fg_arena_release(&scratch);
    return !allocated ? fg_out_of_memory() : gains ? FG_OK : fg_streams_assign(schedule, 1);
}
