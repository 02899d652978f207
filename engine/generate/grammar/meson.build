library_sources += files('derivatives.cpp', 'grammar.cpp', 'matcher.cpp', 'token_index.cpp')
cold_sources += files(
  'char_set.cpp',
  'gbnf.cpp',
  'json_grammar.cpp',
  'members.cpp',
  'numbers.cpp',
  'pattern.cpp',
  'schema.cpp',
  'schema_references.cpp',
  'shape.cpp',
  'speller.cpp',
  'string_formats.cpp',
  'strings.cpp',
  'syntax.cpp',
)
