weights = meson.project_source_root() / 'tests/files/data/version1.safetensors'
foreach name : ['graph', 'tensor_file', 'plan']
  executable('fuzz_' + name, name + '.c', 'fuzz.c', dependencies: internal_dep,
    c_args: '-DWEIGHTS="@0@"'.format(weights), link_args: '-fsanitize=fuzzer')
endforeach
executable('plan_seeds', 'plan_seeds.c', 'fuzz.c', dependencies: internal_dep)
