# Each of these files is a program that runs kernels in the simulator.
foreach name : ['any_conv', 'basic', 'direct', 'grouped', 'scan', 'winograd']
  test('gpu_' + name, executable('test_gpu_' + name, name + '.c', dependencies: support_dep),
    suite: 'gpu', env: simulator_env, depends: simulator_libraries, timeout: 600)
endforeach

foreach name : ['selection', 'targets']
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
foreach target : ['gfx803', 'gfx900', 'gfx906', 'gfx908', 'gfx90a', 'gfx942', 'gfx1011', 'gfx1012',
                  'gfx1030', 'gfx1100', 'gfx1201', 'sm_80', 'sm_90']
  test(target, python, args: [files('code_objects.py'), command, target], suite: 'code-objects',
    timeout: 600)
endforeach
