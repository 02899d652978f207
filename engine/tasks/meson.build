library_sources += files(
  'embed/pooler.cpp',
  'embed/text_embedding.cpp',
  'generate/answer_stream.cpp',
  'generate/generation.cpp',
  'generate/sampler.cpp',
  'generate/text_stream.cpp',
  'speculate/drafter.cpp',
  'speculate/guess_ledger.cpp',
  'speculate/prompt_lookup.cpp',
)
