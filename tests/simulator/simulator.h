/* The wave simulator stands in for the HIP runtime, hipRTC, the CUDA driver and NVRTC. It builds
 * kernel source for the host and runs each thread as a fiber. The library finds it when ROCM_PATH
 * and CUDA_PATH name this folder in the build tree. It reads, whenever a device is opened:
 *
 *   FUSEGRAPH_SIMULATED_TARGET    such as gfx908 or sm_90; the other vendor has no device
 *   FUSEGRAPH_SIMULATED_UNITS     compute units, so that small problems fill the device
 *   FUSEGRAPH_SIMULATED_DEVICES   how many there are; default 1
 *   FUSEGRAPH_SIMULATED_ROCM      the HIP runtime's version; default 60300000
 *   FUSEGRAPH_SIMULATED_CUDA      the CUDA driver's version; default 13000
 *   FUSEGRAPH_SIMULATED_INTEGRATED  how many of the first devices are integrated
 *   FUSEGRAPH_SIMULATED_KILOHERTZ, _L2_BYTES and, for HIP, _BUS_BITS and _DIES; default: not said
 *
 * and whenever it builds a kernel:
 *
 *   FUSEGRAPH_SIMULATOR_FLAGS     more options for g++, such as "-O2 -g"
 *   FUSEGRAPH_SIMULATOR_CACHE     a folder for built kernels; default: one in the build tree
 *
 * A stream's work runs only when something waits for it, so a missing wait shows. Device and local
 * memory start as NaN. While any stream captures, the calls that the runtimes then refuse fail on
 * every thread and spoil every capture. This header is for tests that look behind the runtime. */
#pragma once

#include <stdbool.h>

typedef struct fg_simulator_counts {
    /* Alive now. */
    long allocations, modules, streams, events, graphs, programs, contexts;
    /* Since the process began. */
    long calls; /* those that can fail, which leaves out the ones that release */
    long launches, compilations, failures;
    long overtakes; /* nodes of graphs that were put out of their order */
    long overlaps;  /* edges of graphs that let a kernel start before the last has ended */
} fg_simulator_counts;

fg_simulator_counts fg_simulator_count(void);
/* The sum of all that is alive. */
long fg_simulator_live(void);

/* Makes the call after the next `calls` fail and, if `persistent`, all later ones. -1 ends it. */
void fg_simulator_fail_after(long calls, bool persistent);
