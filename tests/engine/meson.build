ledger_dep = declare_dependency(dependencies: support_dep,
  compile_args: '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root()),
  link_with: static_library('ledger', 'ledger.c', dependencies: support_dep))
foreach name, extra : {'planner': [], 'fallback': [], 'embedding': [], 'cache': [],
    'chains': [], 'saved': [simulator_dep], 'sizes': [simulator_dep], 'faults': [simulator_dep],
    'constants': [simulator_dep], 'gpu_threads': [simulator_dep], 'host_state': [simulator_dep], 'float_state': [],
    'progress': [simulator_dep], 'streams': [simulator_dep, rewriting_dep]}
  test(name, executable('test_' + name, name + '.c', dependencies: [ledger_dep] + extra),
    suite: 'engine', env: simulator_env, depends: simulator_libraries, timeout: 600)
endforeach

