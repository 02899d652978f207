library_sources += files(
  'attention.cpp',
  'convolution.cpp',
  'delta_net.cpp',
  'flash_attention.cpp',
  'layer.cpp',
  'mlp.cpp',
  'part.cpp',
  'per_layer_embedding.cpp',
  'rotary.cpp',
  'short_convolution.cpp',
  'tensors.cpp',
)
