/* Spreads a GPU's steps over streams, so that small independent ones run side by side. */
#pragma once

#include "fusion/step.h"

/* Sets each step's `stream`, `follows` and `beside`, for at most `count` streams. */
fg_status fg_streams_assign(fg_schedule *schedule, int count);
