test('winograd_matrices', executable('test_winograd_matrices', 'winograd_matrices.c',
  dependencies: [internal_dep, cmocka]))
