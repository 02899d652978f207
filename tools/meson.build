curl = libraries['libcurl']
crypto = libraries['libcrypto']
beast = libraries['Boost.Beast']
libedit = libraries['libedit']

system_libraries = []
resources = []
if is_windows
  system_libraries = declare_dependency(link_args: ['-lws2_32', '-lbcrypt'])
  resources = import('windows').compile_resources(
    'system/lacuna.rc',
    depend_files: 'system/lacuna.manifest',
    include_directories: include_directories('system'),
  )
endif

tool_sources = files(
  'hub/cache.cpp',
  'hub/conversions.cpp',
  'hub/fetch.cpp',
  'hub/fetcher.cpp',
  'hub/hub.cpp',
  'hub/model_facts.cpp',
  'hub/name.cpp',
  'hub/ollama_formats.cpp',
  'hub/ollama_store.cpp',
  'hub/record.cpp',
  'hub/prompts.cpp',
  'hub/repacked.cpp',
  'hub/settings.cpp',
  'hub/tags.cpp',
  'keep_alive.cpp',
  'sampling_fields.cpp',
  'suggestion.cpp',
  is_windows ? 'system/windows.cpp' : 'system/posix.cpp',
)
if curl.found() and (is_windows or crypto.found())
  tool_sources += files('hub/download.cpp', 'hub/hash.cpp', is_windows ? [] : 'system/digest.cpp')
else
  tool_sources += files('hub/no_download.cpp')
endif
tools = declare_dependency(
  link_with: static_library(
    'lacuna-tools',
    tool_sources,
    cpp_args: is_windows and get_option('prefer_static') ? '-DCURL_STATICLIB' : [],
    dependencies: [compress, curl, crypto, system_libraries],
  ),
  dependencies: compress,
)

server = []
if beast.found()
  subdir('server')
endif

python_folder = ''
if get_option('python')
  python_folder = import('python').find_installation(pure: false).get_install_dir() / 'lacuna'
endif
program = executable(
  'lacuna',
  'cli/answering.cpp',
  'cli/bench.cpp',
  'cli/cache_commands.cpp',
  'cli/chat.cpp',
  'cli/conversation.cpp',
  'cli/convert.cpp',
  'cli/forecast.cpp',
  'cli/inputs.cpp',
  'cli/inspect.cpp',
  'cli/line_reader.cpp',
  'cli/main.cpp',
  'cli/manual.cpp',
  'cli/mock.cpp',
  'cli/probes.cpp',
  'cli/report.cpp',
  'cli/run.cpp',
  'cli/serve.cpp',
  'cli/speeds.cpp',
  'cli/terminal.cpp',
  'cli/verify.cpp',
  resources,
  cpp_args: libedit.found() ? '-DLACUNA_HAS_LIBEDIT' : [],
  dependencies: [server, tools, libraries['CLI11'], libedit],
  install: true,
  install_dir: get_option('python') ? python_folder : get_option('bindir'),
  # In one unity file, they would need over 1 GB.
  override_options: ['unity_size=10'],
)
example = executable('generate', 'examples/generate.c', dependencies: lacuna_dep)

python_package = []
if can_be_shared and not is_windows
  subdir('python/lacuna')
endif

if not get_option('python')
  install_man('install/lacuna.1')
  install_data(
    'install/lacuna.bash',
    rename: 'lacuna',
    install_dir: get_option('datadir') / 'bash-completion/completions',
    install_tag: 'runtime',
  )
endif
