library_sources += files(
  'instance.cpp',
  'scheduler.cpp',
)
