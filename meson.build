project(
  'lacuna',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.0.0',
  default_options: ['cpp_std=c++20', 'c_std=c11', 'buildtype=release', 'warning_level=2'],
)

if not add_languages('cpp', 'c', native: false, required: false)
  error(
    'Lacuna needs a compiler for C and C++20. On Debian, Ubuntu or Raspberry Pi OS:',
    'sudo apt install g++. On macOS: xcode-select --install',
  )
endif
compiler = meson.get_compiler('cpp')
is_windows = host_machine.system() == 'windows'
builds_program = get_option('program') and not meson.is_subproject()

add_project_arguments(
  compiler.get_supported_arguments('-Wshadow', '-Wconversion', '-Wno-sign-conversion', '-Wno-psabi'),
  # GCC 12 sees an overlap in "text" + std::string (its bug 105329).
  compiler.get_id() == 'gcc' ? ['-Wno-restrict'] : [],
  '-ffunction-sections',
  '-fdata-sections',
  '-DLACUNA_VERSION="@0@"'.format(meson.project_version()),
  language: 'cpp',
)
if is_windows
  # The calls of Windows 10, and none of the macros that clash with C++.
  add_project_arguments('-D_WIN32_WINNT=0x0A00', '-DNOMINMAX', language: 'cpp')
  # Else MinGW's GCC trusts an inline function to spare some registers, though the linker may pick
  # another file's copy of it.
  add_project_arguments(compiler.get_supported_arguments('-fno-ipa-ra'), language: 'cpp')
endif
add_project_link_arguments(
  compiler.get_supported_link_arguments('-Wl,--gc-sections'),
  # The limits on nesting count on the stack that Linux gives.
  is_windows ? '-Wl,--stack,8388608' : [],
  language: ['c', 'cpp'],
)
subdir('tools/dependencies')

root = include_directories('.', 'engine/include')
library_sources = []
library_parts = []
subdir('formats')
subdir('kernels')
subdir('engine')
if builds_program
  subdir('engine/compress')
  subdir('tools')
endif
if builds_program and not get_option('python')
  subdir('tests')
  subdir('bench')
endif
