library_sources += files(
  'autotuner.cpp',
  'matmul.cpp',
  'thread_pool.cpp',
)
