/* Parts of kernel parameters that the host and the device both read. C and C++, no includes. */
#pragma once

/* A problem's slots. Strides are in elements, over the problem's space. */
typedef struct fg_gpu_tensors {
    void *pointer[16];
    long long stride[16][8];
} fg_gpu_tensors;

/* Division by a run-time constant as a multiplication, for dividends below 2^31. */
typedef struct fg_divisor {
    long long value;
    unsigned multiplier, shift;
} fg_divisor;

/* A space cut into equal pieces, which threads or work-groups take by number. */
typedef struct fg_gpu_space {
    long long count; /* of pieces */
    long long shape[8];
    fg_divisor pieces[8]; /* along each axis */
} fg_gpu_space;

/* fg_window, for kernels. */
typedef struct fg_gpu_window {
    long long input[3], output[3], kernel[3], stride[3], dilation[3], pad[3], pad_end[3];
} fg_gpu_window;
