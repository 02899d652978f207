library_sources += files(
  'embedding.cpp',
  'loud_channels.cpp',
  'runner.cpp',
  'weights.cpp',
  'workspace.cpp',
)
