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
