foreach name : ['codes', 'halves']
  test(name, executable('test_' + name, name + '.c', dependencies: rewriting_dep),
    suite: 'quantized', env: simulator_env, depends: simulator_libraries, timeout: 300)
endforeach
