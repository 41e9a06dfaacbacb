/* What libFuzzer calls, and what the targets share. */
#pragma once

#include "fusegraph.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

/* A context that refuses large allocations, since a few bytes can describe a huge tensor. */
fg_context *fuzz_context(void);
/* Ends the process unless a failure has a message and is one that bad input may cause. */
bool fuzz_succeeded(fg_status status);

/* The CPU, and targets for which planning compiles and runs nothing. */
enum { FUZZ_PLACE_COUNT = 3 };
extern const fg_plan_options fuzz_places[FUZZ_PLACE_COUNT];
