project(
  'lacuna',
  'cpp',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.0.0',
  default_options: ['cpp_std=c++20', 'c_std=c11', 'buildtype=release', 'warning_level=2'],
)

compiler = meson.get_compiler('cpp')
add_project_arguments(
  compiler.get_supported_arguments('-Wshadow', '-Wconversion', '-Wno-sign-conversion', '-Wno-psabi'),
  # GCC 12 sees an overlap in "text" + std::string (its bug 105329).
  compiler.get_id() == 'gcc' ? ['-Wno-restrict'] : [],
  '-ffunction-sections',
  '-fdata-sections',
  '-DLACUNA_VERSION="@0@"'.format(meson.project_version()),
  language: 'cpp',
)
add_project_link_arguments(
  compiler.get_supported_link_arguments('-Wl,--gc-sections'),
  language: ['c', 'cpp'],
)

root = include_directories('.', 'engine/include')
library_sources = []
# Those that run once for a model, a request or a pass. Their size matters more than their speed.
cold_sources = []
library_parts = []
subdir('formats')
subdir('kernels')
subdir('engine')
if get_option('program') and not meson.is_subproject()
  subdir('engine/compress')
  subdir('tools')
  subdir('tests')
  subdir('bench')
endif
