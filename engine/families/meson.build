# NAME.cpp defines NAME_family.
families = [
  'gemma3',
  'gemma4',
  'granite',
  'lfm2',
  'lfm3',
  'llama',
  'ministral3',
  'mistral',
  'phi3',
  'qwen2',
  'qwen3',
  'qwen3_5',
  'smollm3',
]

library_sources += files(
  'common/config_reader.cpp',
  'common/gemma_keys.cpp',
  'common/gguf_keys.cpp',
  'common/lfm_keys.cpp',
  'common/llama_keys.cpp',
  'common/ollama_file.cpp',
  'common/rope_keys.cpp',
  'family.cpp',
)
foreach name : families
  library_sources += files(name + '.cpp')
endforeach
configure_file(
  output: 'family_list.h',
  configuration: {'LACUNA_FAMILIES(FAMILY)': 'FAMILY(@0@)'.format(') FAMILY('.join(families))},
)
