support_dep = declare_dependency(dependencies: [internal_dep, cmocka],
  link_with: static_library('support', 'fixture.c', 'harness.c',
    dependencies: [internal_dep, cmocka]))
