#include "kernels/gpu/launch.h"

#include <string.h>

#include "base/integer.h"
#include "kernels/gpu/source_files.h"

_Static_assert(sizeof((fg_gpu_tensors *)0)->stride == sizeof(int64_t[FG_MAX_SLOTS][FG_MAX_RANK]),
               "fg_gpu_tensors holds every slot of a problem");

void fg_gpu_define(fg_launch *launch, const char *name, int64_t value)
{
    fg_text_add(&launch->prelude, "#define %s %lld\n", name, (long long)value);
}

void fg_gpu_define_type(fg_launch *launch, const char *name, fg_dtype dtype)
{
    fg_text_add(&launch->prelude, "typedef %s %s;\n", fg_dtype_name(dtype), name);
}

fg_launch *fg_gpu_launch(fg_recipe *recipe, const fg_target *target, bool wide, const char *program,
                         const char *kernel, size_t parameter_bytes)
{
    fg_launch *launch = fg_recipe_launch(recipe, program, kernel, parameter_bytes);
    if (!launch)
        return NULL;
    fg_gpu_define(launch, "FG_AMD", target->vendor == FG_VENDOR_AMD);
    fg_text_add(&launch->prelude, "#define FG_FEATURES 0x%x\n", target->features);
    fg_gpu_define(launch, "FG_WAVE", target->wave);
    fg_gpu_define(launch, "FG_MATRIX", target->matrix);
    fg_gpu_define(launch, "FG_WIDE", wide);
    fg_text_add(&launch->prelude, "#include \"kernels/gpu/device/expression.h\"\n");
    return launch;
}

void fg_gpu_bind_problem(fg_recipe *recipe, fg_launch *launch, const fg_problem *problem,
                         const fg_buffer *buffers, fg_gpu_tensors *tensors)
{
    for (int slot = 0; slot < problem->slot_count; slot++) {
        fg_launch_point(recipe, launch, &tensors->pointer[slot],
                        buffers ? buffers[slot] : fg_slot(slot));
        memcpy(tensors->stride[slot], problem->slots[slot].strides, sizeof tensors->stride[slot]);
    }
    fg_print_problem(problem, &launch->prelude);
}

fg_divisor fg_gpu_divisor(int64_t value)
{
    fg_divisor divisor = {.value = value};
    if (value > INT32_MAX)
        return divisor; /* only 64-bit division meets it */
    while ((INT64_C(1) << divisor.shift) < value)
        divisor.shift++;
    uint64_t excess = (UINT64_C(1) << divisor.shift) - (uint64_t)value;
    divisor.multiplier = (unsigned)((excess << 32) / (uint64_t)value + 1);
    return divisor;
}

fg_gpu_space fg_gpu_cut_space(const fg_problem *problem, const int64_t piece[FG_MAX_RANK])
{
    fg_gpu_space space = {.count = 1};
    for (int axis = 0; axis < problem->rank; axis++) {
        int64_t pieces = fg_divide_up(problem->shape[axis], fg_max(piece[axis], 1));
        space.shape[axis] = problem->shape[axis];
        space.pieces[axis] = fg_gpu_divisor(pieces);
        space.count *= pieces;
    }
    return space;
}

int fg_gpu_pack_width(const fg_problem *problem, unsigned slots, int axis)
{
    int best = 1, limit = 16;
    for (int slot = 0; slot < problem->slot_count; slot++) {
        const fg_operand *operand = &problem->slots[slot];
        bool broadcast = false;
        for (int other = 0; other < problem->rank; other++)
            broadcast |= !operand->strides[other] && problem->shape[other] > 1;
        if (!(slots >> slot & 1) || broadcast)
            continue;
        best = (int)fg_max(best, fg_gpu_pack(problem, slot, axis));
        limit = (int)fg_min(limit, 16 / (int)fg_dtype_size(operand->dtype));
    }
    while (best > limit || (axis > 0 && best > problem->shape[axis]))
        best /= 2;
    return best;
}

fg_gpu_window fg_gpu_window_of(const fg_window *window)
{
    fg_gpu_window copy;
    _Static_assert(sizeof copy == sizeof *window, "the two have the same fields");
    memcpy(&copy, window, sizeof copy);
    return copy;
}

void fg_gpu_spread(fg_launch *launch, int64_t groups, int threads)
{
    launch->grid[0] = (uint32_t)fg_min(groups, fg_gpu_most_groups(threads));
    launch->block[0] = (uint32_t)threads;
    launch->overlaps = true;
    fg_gpu_define(launch, "THREADS", threads);
}

double fg_gpu_stream_cost(const fg_target *target, double bytes, double efficiency)
{
    return target->launch_us + bytes / (target->bytes_rate * efficiency);
}

void fg_gpu_source(const fg_launch *launch, fg_text *source)
{
    const char *path = launch->program;
    const fg_source_files *files = &fg_gpu_source_files;
    for (int i = 0; i < files->count; i++)
        if (!strcmp(strrchr(files->paths[i], '/') + 1, launch->program))
            path = files->paths[i];
    fg_text_add_bytes(source, launch->prelude.data, launch->prelude.length);
    fg_text_add(source, "#include \"%s\"\n", path);
}
