/* The parts of hipRTC, comgr and NVRTC that compiler.c uses, declared without their headers. */
#pragma once

#include "engine/gpu/library.h"

/* hipRTC and NVRTC agree but for their prefixes and their word for a code object. */
#define FG_COMPILER_FUNCTIONS(X)                                                \
    X(unsigned, Version, (int *, int *))                                        \
    X(const char *, GetErrorString, (unsigned))                                 \
    X(unsigned, CreateProgram,                                                  \
      (fg_program **, const char *, const char *, int, fg_strings, fg_strings)) \
    X(unsigned, DestroyProgram, (fg_program **))                                \
    X(unsigned, CompileProgram, (fg_program *, int, fg_strings))                \
    X(unsigned, GetProgramLogSize, (fg_program *, size_t *))                    \
    X(unsigned, GetProgramLog, (fg_program *, char *))

#define FG_CODE_FUNCTIONS(X, word)                         \
    X(unsigned, Get##word##Size, (fg_program *, size_t *)) \
    X(unsigned, Get##word, (fg_program *, char *))

/* The test that reads the vendors' headers takes these from them. */
#ifndef FG_VENDOR_COMPILER_TYPES
typedef struct fg_program fg_program;
typedef const char *const *fg_strings;
typedef struct fg_comgr_node {
    uint64_t handle;
} fg_comgr_node;
#endif

#define FG_COMGR_FUNCTIONS(X)                                                \
    X(void, amd_comgr_get_version, (size_t *, size_t *))                     \
    X(unsigned, amd_comgr_get_isa_count, (size_t *))                         \
    X(unsigned, amd_comgr_get_isa_name, (size_t, const char **))             \
    X(unsigned, amd_comgr_get_isa_metadata, (const char *, fg_comgr_node *)) \
    X(unsigned, amd_comgr_destroy_metadata, (fg_comgr_node))

#define FG_NVRTC_FUNCTIONS(X)                       \
    X(unsigned, nvrtcGetNumSupportedArchs, (int *)) \
    X(unsigned, nvrtcGetSupportedArchs, (int *))
