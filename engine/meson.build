subdir('runtime')
subdir('cache')
subdir('layers')
subdir('model')
subdir('families')
subdir('tokenizer')
subdir('chat')
subdir('load')
subdir('grammar')
subdir('tasks')
subdir('schedule')
subdir('api')

linked = [dependency('threads'), libraries['libpcre2-8'], libraries['libutf8proc']]
linked += declare_dependency(link_args: borrowed_tiers)
header_only = []
foreach name : ['RapidJSON', 'libxxhash']
  header_only += libraries[name].partial_dependency(compile_args: true, includes: true)
endforeach

# On Windows, a header must be told that its library is no DLL.
static_linking = is_windows and get_option('prefer_static') ? ['-DPCRE2_STATIC', '-DUTF8PROC_STATIC'] : []

is_installed = not meson.is_subproject() and not get_option('python')
library = static_library(
  'lacuna',
  library_sources,
  # Counting branches in the vector kernels and the tools would only slow them.
  cpp_args: [get_option('fuzzers') == 'search' ? '-fsanitize=fuzzer-no-link' : [], static_linking],
  include_directories: root,
  dependencies: [linked, header_only],
  gnu_symbol_visibility: 'inlineshidden',
  link_whole: library_parts,
  install: is_installed,
)

# For the tools and tests, which also see the private headers.
engine = declare_dependency(link_with: library, include_directories: root, dependencies: linked)

lacuna_dep = declare_dependency(
  link_with: library,
  include_directories: include_directories('include'),
  dependencies: linked,
)
meson.override_dependency('lacuna', lacuna_dep)

# A shared library exports the C API, and neither Lacuna's C++ nor the standard library's.
if host_machine.system() == 'darwin'
  # Zig's linker, with which CI builds for macOS, lacks this.
  only_c_api = {'link_args': compiler.get_supported_link_arguments('-Wl,-exported_symbol,_lacuna_*')}
else
  only_c_api = {
    'link_args': '-Wl,--version-script=' + meson.current_source_dir() / 'api/exports.map',
    'link_depends': files('api/exports.map'),
  }
endif

description = 'Language models on the CPU, with N:M sparse weights'
# A build that links all statically cannot make one.
can_be_shared = get_option('b_staticpic') and '-static' not in get_option('cpp_link_args')
if is_installed and can_be_shared
  # Were it liblacuna.so, -llacuna would no longer mean the static one.
  shared = shared_library(
    'lacuna-shared',
    link_whole: library,
    dependencies: linked,
    kwargs: only_c_api,
    version: meson.project_version(),
    soversion: '0',
    install: true,
  )
  import('pkgconfig').generate(
    name: 'lacuna-shared',
    description: description,
    libraries: ['-L${libdir}', '-llacuna-shared'],
  )
endif

if is_installed
  install_headers('include/lacuna/lacuna.h', 'include/lacuna/lacuna.hpp', subdir: 'lacuna')
  import('pkgconfig').generate(
    name: 'lacuna',
    description: description,
    # A C program has to be told of the C++ runtime.
    libraries: [
      '-L${libdir}',
      '-llacuna',
      host_machine.system() in ['darwin', 'android'] ? '-lc++' : '-lstdc++',
      '-lm',
      '-pthread',
    ],
    requires: ['libpcre2-8', 'libutf8proc'],
  )
endif
