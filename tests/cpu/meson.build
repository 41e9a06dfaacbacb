foreach name : ['amx', 'attention', 'basic', 'chain', 'dense',
    'footprint', 'grouped', 'guard', 'integer', 'program', 'random_conv', 'lines', 'matmul', 'narrow',
    'scan', 'sums', 'winograd']
  test('cpu_' + name, executable('test_cpu_' + name, name + '.c', dependencies: support_dep),
    suite: ['cpu'] + (name in ['guard', 'random_conv', 'sums'] ? ['accuracy'] : []), timeout: 300)
endforeach
