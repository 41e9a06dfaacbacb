#include "kernels/gpu/launch.h"

#include <string.h>

#include "kernels/gpu/print.h"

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
    fg_text_add(&launch->prelude,
                target->vendor == FG_VENDOR_AMD ? "#define FG_GENERATION 0x%x\n"
                                                : "#define FG_GENERATION %u\n",
                (unsigned)target->generation);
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

void fg_gpu_source(const fg_launch *launch, fg_text *source)
{
    const char *path = launch->program;
    for (int i = 0; i < fg_source_file_count; i++)
        if (!strcmp(strrchr(fg_source_files[i].path, '/') + 1, launch->program))
            path = fg_source_files[i].path;
    fg_text_add_bytes(source, launch->prelude.data, launch->prelude.length);
    fg_text_add(source, "#include \"%s\"\n", path);
}
