library_sources += files(
  'attention.cpp',
  'flash_attention.cpp',
  'layer.cpp',
  'recurrent_mixer.cpp',
  'rotary.cpp',
)
