library_sources += files(
  'kv_cache.cpp',
  'recurrent_state.cpp',
  'saved_session.cpp',
  'sequence.cpp',
)
