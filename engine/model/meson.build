library_sources += files(
  'decoder.cpp',
  'embedding.cpp',
  'head.cpp',
  'head_sketch.cpp',
  'key_bases.cpp',
  'runner.cpp',
  'workspace.cpp',
)
