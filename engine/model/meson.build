library_sources += files(
  'decoder.cpp',
  'embedding.cpp',
  'outlier_channels.cpp',
  'runner.cpp',
  'workspace.cpp',
)
