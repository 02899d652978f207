cli11 = dependency('CLI11', include_type: 'system')
curl = dependency('libcurl', version: '>=7.85', required: get_option('hub'))
httplib = dependency('cpp-httplib', include_type: 'system', required: get_option('server'))
libedit = dependency('libedit', include_type: 'system', required: get_option('line_editing'))

tool_sources = files(
  'cli/terminal.cpp',
  'hub/hub.cpp',
  curl.found() ? 'hub/download.cpp' : 'hub/no_download.cpp',
)
if httplib.found()
  tool_sources += files(
    'server/access.cpp',
    'server/dispatcher.cpp',
    'server/listener.cpp',
    'server/reply.cpp',
    'server/request.cpp',
    'server/server.cpp',
  )
endif
tools = declare_dependency(
  link_with: static_library(
    'lacuna-tools',
    tool_sources,
    dependencies: [engine, curl, httplib],
    override_options: get_option('optimization') == '3' ? ['optimization=2'] : [],
  ),
  dependencies: compress,
)

program = executable(
  'lacuna',
  'cli/bench.cpp',
  'cli/chat.cpp',
  'cli/conversation.cpp',
  'cli/convert.cpp',
  'cli/inputs.cpp',
  'cli/inspect.cpp',
  'cli/line_reader.cpp',
  'cli/main.cpp',
  'cli/mock.cpp',
  'cli/probes.cpp',
  'cli/run.cpp',
  'cli/serve.cpp',
  'cli/verify.cpp',
  cpp_args: [
    httplib.found() ? '-DLACUNA_HAS_SERVER' : [],
    libedit.found() ? '-DLACUNA_HAS_LIBEDIT' : [],
  ],
  dependencies: [tools, cli11, libedit],
  override_options: get_option('optimization') == '3' ? ['optimization=1'] : [],
  install: true,
)
example = executable('generate', 'examples/generate.c', dependencies: lacuna_dep)

install_man('install/lacuna.1')
install_data(
  'install/lacuna.bash',
  rename: 'lacuna',
  install_dir: get_option('datadir') / 'bash-completion/completions',
  install_tag: 'runtime',
)
