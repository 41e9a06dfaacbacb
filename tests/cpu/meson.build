foreach name : ['program', 'basic', 'scan', 'grouped']
  test('cpu_' + name, executable('test_cpu_' + name, 'test_' + name + '.c',
    dependencies: support_dep), suite: 'cpu', timeout: 300)
endforeach
