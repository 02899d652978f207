library_sources += files(
  'added_tokens.cpp',
  'assembly.cpp',
  'bpe.cpp',
  'gguf_tokenizer.cpp',
  'normalizer.cpp',
  'pre_tokenizer.cpp',
  'regex.cpp',
  'token_decoder.cpp',
  'tokenizer.cpp',
  'tokenizer_config.cpp',
  'tokenizer_model.cpp',
  'vocab_merges.cpp',
)
