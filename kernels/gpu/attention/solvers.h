#pragma once

#include "kernels/solver.h"

extern const fg_solver fg_gpu_attention, fg_gpu_attention_hopper;
