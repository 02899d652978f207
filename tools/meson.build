cli11 = dependency('CLI11', include_type: 'system')
curl = dependency('libcurl', version: '>=7.85', required: get_option('hub'))
crypto = dependency('libcrypto', required: get_option('hub'))
httplib = dependency('cpp-httplib', include_type: 'system', required: get_option('server'))
libedit = dependency('libedit', include_type: 'system', required: get_option('line_editing'))

tool_sources = files(
  'cli/suggestion.cpp',
  'cli/terminal.cpp',
  'hub/cache.cpp',
  'hub/conversions.cpp',
  'hub/fetch.cpp',
  'hub/fetcher.cpp',
  'hub/hub.cpp',
  'hub/name.cpp',
  'hub/record.cpp',
  'hub/repacked.cpp',
  'hub/settings.cpp',
)
if curl.found() and crypto.found()
  tool_sources += files('hub/download.cpp', 'hub/hash.cpp')
else
  tool_sources += files('hub/no_download.cpp')
endif
if httplib.found()
  subdir('server/page')
  tool_sources += files(
    'server/access.cpp',
    'server/connection.cpp',
    'server/dispatcher.cpp',
    'server/embeddings.cpp',
    'server/fields.cpp',
    'server/intake.cpp',
    'server/listener.cpp',
    'server/page.cpp',
    'server/reply.cpp',
    'server/request.cpp',
    'server/server.cpp',
    'server/unsupported.cpp',
  )
endif
tools = declare_dependency(
  link_with: static_library(
    'lacuna-tools',
    tool_sources,
    dependencies: [compress, curl, crypto, httplib],
    override_options: get_option('optimization') == '3' ? ['optimization=s'] : [],
  ),
  dependencies: compress,
)

program = executable(
  'lacuna',
  'cli/answering.cpp',
  'cli/bench.cpp',
  'cli/bus_error.cpp',
  'cli/cache_commands.cpp',
  'cli/chat.cpp',
  'cli/conversation.cpp',
  'cli/convert.cpp',
  'cli/forecast.cpp',
  'cli/inputs.cpp',
  'cli/inspect.cpp',
  'cli/line_reader.cpp',
  'cli/main.cpp',
  'cli/mock.cpp',
  'cli/probes.cpp',
  'cli/report.cpp',
  'cli/run.cpp',
  'cli/serve.cpp',
  'cli/speeds.cpp',
  'cli/verify.cpp',
  cpp_args: [
    httplib.found() ? '-DLACUNA_HAS_SERVER' : [],
    libedit.found() ? '-DLACUNA_HAS_LIBEDIT' : [],
  ],
  dependencies: [tools, cli11, libedit],
  override_options: get_option('optimization') == '3' ? ['optimization=s'] : [],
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
