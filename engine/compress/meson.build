# A library of its own, so that apps need neither Eigen nor xsimd.
eigen = declare_dependency(
  dependencies: libraries['eigen3'],
  compile_args: ['-DEIGEN_NO_DEBUG', '-DEIGEN_MPL2_ONLY'],
)

arithmetic_sources = files(
  '../evaluate/evaluation.cpp',
  'matrix.cpp',
  'random_model.cpp',
  'recode.cpp',
  'round_rows.cpp',
  'scale_search.cpp',
  'calibration/fit_layer.cpp',
  'calibration/objective.cpp',
  'calibration/prune.cpp',
  'calibration/quantize.cpp',
  'calibration/residual_stream.cpp',
  'calibration/tune.cpp',
  'quick/band.cpp',
  'quick/feedback.cpp',
  'quick/moments.cpp',
  'quick/prune_once.cpp',
  'quick/rotation.cpp',
  'quick/round_rotated.cpp',
  'quick/statistics.cpp',
)
# These only direct the work, so their size matters more than their speed.
planning_sources = files(
  'author.cpp',
  'compress.cpp',
  'convert.cpp',
  'encodings.cpp',
  'job.cpp',
  'plan.cpp',
  'probe.cpp',
  'sample_text.cpp',
  'saved_steps.cpp',
  'step_folder.cpp',
  'calibration/calibrate.cpp',
  'calibration/pruning_costs.cpp',
  'quick/quick.cpp',
  'quick/sensitivity.cpp',
)

compress_parts = []
foreach name, part : {'compress': [arithmetic_sources, '2'], 'planning': [planning_sources, 's']}
  compress_parts += static_library(
    'lacuna-' + name,
    part[0],
    # So that the scale search rounds alike with and without vectors.
    cpp_args: ['-ffp-contract=off', '-fno-math-errno'],
    dependencies: [engine, eigen, libraries['xsimd']],
    override_options: get_option('optimization') == '3' ? ['optimization=' + part[1]] : [],
  )
endforeach
compress = declare_dependency(link_with: compress_parts, dependencies: engine)
