# Each of these files is a program that runs kernels in the simulator.
foreach name : ['any_conv', 'attention', 'basic', 'chain', 'direct', 'extremes', 'gemm', 'grouped', 'scan', 'resized',
  'lines', 'matmul', 'winograd']
  test('gpu_' + name, executable('test_gpu_' + name, name + '.c', dependencies: support_dep),
    suite: ['gpu'] + (name == 'extremes' ? ['accuracy'] : [])
      + (name in ['basic', 'extremes', 'resized'] ? [] : ['families']),
    env: simulator_env,
    depends: simulator_libraries, timeout: 600, priority: name in ['extremes', 'winograd'] ? 1 : 0)
endforeach

foreach name : ['selection', 'sources', 'targets']
  test(name, executable('test_' + name, name + '.c', dependencies: support_dep), suite: 'gpu')
endforeach

test('drivers', executable('test_drivers', 'drivers.c', dependencies: [support_dep, simulator_dep],
    c_args: get_option('b_sanitize') == 'address,undefined' ? '-DSANITIZED' : []),
  suite: 'gpu', env: simulator_env, depends: simulator_libraries, timeout: 120)

foreach part : ['HIP', 'HIPRTC', 'COMGR', 'CUDA', 'NVRTC']
  test('headers_' + part.to_lower(), python,
    args: [files('vendor_headers.py'), part, cc.cmd_array()], suite: 'gpu')
endforeach

# These need the real compilers, and say so when they skip.
code_objects = ['-B', files('code_objects.py')]
compiled_targets = ['gfx803', 'gfx900', 'gfx906', 'gfx908', 'gfx90a', 'gfx942', 'gfx1011', 'gfx1012',
  'gfx1030', 'gfx1100', 'gfx1201', 'sm_80', 'sm_90']
foreach turn : range(compiled_targets.length())
  test(compiled_targets[turn], python, suite: 'code-objects', timeout: 600,
    args: [code_objects, 'read', command, compiled_targets[turn], turn.to_string()])
endforeach
foreach target : ['gfx942', 'gfx1100', 'gfx1201']
  test('main_loop_' + target, python, suite: 'code-objects', timeout: 300,
    args: ['-B', files('main_loop.py'), command, target])
endforeach
glanced_targets = ['gfx950', 'gfx1031', 'gfx1032', 'gfx1033', 'gfx1034', 'gfx1035', 'gfx1036',
  'gfx1101', 'gfx1102', 'gfx1103', 'gfx1150', 'gfx1151', 'gfx1152', 'gfx1200',
  'sm_61', 'sm_70', 'sm_88', 'sm_103', 'sm_110', 'sm_121']
test('other_targets', python, args: [code_objects, 'glance', command, glanced_targets],
  suite: 'code-objects', timeout: 300)
test('unknown_targets', python, args: [code_objects, 'refuse', command], suite: 'code-objects')
test('system_compiler', python, args: [code_objects, 'share', command], suite: 'code-objects')
registry = executable('registry', 'registry.c', dependencies: internal_dep)
test('coverage', python, suite: 'code-objects',
  args: [code_objects, 'cover', registry, ','.join(glanced_targets), compiled_targets])
