/* The instruction sets, and choosing among the copies of a kernel that simd.h describes. A new one
 * is a row here, a header in isa/, and its compiler flags in kernels/meson.build. */
#pragma once

#include "base/integer.h"
#include "kernels/target.h"

typedef struct fg_isa_row {
    unsigned features;  /* that its kernels need */
    unsigned extras;    /* that they use where the processor has them too */
    int lanes;          /* of 32 bits */
    int panel_vectors;  /* as many as leave a tile, a line of B and a word of A in registers */
    int unrolled_lines; /* of B, in a turn of the micro-kernel: enough work to hide the loop */
    bool masks;         /* it loads and stores part of a vector as quickly as the whole */
    bool streams;       /* it has stores that bypass the caches */
    int narrower;       /* an instruction set with shorter vectors that may be quicker, or -1 */
} fg_isa_row;

/* The name and then the row, from the slowest to the fastest. */
/* clang-format off */
#if defined(__x86_64__)
#define FG_VECTOR_ISAS(DO, given) \
    DO(given, avx2, FG_CPU_AVX2, 0, 8, 2, 4, false, true, -1) \
    DO(given, avx512, FG_CPU_AVX2 | FG_CPU_AVX512, FG_CPU_VNNI | FG_CPU_BF16 | FG_CPU_AMX, 16, 4, \
       1, true, true, fg_isa_avx2)
#elif defined(__aarch64__)
#define FG_VECTOR_ISAS(DO, given) \
    DO(given, neon, FG_CPU_NEON, FG_CPU_DOTPROD | FG_CPU_I8MM, 4, 4, 1, false, false, -1)
#else
#define FG_VECTOR_ISAS(DO, given)
#endif
#define FG_ISAS(DO, given) \
    DO(given, portable, 0, 0, 4, 2, 1, false, false, -1) FG_VECTOR_ISAS(DO, given)
/* clang-format on */

enum { FG_MOST_LANES = 16 }; /* in any row */

#define FG_ISA_ENUMERATOR(unused, name, ...) fg_isa_##name,
typedef enum fg_isa { FG_ISAS(FG_ISA_ENUMERATOR, ) FG_ISA_COUNT } fg_isa;

#define FG_ISA_ROW(unused, name, ...) {__VA_ARGS__},
static inline const fg_isa_row *fg_isa_describe(fg_isa isa)
{
    static const fg_isa_row rows[] = {FG_ISAS(FG_ISA_ROW, )};
    return &rows[isa];
}

/* The fastest that needs no more than these features. */
static inline fg_isa fg_isa_within(unsigned features)
{
    fg_isa isa = FG_ISA_COUNT - 1;
    while (isa > fg_isa_portable && fg_isa_describe(isa)->features & ~features)
        isa--;
    return isa;
}

static inline fg_isa fg_isa_of(const fg_target *target)
{
    return fg_isa_within(target->cpu_features);
}

static inline int fg_isa_lanes(fg_isa isa) { return fg_isa_describe(isa)->lanes; }

/* FG_DECLARE_KERNEL(type, name) declares each copy of a function or table. FG_PICK(isa, name) is
 * the address of one, and FG_PICK_NAME its symbol. */
#define FG_ISA_DECLARATOR(kernel, name, ...) , kernel##_##name
#define FG_ISA_ADDRESS(kernel, name, ...) &kernel##_##name,
#define FG_ISA_SYMBOL(kernel, name, ...) #kernel "_" #name,
#define FG_DECLARE_KERNEL(type, name) \
    extern type name##_portable FG_VECTOR_ISAS(FG_ISA_DECLARATOR, name)
#define FG_PICK(isa, name) ((__typeof__(&name##_portable)[]){FG_ISAS(FG_ISA_ADDRESS, name)})[isa]
#define FG_PICK_NAME(isa, name) ((const char *const[]){FG_ISAS(FG_ISA_SYMBOL, name)})[isa]
