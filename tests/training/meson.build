foreach name : ['batchnorm', 'recurrence']
  test(name, executable('test_' + name, name + '.c', dependencies: support_dep,
      c_args: '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root())),
    suite: ['training', 'families'], env: simulator_env, depends: simulator_libraries, timeout: 300)
endforeach
