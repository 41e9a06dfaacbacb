/* The transform passes of multi-pass Winograd, around the products that multipass.c appends. */
#pragma once

#include "kernels/gpu/winograd/transforms.h"

/* Some of the batch. Its transformed tensors have `channels` and `filters` in each group. */
typedef struct fg_winograd_piece {
    const fg_task *task;
    fg_winograd_form form;
    int64_t channels, filters;
    int64_t first_image, images;
    fg_buffer input, output;
} fg_winograd_piece;

void fg_winograd_append_input(const fg_winograd_piece *piece, fg_recipe *recipe);
void fg_winograd_append_output(const fg_winograd_piece *piece, fg_recipe *recipe);
