# A library of its own, so that apps need neither Eigen nor xsimd.
eigen = declare_dependency(
  dependencies: libraries['eigen3'],
  compile_args: ['-DEIGEN_NO_DEBUG', '-DEIGEN_MPL2_ONLY'],
)

compress_sources = files(
  'calibration_sampler.cpp',
  'calibration/calibrate.cpp',
  'calibration/fit_layer.cpp',
  'calibration/objective.cpp',
  'calibration/prune.cpp',
  'calibration/pruning_costs.cpp',
  'calibration/quantize.cpp',
  'calibration/residual_stream.cpp',
  'calibration/tune.cpp',
  'compress.cpp',
  'convert.cpp',
  'encodings.cpp',
  'evaluation.cpp',
  'job.cpp',
  'matrix.cpp',
  'plan.cpp',
  'probe.cpp',
  'quick/band.cpp',
  'quick/feedback.cpp',
  'quick/moments.cpp',
  'quick/prune_once.cpp',
  'quick/quick.cpp',
  'quick/rotation.cpp',
  'quick/round_rotated.cpp',
  'quick/sensitivity.cpp',
  'quick/statistics.cpp',
  'random_model.cpp',
  'recode.cpp',
  'round_rows.cpp',
  'sample_text.cpp',
  'saved_steps.cpp',
  'scale_search.cpp',
  'step_folder.cpp',
)
compress = declare_dependency(
  link_with: static_library(
    'lacuna-compress',
    compress_sources,
    # So that the scale search rounds alike with and without vectors.
    cpp_args: ['-ffp-contract=off', '-fno-math-errno'],
    dependencies: [engine, eigen, libraries['xsimd']],
    # With Eigen, a unity file of 32 takes the compiler over 1 GB.
    override_options: ['unity_size=11'],
  ),
  dependencies: engine,
)
