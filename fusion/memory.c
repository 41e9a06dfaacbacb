#include "fusion/memory.h"

#include <stdlib.h>

#include "base/integer.h"
#include "fusion/precompute.h"

/* Placing tensors by size takes time in the square of their number. */
enum { ALIGNMENT = 256, MOST_TENSORS_BY_SIZE = 1024, SEARCHED = 128, SCRATCH = -1 };

typedef struct tensor {
    int storage; /* or SCRATCH, for that of its first step */
    int first_step, last_step;
    int64_t bytes, offset;
} tensor;

/* Tensors by address. Where very many are alive, the lowest are set aside and looked at only now
 * and then, so that the time stays linear. */
typedef struct heap {
    tensor *tensors;
    int count;
    int set_aside, turns; /* since all were last looked at */
    int64_t floor;        /* the end of those set aside */
} heap;

/* The tightest gap that holds the tensor, among those that live when it does; else the top. */
static int64_t find_gap(const heap *self, const tensor *wanted)
{
    int64_t best = -1, best_room = INT64_MAX, top = self->floor;
    for (const tensor *other = self->tensors + self->set_aside; other < self->tensors + self->count;
         other++) {
        if (other->last_step < wanted->first_step || other->first_step > wanted->last_step)
            continue;
        int64_t room = other->offset - top;
        if (room >= wanted->bytes && room < best_room) {
            best = top;
            best_room = room;
        }
        top = fg_max(top, other->offset + other->bytes);
    }
    return best < 0 ? top : best;
}

static void insert(heap *self, const tensor *added)
{
    int at = self->count++;
    for (; at > 0 && self->tensors[at - 1].offset > added->offset; at--)
        self->tensors[at] = self->tensors[at - 1];
    self->tensors[at] = *added;
    if (at < self->set_aside) {
        self->set_aside++;
        self->floor = fg_max(self->floor, added->offset + added->bytes);
    }
}

static void remove_dead(heap *self, int step)
{
    if (++self->turns > self->set_aside / SEARCHED)
        *self = (heap){self->tensors, self->count};
    int kept = self->set_aside;
    for (int i = kept; i < self->count; i++)
        if (self->tensors[i].last_step >= step)
            self->tensors[kept++] = self->tensors[i];
    self->count = kept;
    for (; self->set_aside < self->count - SEARCHED; self->set_aside++) {
        const tensor *lowest = &self->tensors[self->set_aside];
        self->floor = fg_max(self->floor, lowest->offset + lowest->bytes);
    }
}

/* Places the tensors in the order given, and gives the bytes that they take. */
static int64_t place(tensor *tensors, int count, bool in_step_order, heap *placed)
{
    int64_t extent = 0;
    *placed = (heap){placed->tensors};
    for (tensor *next = tensors; next < tensors + count; next++) {
        if (in_step_order)
            remove_dead(placed, next->first_step);
        next->offset = find_gap(placed, next);
        insert(placed, next);
        extent = fg_max(extent, next->offset + next->bytes);
    }
    return extent;
}

/* Lists the workspace's tensors in the order of their first steps, with the scratch of each step
 * that others run beside. `numbers` starts as zeros. */
static int list_tensors(const fg_schedule *schedule, int *numbers, tensor *tensors)
{
    int count = 0;
    for (int step = 0; step < schedule->step_count; step++) {
        const fg_step *own = &schedule->steps[step];
        const fg_parts *parts = &own->parts;
        if (fg_step_runs_once(&schedule->layouts, own))
            continue;
        int last = step + own->beside;
        if (own->beside && own->scratch_bytes)
            tensors[count++] =
                (tensor){SCRATCH, step, last, fg_round_up(own->scratch_bytes, ALIGNMENT)};
        for (int i = 0; i < parts->count; i++) {
            for (int slot = 0; slot < parts->list[i].problem->slot_count; slot++) {
                int index = parts->list[i].places[slot].storage;
                const fg_storage *storage = &schedule->layouts.storages[index];
                if (storage->kind != FG_STORAGE_WORKSPACE)
                    continue;
                if (!numbers[index]) {
                    tensors[count] =
                        (tensor){index, step, step, fg_round_up(storage->bytes, ALIGNMENT)};
                    numbers[index] = ++count;
                }
                tensor *used = &tensors[numbers[index] - 1];
                used->last_step = (int)fg_max(used->last_step, last);
            }
        }
    }
    return count;
}

static int compare_sizes(const void *a, const void *b)
{
    const tensor *first = a, *second = b;
    if (first->bytes != second->bytes)
        return first->bytes > second->bytes ? -1 : 1;
    return first->first_step != second->first_step ? first->first_step - second->first_step
                                                   : first->storage - second->storage;
}

static int64_t *offset_of(fg_schedule *schedule, const tensor *own)
{
    return own->storage == SCRATCH ? &schedule->steps[own->first_step].scratch_offset
                                   : &schedule->layouts.storages[own->storage].offset;
}

/* Gives the end of the highest scratch. The tensors' offsets are their storages'. */
static int64_t place_scratch(fg_schedule *schedule, const tensor *tensors, int count, heap *live)
{
    int64_t extent = 0;
    *live = (heap){live->tensors};
    for (int index = 0, next = 0; index < schedule->step_count; index++) {
        remove_dead(live, index);
        for (; next < count && tensors[next].first_step == index; next++) {
            tensor born = tensors[next];
            born.offset = *offset_of(schedule, &born);
            insert(live, &born);
        }
        fg_step *step = &schedule->steps[index];
        if (!step->scratch_bytes || step->beside || fg_step_runs_once(&schedule->layouts, step))
            continue;
        step->scratch_offset = find_gap(live, &(tensor){0, index, index, step->scratch_bytes});
        extent = fg_max(extent, step->scratch_offset + step->scratch_bytes);
    }
    return extent;
}

/* In the order of the steps, a small tensor can split the room that a later, large one needs.
 * Placing the largest first avoids that, and is usually but not always tighter. */
static fg_status assign(fg_schedule *schedule, bool with_scratch, fg_arena *scratch, int64_t *bytes)
{
    fg_layouts *layouts = &schedule->layouts;
    int *numbers = FG_NEW(scratch, int, layouts->storage_count);
    tensor *tensors = fg_arena_take(
        scratch, (size_t)(layouts->storage_count + schedule->step_count) * sizeof *tensors);
    if (!numbers || !tensors)
        return fg_out_of_memory();
    int count = list_tensors(schedule, numbers, tensors);
    tensor *by_size = fg_arena_copy(scratch, tensors, (size_t)count * sizeof *tensors);
    heap placed = {FG_NEW(scratch, tensor, count)};
    if (!by_size || !placed.tensors)
        return fg_out_of_memory();
    const tensor *chosen = tensors;
    *bytes = place(tensors, count, true, &placed);
    if (count <= MOST_TENSORS_BY_SIZE) {
        qsort(by_size, (size_t)count, sizeof *by_size, compare_sizes);
        int64_t extent = place(by_size, count, false, &placed);
        chosen = extent < *bytes ? by_size : tensors;
        *bytes = fg_min(*bytes, extent);
    }
    for (int i = 0; i < count; i++)
        *offset_of(schedule, &chosen[i]) = chosen[i].offset;
    if (with_scratch)
        *bytes = fg_max(*bytes, place_scratch(schedule, tensors, count, &placed));
    return FG_OK;
}

fg_status fg_memory_assign(fg_schedule *schedule, bool with_scratch, int64_t *bytes)
{
    fg_arena scratch = {schedule->layouts.arena->host};
    fg_status status = assign(schedule, with_scratch, &scratch, bytes);
    fg_arena_release(&scratch);
    return status;
}
