/* Which links the chains' kernels take, and what they need of a unit. */
#include <string.h>

#include "base/integer.h"
#include "kernels/gpu/chain/links.h"

enum { MAX_CHANNELS = 8192, MAX_SIDE = 1 << 20 };

static bool check_link(const fg_problem *link, fg_dtype type, fg_reason *why)
{
    const fg_window *window = &link->conv.window;
    if (link->anchor != FG_ANCHOR_CONV)
        return fg_refuse(why, "needs convolutions alone");
    if (fg_dtype_size(type) != 2 || link->slots[FG_SLOT_X].dtype != type ||
        !fg_is_float(link->slots[fg_problem_result(link)].dtype) ||
        (link->conv.groups == 1 && link->slots[FG_SLOT_W].dtype != type))
        return fg_refuse(why, "needs one 16-bit type throughout");
    if (!link->slots[FG_SLOT_W].constant)
        return fg_refuse(why, "needs constant weights");
    if (window->input[0] > 1 || window->kernel[0] > 1 || window->output[0] > 1 || window->pad[0])
        return fg_refuse(why, "needs one or two spatial axes");
    for (int axis = 1; axis < FG_SPATIAL; axis++)
        if (fg_max(window->input[axis], window->output[axis]) > MAX_SIDE)
            return fg_refuse(why, "needs sides of at most %d", MAX_SIDE);
    return fg_max(link->shape[FG_AXIS_C], link->conv.channels) <= MAX_CHANNELS ||
           fg_refuse(why, "needs at most %d channels", MAX_CHANNELS);
}

bool fg_links_apply(const fg_task *task, fg_reason *why)
{
    if (task->target->matrix == FG_MATRIX_NONE)
        return fg_refuse(why, "needs matrix units");
    int slots = 2;
    for (int i = 0; i < task->chain->count; i++) {
        if (!check_link(task->chain->links[i], task->problem->slots[FG_SLOT_X].dtype, why))
            return false;
        for (int slot = FG_SLOT_W + 1; slot < task->chain->links[i]->slot_count; slot++)
            slots += slot == task->chain->fed[i] || !fg_chain_carries(task->chain, i, slot);
    }
    return slots <= FG_MAX_SLOTS ||
           fg_refuse(why, "needs at most %d tensors in the epilogues", FG_MAX_SLOTS - 2);
}

bool fg_link_is_pointwise(const fg_problem *link)
{
    bool pointwise = link->conv.groups == 1;
    for (int axis = 0; axis < FG_SPATIAL; axis++)
        pointwise &= fg_window_is_pointwise(&link->conv.window, axis);
    return pointwise;
}

bool fg_link_projects(const fg_problem *link)
{
    return fg_link_is_pointwise(link) && fg_product(link->conv.window.stride, FG_SPATIAL) == 1;
}

unsigned fg_link_vectors(const fg_problem *link)
{
    unsigned vector_slots = 0, loads = fg_expr_slots(&link->after, FG_LOAD);
    for (int slot = 0; slot < link->slot_count; slot++) {
        const fg_operand *operand = &link->slots[slot];
        bool vector = loads >> slot & 1 && operand->constant && operand->dtype == FG_F32;
        for (int axis = 0; axis < link->rank; axis++)
            vector &= axis == FG_AXIS_C || !operand->strides[axis];
        vector_slots |= (unsigned)vector << slot;
    }
    return vector_slots;
}

double fg_link_length(const fg_problem *link) { return fg_gpu_expr_length(&link->after); }

/* A wave's products, and its operands, of which pixels need addresses besides. */
static int burden(fg_tile_share share)
{
    return 4 * share.rows * share.columns + 3 * share.rows + 2 * share.columns;
}

fg_tile_share fg_share_tiles(int rows, int columns, int waves)
{
    fg_tile_share best = {0};
    for (int down = 1; down <= waves && down <= rows; down++) {
        int across = waves / down;
        fg_tile_share share = {down, (rows + down - 1) / down, (columns + across - 1) / across};
        if (!best.down || burden(share) < burden(best))
            best = share;
    }
    return best;
}

/* The registers that a thread may have when a unit holds so many work-groups. */
static int register_room(const fg_target *target, int threads, int groups)
{
    int registers = target->unit_registers / (target->matrix_unit.own_accumulators ? 2 : 1);
    int waves_in_quarter = (threads / target->wave * groups + 3) / 4;
    return (int)fg_min(registers / 4 / target->wave / waves_in_quarter / 8 * 8, 240);
}

bool fg_chunking_settle(const fg_task *task, int kept, int working, fg_chunking *chunking)
{
    enum { RESERVED_BYTES = 1024, MOST_THREADS = 1536, MOST_GROUPS = 8 };
    enum { ADDRESS_REGISTERS = 16, EARLY_REGISTERS = 20 };
    const fg_target *target = task->target;
    const fg_problem *last = task->chain->links[task->chain->count - 1];
    int threads = chunking->threads, filters = chunking->filters;
    chunking->project_rows = FG_LINK_TILE * fg_tiles_in(filters);
    chunking->vectors_at = chunking->shared_bytes;
    int vectors = filters ? __builtin_popcount(fg_link_vectors(last)) : 0;
    chunking->shared_bytes += 4 * FG_LINK_TILE * fg_tiles_in(filters) * vectors;
    chunking->join_at = chunking->shared_bytes;
    if (filters && chunking->splits > 1)
        chunking->shared_bytes +=
            16 + 16 * (int)fg_round_up(chunking->pixels * ((filters + 3) / 4), chunking->splits);
    if (chunking->shared_bytes > target->shared_bytes || chunking->groups > INT32_MAX / threads)
        return false;
    if (filters) {
        fg_tile_share *share = &chunking->project;
        *share = fg_share_tiles(fg_tiles_in(chunking->pixels), fg_tiles_in(filters),
                                threads / target->wave);
        chunking->fetches_early = chunking->splits > 1
                                      ? chunking->pixels * filters <= 4 * chunking->splits * threads
                                      : share->rows * share->columns <= 2;
        kept += share->rows * share->columns * FG_LINK_TILE * FG_LINK_TILE / target->wave;
        working = (int)fg_max(working, 8 * vectors + 32 * (last->slot_count - 3 - vectors));
    }
    int registers = ADDRESS_REGISTERS * (1 + last->wide) + kept + working;
    int resident = (int)fg_min(fg_min(MOST_THREADS / threads, MOST_GROUPS),
                               (target->shared_bytes + RESERVED_BYTES) /
                                   (chunking->shared_bytes + RESERVED_BYTES));
    while (resident && register_room(target, threads, resident) < registers)
        resident--;
    chunking->resident = resident;
    chunking->fetches_early &=
        resident && register_room(target, threads, resident) >= registers + EARLY_REGISTERS;
    return resident;
}

int fg_links_offer(const fg_task *task, void (*list_best)(const fg_task *task, fg_shortlist *list),
                   fg_config configs[FG_MAX_CONFIGS])
{
    enum { EACH = 20 };
    int64_t batch = task->problem->conv.batch, above = 1;
    while (above < batch)
        above *= 2;
    fg_problem links[FG_MAX_LINKS];
    fg_chain chain = *task->chain;
    fg_task other = *task;
    other.problem = links;
    other.chain = &chain;
    int count = 0;
    /* A batch of 1 has strides of its own. */
    for (int64_t tried = above; tried == above || (tried == above / 2 && tried > 1); tried /= 2) {
        for (int i = 0; i < chain.count; i++) {
            links[i] = *task->chain->links[i];
            links[i].shape[FG_AXIS_N] = links[i].conv.batch = tried;
            chain.links[i] = &links[i];
        }
        fg_config best[EACH];
        fg_shortlist list = {best, EACH};
        list_best(&other, &list);
        for (int i = 0, earlier = count; i < list.count; i++) {
            bool known = false;
            for (int j = 0; j < earlier; j++)
                known |= !memcmp(&configs[j], &best[i], sizeof *best);
            if (!known)
                configs[count++] = best[i];
        }
    }
    return count;
}
