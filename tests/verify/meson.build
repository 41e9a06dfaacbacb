foreach name : ['chain_faults', 'computed', 'excerpts', 'outliers']
  test(name, executable('test_' + name, name + '.c', dependencies: support_dep),
    suite: ['engine'] + (name in ['chain_faults', 'excerpts', 'outliers'] ? ['accuracy'] : []), env: simulator_env,
    depends: simulator_libraries, timeout: 600)
endforeach
