library_sources += files(
  'batcher_api.cpp',
  'boundary.cpp',
  'embedding_api.cpp',
  'form_api.cpp',
  'generating.cpp',
  'model_api.cpp',
  'runtime_api.cpp',
  'session_api.cpp',
)
