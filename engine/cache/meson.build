library_sources += files(
  'kv_cache.cpp',
  'page_pool.cpp',
  'prompt_cache.cpp',
  'prompt_file.cpp',
  'prompt_writer.cpp',
  'recurrent_state.cpp',
  'saved_session.cpp',
  'sequence.cpp',
  'stored_segment.cpp',
)
