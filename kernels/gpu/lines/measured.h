/* A norm whose lines the launch before has measured, in parts. */
#pragma once

#include "kernels/gpu/lines/line_parameters.h"
#include "kernels/solver.h"

/* These take a task of FG_ANCHOR_LINES, and a configuration of this many values. */
enum { FG_MEASURED_VALUES = 3 };

void fg_gpu_measured_choose(const fg_task *task, fg_config *config);
bool fg_gpu_measured_holds(const fg_task *task, const fg_config *config);
double fg_gpu_measured_cost(const fg_task *task, const fg_config *config, int64_t parts);
/* `moments` holds an fg_gpu_moments for each part of each line. buffers[i] stands for slot i. */
void fg_gpu_measured_append(const fg_task *task, const fg_config *config, fg_buffer moments,
                            int64_t parts, const fg_buffer *buffers, fg_recipe *recipe);
