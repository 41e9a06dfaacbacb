#include "kernels/target.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "base/integer.h"

enum { XNACK = 1, SRAMECC = 2 };

/* An architecture, with the maker's published figures for the card named beside it. */
typedef struct row {
    const char *name;
    unsigned modes; /* the suffixes that its name may take */
    fg_matrix matrix;
    int units, shared_kib, unit_registers, l2_kib;
    double terabytes, vector_teraflops, matrix_teraflops; /* each second */
} row;

/* From gfx10 on, a unit is a work-group processor (two compute units), as the runtime counts. */
static const row rows[] = {
    {"gfx803", 0, FG_MATRIX_NONE, 64, 64, 65536, 2048, 0.512, 8.2, 0},                /* MI8 */
    {"gfx900", XNACK, FG_MATRIX_NONE, 64, 64, 65536, 4096, 0.484, 12.3, 0},           /* MI25 */
    {"gfx906", XNACK | SRAMECC, FG_MATRIX_NONE, 60, 64, 65536, 4096, 1.024, 13.3, 0}, /* MI50 */
    {"gfx908", XNACK | SRAMECC, FG_MATRIX_CDNA1, 120, 64, 131072, 8192, 1.23, 23.1,
     185}, /* MI100 */
    {"gfx90a", XNACK | SRAMECC, FG_MATRIX_CDNA2, 104, 64, 131072, 8192, 1.64, 22.6,
     181}, /* MI210 */
    {"gfx942", XNACK | SRAMECC, FG_MATRIX_CDNA3, 304, 64, 131072, 32768, 5.3, 82,
     1307},                                                                  /* MI300X */
    {"gfx1011", XNACK, FG_MATRIX_NONE, 18, 64, 131072, 4096, 0.512, 7.4, 0}, /* Pro V520 */
    {"gfx1012", XNACK, FG_MATRIX_NONE, 11, 64, 131072, 2048, 0.224, 5.2, 0}, /* RX 5500 XT */
    {"gfx1030", 0, FG_MATRIX_NONE, 40, 64, 131072, 4096, 0.512, 23, 0},      /* RX 6900 XT */
    {"gfx1100", 0, FG_MATRIX_WMMA11, 48, 64, 196608, 6144, 0.96, 61, 123},   /* RX 7900 XTX */
    {"gfx1201", 0, FG_MATRIX_WMMA12, 32, 64, 196608, 8192, 0.64, 48.7, 195}, /* RX 9070 XT */
    {"sm_75", 0, FG_MATRIX_NONE, 40, 64, 65536, 4096, 0.32, 8.1, 0},         /* T4 */
    {"sm_80", 0, FG_MATRIX_MMA, 108, 163, 65536, 40960, 2.04, 19.5, 312},    /* A100 */
    {"sm_86", 0, FG_MATRIX_MMA, 72, 99, 65536, 6144, 0.6, 31.2, 125},        /* A10 */
    {"sm_87", 0, FG_MATRIX_MMA, 16, 163, 65536, 4096, 0.205, 5.3, 43},       /* AGX Orin */
    {"sm_89", 0, FG_MATRIX_MMA, 128, 99, 65536, 73728, 1.01, 82.6, 165},     /* RTX 4090 */
    {"sm_90", 0, FG_MATRIX_MMA, 132, 227, 65536, 51200, 3.35, 67, 989},      /* H100 */
    {"sm_100", 0, FG_MATRIX_MMA, 148, 227, 65536, 129024, 8, 75, 1100},      /* B200, mma.sync */
    {"sm_120", 0, FG_MATRIX_MMA, 170, 99, 65536, 98304, 1.79, 105, 210},     /* RTX 5090 */
};

/* What any GPU of either maker has. */
static const row unlisted_amd = {"", XNACK | SRAMECC, FG_MATRIX_NONE, 64, 64, 65536, 4096, 1, 20,
                                 0};
static const row unlisted_nvidia = {"", 0, FG_MATRIX_NONE, 64, 48, 65536, 4096, 1, 20, 0};

const char *fg_target_listed(int index)
{
    return index >= 0 && index < FG_COUNT(rows) ? rows[index].name : NULL;
}

/* Reads the architecture at the start of `text`. Gives what follows it, or NULL. */
static const char *read_architecture(const char *text, fg_target *target)
{
    bool amd = !strncmp(text, "gfx", 3);
    if (!amd && strncmp(text, "sm_", 3) != 0)
        return NULL;
    const char *digits = text + 3;
    size_t count = strspn(digits, amd ? "0123456789abcdef" : "0123456789");
    size_t fewest = amd ? 3 : 2;
    if (count < fewest || count > fewest + 1 || *digits < '1' || *digits > '9')
        return NULL;
    target->vendor = amd ? FG_VENDOR_AMD : FG_VENDOR_NVIDIA;
    target->generation = (int)strtol(digits, NULL, amd ? 16 : 10);
    target->hopper = !amd && target->generation == 90;
    memcpy(target->name, text, 3 + count);
    return digits + count + (target->hopper && digits[count] == 'a');
}

static const row *find_row(fg_target *target)
{
    for (int i = 0; i < FG_COUNT(rows); i++) {
        if (!strcmp(rows[i].name, target->name)) {
            target->listed = true;
            return &rows[i];
        }
    }
    return target->vendor == FG_VENDOR_AMD ? &unlisted_amd : &unlisted_nvidia;
}

/* Appends the suffixes to the name in the order that the runtime gives them. */
static fg_status read_modes(const char *name, const char *text, unsigned allowed, fg_target *target)
{
    static const struct {
        unsigned bit;
        const char *word;
    } modes[] = {{SRAMECC, ":sramecc"}, {XNACK, ":xnack"}};
    size_t unread = strlen(text);
    for (int i = 0; i < FG_COUNT(modes); i++) {
        const char *found = strstr(text, modes[i].word);
        size_t length = strlen(modes[i].word);
        if (!found || (found[length] != '+' && found[length] != '-'))
            continue;
        if (!(allowed & modes[i].bit))
            return fg_fail(FG_ERROR_ARGUMENT, "target '%s': this architecture has no %s mode", name,
                           modes[i].word + 1);
        strncat(target->name, found, length + 1);
        target->xnack |= modes[i].bit == XNACK && found[length] == '+';
        unread -= length + 1;
    }
    if (unread)
        return fg_fail(FG_ERROR_ARGUMENT,
                       "target '%s': cannot read '%s'; an AMD name may end in :sramecc and :xnack, "
                       "once each, with + or -",
                       name, text);
    return FG_OK;
}

static void apply_row(const row *figures, fg_target *target)
{
    bool amd = target->vendor == FG_VENDOR_AMD;
    target->matrix = figures->matrix;
    target->wave = amd && target->generation < 0x1000 ? 64 : 32;
    target->units = figures->units;
    target->shared_bytes = figures->shared_kib * 1024;
    target->unit_registers = figures->unit_registers;
    target->l2_bytes = (int64_t)figures->l2_kib * 1024;
    target->bytes_rate = figures->terabytes * 1e6;
    target->vector_rate = figures->vector_teraflops * 1e6;
    target->matrix_rate = figures->matrix_teraflops * 1e6;
    target->launch_us = amd ? 3 : 1.5;
}

fg_status fg_target_parse(const char *name, fg_target *target)
{
    fg_target parsed;
    memset(&parsed, 0, sizeof parsed);
    char lower[sizeof parsed.name] = {0};
    size_t length = strlen(name);
    for (size_t i = 0; i < length && length < sizeof lower; i++)
        lower[i] = (char)tolower((unsigned char)name[i]);
    const char *suffixes = read_architecture(lower, &parsed);
    if (!suffixes)
        return fg_fail(
            FG_ERROR_ARGUMENT,
            "unknown target '%s'; expected a name such as gfx908, gfx90a:xnack+ or sm_90", name);
    const row *figures = find_row(&parsed);
    FG_TRY(read_modes(name, suffixes, figures->modes, &parsed));
    apply_row(figures, &parsed);
    memcpy(target, &parsed, sizeof parsed);
    return FG_OK;
}

void fg_target_set_units(fg_target *target, int units)
{
    if (units < 1)
        return;
    target->vector_rate *= (double)units / target->units;
    target->matrix_rate *= (double)units / target->units;
    target->units = units;
}

static unsigned processor_features(void)
{
    unsigned features = 0;
#if defined(__x86_64__)
    /* Not every compiler's __builtin_cpu_supports knows F16C. */
    unsigned eax, ebx, ecx, edx;
    bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
    if (f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        features |= FG_CPU_AVX2;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        features |= FG_CPU_AVX512;
    if (__builtin_cpu_supports("avx512vnni"))
        features |= FG_CPU_VNNI;
    if (__builtin_cpu_supports("avx512bf16"))
        features |= FG_CPU_BF16;
#endif
    return features;
}

/* Zen 4 takes two cycles over a 512-bit vector. */
static int pipe_lanes(void)
{
#if defined(__x86_64__)
    enum { ZEN_3_AND_4 = 0xa }; /* the extended family */
    unsigned eax, ebx, ecx, edx;
    if (__builtin_cpu_is("amd") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) &&
        (eax >> 20 & 0xff) == ZEN_3_AND_4)
        return 8;
#endif
    return 16;
}

static int64_t cache_bytes(int level, int64_t usual)
{
    long bytes = sysconf(level);
    return bytes > 0 ? bytes : usual;
}

void fg_target_cpu(const fg_host *host, fg_target *target)
{
    /* Each level's kernels use the level below, so masking one masks those above it. */
    unsigned features = processor_features() & ~host->options.masked_cpu_features;
    if (!(features & FG_CPU_AVX2))
        features = 0;
    if (!(features & FG_CPU_AVX512))
        features &= FG_CPU_AVX2;
    int lanes = features & FG_CPU_AVX512 ? 16 : features & FG_CPU_AVX2 ? 8 : 4;
    int threads = host->options.threads;
    const double cycles = 3600; /* in a microsecond */

    memset(target, 0, sizeof *target);
    strcpy(target->name, "cpu");
    target->vendor = FG_VENDOR_CPU;
    target->listed = true;
    target->wave = lanes;
    target->units = threads;
    target->cpu_features = features;
    target->l1_bytes = cache_bytes(_SC_LEVEL1_DCACHE_SIZE, 32768);
    target->l2_bytes = cache_bytes(_SC_LEVEL2_CACHE_SIZE, 524288);
    /* Two vector pipes a core, with fused multiply-adds from AVX2 on. */
    target->vector_rate =
        cycles * threads * (double)fg_min(lanes, pipe_lanes()) * (features ? 4 : 2);
    target->bytes_rate = 16000.0 * (double)fg_min(threads, 8);
    target->launch_us = threads > 1 ? 2 : 0.1;
}
