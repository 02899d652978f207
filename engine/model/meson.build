library_sources += files(
  'embedding.cpp',
  'outlier_channels.cpp',
  'runner.cpp',
  'weights.cpp',
  'workspace.cpp',
)
