library_sources += files(
  'embed/pooler.cpp',
  'embed/text_embedding.cpp',
  'generate/answer_stream.cpp',
  'generate/generation.cpp',
  'generate/sampler.cpp',
  'generate/text_stream.cpp',
  'speculate/draft_ledger.cpp',
  'speculate/drafter.cpp',
  'speculate/prompt_lookup.cpp',
)
