/* An architecture's features and limits, as plain data. */
#pragma once

#include "base/host.h"
#include "kernels/gpu/device/features.h"

typedef enum fg_vendor { FG_VENDOR_CPU, FG_VENDOR_AMD, FG_VENDOR_NVIDIA } fg_vendor;

/* What a set of matrix instructions takes, as gemm/matrix.h uses it. All zeros without one. */
typedef struct fg_matrix_unit {
    int step_bytes;        /* of the sum in one step of a 16 x 16 tile */
    int operand_registers; /* a lane's share of one operand of a step */
    bool own_accumulators; /* half of the registers can hold nothing but its sums */
    /* Rates, as multiples of the f16 rate; 0 for a type that it cannot multiply. */
    double bf16, i8, f32, tf32;
} fg_matrix_unit;

/* Where MIOpen's choices are the only evidence of what runs fastest; see preference.h. */
typedef enum fg_rules { FG_RULES_NONE, FG_RULES_MIOPEN, FG_RULES_MIOPEN_GFX803 } fg_rules;

typedef struct fg_target {
    char name[48]; /* in full: "gfx90a:sramecc+:xnack-", "sm_90", "cpu" */
    fg_vendor vendor;
    /* The name's number, as compilers list it: 0x90a or 0x1100 for AMD, 80 or 90 for NVIDIA. It
     * says nothing of what the target has. */
    int generation;
    bool listed;       /* false for a GPU known only by name, whose figures are guesses */
    bool xnack;        /* the name says xnack+ */
    unsigned features; /* of a GPU, from features.h */
    int matrix;        /* an FG_MATRIX_ of features.h */
    fg_matrix_unit matrix_unit;
    fg_rules rules;
    int wave;           /* lanes */
    int units;          /* compute units or multiprocessors; on the CPU, threads */
    int shared_bytes;   /* the most shared memory (LDS) one work-group may have */
    int unit_registers; /* 32-bit vector registers in one unit, over all lanes */
    /* Nominal rates of the whole device for cost models, each per microsecond. */
    double bytes_rate;  /* main memory */
    double vector_rate; /* f32 operations; a multiply-add is two */
    double matrix_rate; /* f16 operations on the matrix units; 0 without them */
    double wave_share;  /* of that, what one wave's instructions reach: the rest needs wgmma */
    double launch_us;
    unsigned cpu_features;      /* fg_cpu_feature bits, after the mask */
    bool quick_bf16;            /* its dot product of bf16 pairs beats two of f32 */
    int64_t l1_bytes, l2_bytes; /* CPU: for one core; GPU: l2 of the row's card */
    /* Kernel source must not follow these, nor the units and rates, which differ between cards. */
    int64_t card_l2_bytes; /* over all dies */
    int dies;
    int driver_release; /* CUDA's major version in the card's driver; 0 for any other target */
} fg_target;

/* Whether it has every one of the features. */
static inline bool fg_target_has(const fg_target *target, unsigned features)
{
    return (target->features & features) == features;
}

/* Reads "gfx90a:xnack+", "sm_90" or "sm_90a", in any letter case. */
fg_status fg_target_parse(const char *name, fg_target *target);
/* For a card with more or fewer units than its architecture's row; the rates follow. */
void fg_target_set_units(fg_target *target, int units);

/* What a runtime says of one card. Zero stands for what it does not say. */
typedef struct fg_card {
    int units, dies;
    int kilohertz;                  /* of the units, at their peak */
    int bus_bits, memory_kilohertz; /* the second only if memory makes two transfers a cycle */
    int die_l2_bytes;
} fg_card;

/* Replaces the row's figures in a target that was just parsed. */
void fg_target_fit(fg_target *target, const fg_card *card);
/* Writes what the cost models know of it, as "units=132 bytes_rate=3352320 ...". */
void fg_target_figures(const fg_target *target, char *text, size_t room);
/* This machine's processor under the host's thread count and feature mask. */
void fg_target_cpu(const fg_host *host, fg_target *target);
/* Takes AMX from a target unless it is wanted and the system permits it. Asking makes every signal
 * frame of the process larger. */
void fg_target_claim_amx(fg_target *target, bool wanted);
/* The names of the listed GPUs; NULL past the last. */
const char *fg_target_listed(int index);
