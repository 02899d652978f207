# Each is a model_type of transformers. NAME.cpp defines read_NAME.
families = ['llama', 'mistral', 'qwen2', 'qwen3', 'smollm3']

library_sources += files('config_reader.cpp', 'family.cpp', 'llama_keys.cpp')
foreach name : families
  library_sources += files(name + '.cpp')
endforeach
configure_file(
  output: 'family_list.h',
  configuration: {'LACUNA_FAMILIES(FAMILY)': 'FAMILY(@0@)'.format(') FAMILY('.join(families))},
)
