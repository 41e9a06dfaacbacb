sources += files('chain.c', 'preference.c', 'problem.c', 'recipe.c', 'registry.c', 'solver.c', 'target.c',
  'winograd.c')
sources += files('epilogue.c', 'lines.c', 'packing.c', 'scan.c')
subdir('cpu')
subdir('gpu')

instruction_sets = {'portable': []}
if host_machine.cpu_family() == 'x86_64'
  avx2_flags = ['-mavx2', '-mfma', '-mf16c']
  avx512_flags = avx2_flags + ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl']
  instruction_sets += {'avx2': avx2_flags, 'avx512': avx512_flags}
elif host_machine.cpu_family() == 'aarch64'
  instruction_sets += {'neon': []}
endif
foreach isa, flags : instruction_sets
  if get_option('fuzz')
    flags += ['-fno-sanitize=all']  # the fuzzers only plan, and these are slow to instrument
  endif
  if get_option('b_sanitize') == 'address,undefined'
    # These are slow to compile and to run. AddressSanitizer still finds any access that they spoil.
    flags += ['-fno-sanitize=null,object-size,pointer-overflow']
  endif
  # A sanitizer has nothing to watch in kernels that this processor cannot run.
  if isa == 'avx512' and get_option('b_sanitize') != 'none' and not meson.is_cross_build()
    if cc.run('int main(void) { return !__builtin_cpu_supports("avx512f"); }').returncode() != 0
      flags += ['-O0', '-g0', '-fno-sanitize=all', '-Wno-maybe-uninitialized']
    endif
  endif
  # Where there are others, few processors take the portable kernels, so they are kept small.
  lean = isa == 'portable' and instruction_sets.keys().length() > 1 and get_option('optimization') == '3'
  if lean
    flags += ['-DFG_LEAN']
    flags += cc.get_supported_arguments('-fno-align-functions', '-fno-align-jumps',
      '-fno-align-loops', '-fno-asynchronous-unwind-tables')
  endif
  kernel_libraries += static_library('kernels_' + isa, cpu_kernel_sources,
    c_args: flags + ['-DFG_ISA=' + isa, '-DFG_ISA_HEADER="kernels/cpu/isa/@0@.h"'.format(isa)],
    override_options: lean ? ['optimization=2'] : [],
    include_directories: headers, gnu_symbol_visibility: 'hidden', pic: true)
endforeach
