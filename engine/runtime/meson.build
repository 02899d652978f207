library_sources += files(
  'autotuner.cpp',
  'matmul.cpp',
  'memory_ledger.cpp',
  'thread_pool.cpp',
  'turns.cpp',
)
