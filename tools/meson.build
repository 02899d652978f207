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
  '../engine/compress/convert.cpp',
  '../engine/evaluate/evaluation.cpp',
  '../engine/compress/round_rows.cpp',
  '../engine/compress/plan.cpp',
  '../engine/compress/random_model.cpp',
  '../engine/compress/recode.cpp',
  '../engine/compress/scale_search.cpp',
  '../engine/compress/calibration/calibrate.cpp',
  '../engine/compress/calibration/fit_layer.cpp',
  '../engine/compress/calibration/matrix.cpp',
  '../engine/compress/calibration/objective.cpp',
  '../engine/compress/calibration/prune.cpp',
  '../engine/compress/calibration/quantize.cpp',
  '../engine/compress/calibration/saved_steps.cpp',
  '../engine/compress/calibration/sensitivity.cpp',
  '../engine/compress/calibration/residual_stream.cpp',
  '../engine/compress/calibration/text.cpp',
  '../engine/compress/calibration/tune.cpp',
  '../engine/compress/calibration/step_folder.cpp',
  'hub/hub.cpp',
  curl.found() ? 'hub/download.cpp' : 'hub/no_download.cpp',
  'cli/terminal.cpp',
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
