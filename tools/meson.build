if not get_option('program') or meson.is_subproject()
  subdir_done()
endif

eigen = declare_dependency(
  dependencies: dependency('eigen3', include_type: 'system'),
  compile_args: ['-DEIGEN_NO_DEBUG', '-DEIGEN_MPL2_ONLY'],
)
cli11 = dependency('CLI11', include_type: 'system')
compiler.has_header('xsimd/xsimd.hpp', required: true)
curl = dependency('libcurl', version: '>=7.85', required: get_option('hub'))
httplib = dependency('cpp-httplib', include_type: 'system', required: get_option('server'))
libedit = dependency('libedit', include_type: 'system', required: get_option('line_editing'))

tool_sources = files(
  'convert/convert.cpp',
  'convert/evaluation.cpp',
  'convert/grid.cpp',
  'convert/packed_tensor.cpp',
  'convert/pattern.cpp',
  'convert/plan.cpp',
  'convert/random_model.cpp',
  'convert/recode.cpp',
  'convert/scale_search.cpp',
  'convert/calibration/calibrate.cpp',
  'convert/calibration/fit_layer.cpp',
  'convert/calibration/matrix.cpp',
  'convert/calibration/objective.cpp',
  'convert/calibration/prune.cpp',
  'convert/calibration/quantize.cpp',
  'convert/calibration/saved_steps.cpp',
  'convert/calibration/sensitivity.cpp',
  'convert/calibration/stream.cpp',
  'convert/calibration/text.cpp',
  'convert/calibration/tune.cpp',
  'convert/calibration/workplace.cpp',
  'hub/hub.cpp',
  curl.found() ? 'hub/download.cpp' : 'hub/no_download.cpp',
  'terminal/terminal.cpp',
)
if httplib.found()
  tool_sources += files(
    'server/access.cpp',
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
    # So that the scale search rounds alike with and without vectors.
    cpp_args: ['-ffp-contract=off', '-fno-math-errno'],
    dependencies: [engine, eigen, curl, httplib],
    override_options: get_option('optimization') == '3' ? ['optimization=2'] : [],
  ),
  dependencies: engine,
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
