library_sources += files(
  'multiplier.cpp',
  'thread_pool.cpp',
  'trial.cpp',
)
