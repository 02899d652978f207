library_sources += files(
  'decoder.cpp',
  'embedding.cpp',
  'key_bases.cpp',
  'runner.cpp',
  'workspace.cpp',
)
