# Gives simulator_env and simulator_libraries to tests that run GPU kernels, and simulator_dep to
# those that call simulator.h. Where the simulator cannot be built, they find no GPU.
simulator_env = environment({'ROCM_PATH': meson.current_build_dir(),
  'CUDA_PATH': meson.current_build_dir()})
# LeakSanitizer misreads the thread-local storage of loaded kernels, and then crashes at exit.
simulator_env.append('ASAN_OPTIONS', 'intercept_tls_get_addr=0')
simulator_libraries = []
simulator_dep = disabler()

host_compiler = find_program('g++', required: false)
if host_machine.cpu_family() != 'x86_64' or not host_compiler.found() or run_command(host_compiler,
    '-dumpversion', check: true).stdout().strip().version_compare('<12')
  warning('The wave simulator needs x86-64 and g++ 12 or later')
  subdir_done()
endif

# Kernels are sanitized with the library. The simulator is not, because it switches stacks.
kernel_flags = '-O0'
if get_option('b_sanitize').contains('address')
  kernel_flags += ' -g1 -fsanitize=address --param=asan-use-after-return=0'
endif
if get_option('b_sanitize').contains('undefined')
  kernel_flags += ' -fsanitize=alignment,bounds,shift-exponent,integer-divide-by-zero'
  kernel_flags += ' -fno-sanitize-recover=all'
endif
unsanitized = ['-fno-sanitize=all', '-O2']

simulator_targets = static_library('simulator_targets', '../../base/status.c',
  '../../kernels/target.c', c_args: unsanitized, include_directories: headers, pic: true)
simulator = shared_library('simulator',
  'compiler.c', 'fiber.c', 'lanes.c', 'matrix.c', 'memory.c', 'modules.c', 'runtime.c',
  'streams.c', 'waves.c',
  c_args: unsanitized + [
    '-DCOMPILER="@0@"'.format(host_compiler.full_path()),
    '-DKERNEL_FLAGS="@0@"'.format(kernel_flags),
    '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root()),
    '-DCACHE_FOLDER="@0@"'.format(meson.current_build_dir() / 'cache')],
  # Kernels find the mathematical functions through this library.
  link_args: ['-Wl,--exclude-libs,ALL', '-Wl,--push-state,--no-as-needed,-lm,--pop-state'],
  link_with: simulator_targets, include_directories: headers,
  dependencies: [dependency('libxxhash'), dependency('threads'), dependency('dl')])
simulator_dep = declare_dependency(link_with: simulator, include_directories: headers)
subdir('lib')
alias_target('simulator', simulator_libraries)
