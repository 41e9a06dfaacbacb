/* An architecture's features and limits, as plain data. */
#pragma once

#include "base/host.h"

typedef enum fg_vendor { FG_VENDOR_CPU, FG_VENDOR_AMD, FG_VENDOR_NVIDIA } fg_vendor;

/* Kernel source sees these numbers as FG_MATRIX; device/common.h names them. */
typedef enum fg_matrix {
    FG_MATRIX_NONE = 0,
    FG_MATRIX_CDNA1 = 1,  /* gfx908 MFMA */
    FG_MATRIX_CDNA2 = 2,  /* gfx90a */
    FG_MATRIX_CDNA3 = 3,  /* gfx942 */
    FG_MATRIX_WMMA11 = 4, /* gfx11 */
    FG_MATRIX_WMMA12 = 5, /* gfx12 */
    FG_MATRIX_MMA = 6     /* mma.sync, from sm_80 */
} fg_matrix;

typedef struct fg_target {
    char name[48]; /* in full: "gfx90a:sramecc+:xnack-", "sm_90", "cpu" */
    fg_vendor vendor;
    int generation; /* AMD: the digits as hexadecimal, 0x90a or 0x1100; NVIDIA: 80, 90 */
    bool listed;    /* false for a GPU known only by name, which gets the portable kernels */
    bool xnack;     /* the name says xnack+ */
    bool hopper;    /* wgmma and TMA: compiled as sm_90a */
    fg_matrix matrix;
    int wave;           /* lanes */
    int units;          /* compute units or multiprocessors; on the CPU, threads */
    int shared_bytes;   /* the most local memory one work-group may have */
    int unit_registers; /* 32-bit vector registers in one unit, over all lanes */
    /* Nominal rates of the whole device for cost models, each per microsecond. */
    double bytes_rate;  /* main memory */
    double vector_rate; /* f32 operations; a multiply-add is two */
    double matrix_rate; /* f16 operations on the matrix units; 0 without them */
    double launch_us;
    unsigned cpu_features;      /* fg_cpu_feature bits, after the mask */
    int64_t l1_bytes, l2_bytes; /* CPU: for one core; GPU: l2 for the device */
} fg_target;

/* Reads "gfx90a:xnack+", "sm_90" or "sm_90a", in any letter case. */
fg_status fg_target_parse(const char *name, fg_target *target);
/* For a card with more or fewer units than its architecture's row; the rates follow. */
void fg_target_set_units(fg_target *target, int units);
/* This machine's processor under the host's thread count and feature mask. */
void fg_target_cpu(const fg_host *host, fg_target *target);
/* The names of the listed GPUs; NULL past the last. */
const char *fg_target_listed(int index);
