# Each of these files is a program that runs kernels in the simulator.
foreach name : ['direct', 'winograd']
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
