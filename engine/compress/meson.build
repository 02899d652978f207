# A library of its own, so that apps need neither Eigen nor xsimd.
eigen = declare_dependency(
  dependencies: dependency('eigen3', include_type: 'system'),
  compile_args: ['-DEIGEN_NO_DEBUG', '-DEIGEN_MPL2_ONLY'],
)
compiler.has_header('xsimd/xsimd.hpp', required: true)

compress = declare_dependency(
  link_with: static_library(
    'lacuna-compress',
    '../evaluate/evaluation.cpp',
    'convert.cpp',
    'plan.cpp',
    'random_model.cpp',
    'recode.cpp',
    'round_rows.cpp',
    'scale_search.cpp',
    'calibration/author.cpp',
    'calibration/calibrate.cpp',
    'calibration/fit_layer.cpp',
    'calibration/matrix.cpp',
    'calibration/objective.cpp',
    'calibration/prune.cpp',
    'calibration/quantize.cpp',
    'calibration/residual_stream.cpp',
    'calibration/saved_steps.cpp',
    'calibration/sensitivity.cpp',
    'calibration/step_folder.cpp',
    'calibration/text.cpp',
    'calibration/tune.cpp',
    # So that the scale search rounds alike with and without vectors.
    cpp_args: ['-ffp-contract=off', '-fno-math-errno'],
    dependencies: [engine, eigen],
    override_options: get_option('optimization') == '3' ? ['optimization=2'] : [],
  ),
  dependencies: engine,
)
