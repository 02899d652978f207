subdir('families')
library_sources += files(
  'api/batcher_api.cpp',
  'api/boundary.cpp',
  'api/generating.cpp',
  'api/model_api.cpp',
  'api/session_api.cpp',
  'generate/generation.cpp',
  'generate/instance.cpp',
  'generate/prompt_lookup.cpp',
  'generate/sampler.cpp',
  'generate/saved_session.cpp',
  'generate/scheduler.cpp',
  'generate/text_stream.cpp',
  'load/checkpoint.cpp',
  'load/fingerprint.cpp',
  'load/inventory.cpp',
  'load/loaded_model.cpp',
  'load/repairs.cpp',
  'load/source.cpp',
  'load/tensor_names.cpp',
  'model/attention.cpp',
  'model/kv_cache.cpp',
  'model/layer.cpp',
  'model/loud_channels.cpp',
  'model/rotary.cpp',
  'model/runner.cpp',
  'model/sequence.cpp',
  'model/weights.cpp',
  'runtime/multiplier.cpp',
  'runtime/thread_pool.cpp',
  'text/added_tokens.cpp',
  'text/assembly.cpp',
  'text/bpe.cpp',
  'text/chat_template.cpp',
  'text/generation_defaults.cpp',
  'text/gguf_text.cpp',
  'text/gguf_tokenizer.cpp',
  'text/jinja/builtins.cpp',
  'text/jinja/interpreter.cpp',
  'text/jinja/lexer.cpp',
  'text/jinja/methods.cpp',
  'text/jinja/operators.cpp',
  'text/jinja/parser.cpp',
  'text/jinja/printing.cpp',
  'text/jinja/sequence_filters.cpp',
  'text/jinja/value.cpp',
  'text/normalizer.cpp',
  'text/pre_tokenizer.cpp',
  'text/regex.cpp',
  'text/text_codec.cpp',
  'text/text_files.cpp',
  'text/token_decoder.cpp',
  'text/tokenizer.cpp',
  'text/tokenizer_config.cpp',
  'text/tokenizer_model.cpp',
  'text/vocab_merges.cpp',
)

linked = [
  dependency('threads'),
  dependency('libpcre2-8', version: '>=10.40'),
  dependency('libutf8proc'),
]
header_only = []
foreach name : ['RapidJSON', 'libxxhash']
  header_only += dependency(name, include_type: 'system').partial_dependency(
    compile_args: true,
    includes: true,
  )
endforeach

is_installed = not meson.is_subproject()
library = static_library(
  'lacuna',
  library_sources,
  # Counting branches in the vector kernels and the tools would only slow them.
  cpp_args: get_option('fuzzers') ? ['-fsanitize=fuzzer-no-link'] : [],
  include_directories: root,
  dependencies: [linked, header_only],
  link_whole: library_parts,
  gnu_symbol_visibility: 'inlineshidden',
  install: is_installed,
)

# For the tools and tests, which also see the private headers.
engine = declare_dependency(link_with: library, include_directories: root, dependencies: linked)

lacuna_dep = declare_dependency(
  link_with: library,
  include_directories: include_directories('include'),
  dependencies: linked,
)
meson.override_dependency('lacuna', lacuna_dep)

if is_installed
  install_headers('include/lacuna/lacuna.h', 'include/lacuna/lacuna.hpp', subdir: 'lacuna')
  import('pkgconfig').generate(
    name: 'lacuna',
    description: 'LLaMA-family language models on the CPU, with N:M sparse weights',
    # A C program has to be told of the C++ runtime.
    libraries: [
      '-L${libdir}',
      '-llacuna',
      host_machine.system() == 'darwin' ? '-lc++' : '-lstdc++',
      '-lm',
      '-pthread',
    ],
    requires: ['libpcre2-8', 'libutf8proc'],
  )
endif
