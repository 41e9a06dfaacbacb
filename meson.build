project('fusegraph', 'c', version: '0.1.0', license: 'MIT', meson_version: '>=1.0',
  default_options: ['c_std=c11', 'buildtype=release', 'warning_level=2', 'b_ndebug=if-release'])

cc = meson.get_compiler('c')
python = find_program('python3')
add_project_arguments('-D_GNU_SOURCE', '-DFG_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla',
  '-Wno-missing-field-initializers', '-fno-math-errno', language: 'c')

static_libraries = get_option('static_dependencies')
json = dependency('jansson', static: static_libraries)
libm = cc.find_library('m')
dependencies = [
  dependency('yaml-0.1', static: static_libraries),
  dependency('sqlite3', static: static_libraries),
  dependency('libxxhash', static: static_libraries),
  cc.find_library('pthreadpool'),
  dependency('threads'),
  dependency('dl'),
  json,
  libm,
]
public_headers = include_directories('include')
headers = [include_directories('.'), public_headers]

# Each folder adds to these.
sources = []
cpu_kernel_sources = []  # compiled once for each instruction set
gpu_kernel_sources = []  # embedded as text
kernel_libraries = []

subdir('base')
subdir('ops')
subdir('kernels')
subdir('fusion')
subdir('engine')

libraries = both_libraries('fusegraph', sources, link_whole: kernel_libraries,
  include_directories: headers, dependencies: dependencies, gnu_symbol_visibility: 'hidden',
  version: meson.project_version(), install: true)
install_headers('include/fusegraph.h')
fusegraph_dep = declare_dependency(link_with: libraries.get_shared_lib(),
  include_directories: public_headers)
meson.override_dependency('fusegraph', fusegraph_dep)
internal_dep = declare_dependency(link_with: libraries.get_static_lib(),
  include_directories: headers, dependencies: dependencies)

subdir('engine/cli')
if get_option('tests') and not meson.is_subproject()
  subdir('tests')
endif
