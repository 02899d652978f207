# Each is a model_type of transformers. NAME.cpp defines read_NAME.
families = [
  'gemma3',
  'gemma4',
  'gemma4_unified',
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
  'config_reader.cpp',
  'family.cpp',
  'gemma4_keys.cpp',
  'gemma_keys.cpp',
  'lfm_keys.cpp',
  'llama_keys.cpp',
  'rope_keys.cpp',
)
foreach name : families
  library_sources += files(name + '.cpp')
endforeach
configure_file(
  output: 'family_list.h',
  configuration: {'LACUNA_FAMILIES(FAMILY)': 'FAMILY(@0@)'.format(') FAMILY('.join(families))},
)
