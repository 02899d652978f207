google_benchmark = dependency(
  'benchmark',
  include_type: 'system',
  required: get_option('benchmarks'),
  disabler: true,
)
benchmark(
  'kernels',
  executable(
    'kernel-bench',
    'kernels.cpp',
    dependencies: [compress, google_benchmark],
    # The script named compare would hide the standard header.
    implicit_include_directories: false,
    build_by_default: false,
  ),
  timeout: 0,
)

executable(
  'masking-bench',
  'masking.cpp',
  dependencies: engine,
  implicit_include_directories: false,
  build_by_default: false,
)
