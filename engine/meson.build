subdir('families')
subdir('generate/grammar')
library_sources += files(
  'generate/prompt_lookup.cpp',
  'generate/sampler.cpp',
  'load/fingerprint.cpp',
  'load/low_rank.cpp',
  'load/ready_tensor.cpp',
  'model/attention.cpp',
  'model/attention_mixer.cpp',
  'model/embedding.cpp',
  'model/layer.cpp',
  'model/loud_channels.cpp',
  'model/recurrent_mixer.cpp',
  'model/rotary.cpp',
  'model/runner.cpp',
  'runtime/multiplier.cpp',
  'runtime/thread_pool.cpp',
  'text/added_tokens.cpp',
  'text/assembly.cpp',
  'text/bpe.cpp',
  'text/gguf_tokenizer.cpp',
  'text/normalizer.cpp',
  'text/pre_tokenizer.cpp',
  'text/regex.cpp',
  'text/token_decoder.cpp',
  'text/tokenizer.cpp',
  'text/tokenizer_model.cpp',
  'text/vocab_merges.cpp',
)
cold_sources += files(
  'api/batcher_api.cpp',
  'api/boundary.cpp',
  'api/embedding_api.cpp',
  'api/form_api.cpp',
  'api/generating.cpp',
  'api/model_api.cpp',
  'api/session_api.cpp',
  'generate/answer_form.cpp',
  'generate/answer_stream.cpp',
  'generate/call_fitting.cpp',
  'generate/call_grammar.cpp',
  'generate/drafter.cpp',
  'generate/generation.cpp',
  'generate/guess_ledger.cpp',
  'generate/guide.cpp',
  'generate/instance.cpp',
  'generate/pooler.cpp',
  'generate/saved_session.cpp',
  'generate/scheduler.cpp',
  'generate/text_embedding.cpp',
  'generate/text_stream.cpp',
  'generate/workspace.cpp',
  'load/adapter.cpp',
  'load/adapter_config.cpp',
  'load/checkpoint.cpp',
  'load/gguf_archive.cpp',
  'load/gguf_config.cpp',
  'load/inventory.cpp',
  'load/loaded_model.cpp',
  'load/repack_cache.cpp',
  'load/repairs.cpp',
  'load/source.cpp',
  'load/text_model.cpp',
  'model/kv_cache.cpp',
  'model/recurrent_state.cpp',
  'model/sequence.cpp',
  'model/weights.cpp',
  'runtime/trial.cpp',
  'text/answer_formats.cpp',
  'text/answer_reader.cpp',
  'text/call_arguments.cpp',
  'text/chat_request.cpp',
  'text/chat_template.cpp',
  'text/embedding_files.cpp',
  'text/embedding_recipe.cpp',
  'text/generation_defaults.cpp',
  'text/gguf_text.cpp',
  'text/jinja/builtins.cpp',
  'text/jinja/interpreter.cpp',
  'text/jinja/lexer.cpp',
  'text/jinja/methods.cpp',
  'text/jinja/operators.cpp',
  'text/jinja/parser.cpp',
  'text/jinja/printing.cpp',
  'text/jinja/sequence_filters.cpp',
  'text/jinja/value.cpp',
  'text/named_templates.cpp',
  'text/schema_prompt.cpp',
  'text/text_codec.cpp',
  'text/text_files.cpp',
  'text/tokenizer_config.cpp',
  'text/tool_prompt.cpp',
  'text/whole_chat.cpp',
)

linked = [dependency('threads'), libraries['libpcre2-8'], libraries['libutf8proc']]
header_only = []
foreach name : ['RapidJSON', 'libxxhash']
  header_only += libraries[name].partial_dependency(compile_args: true, includes: true)
endforeach

# On Windows, a header must be told that its library is no DLL.
static_linking = is_windows and get_option('prefer_static') ? ['-DPCRE2_STATIC', '-DUTF8PROC_STATIC'] : []
library_settings = {
  # Counting branches in the vector kernels and the tools would only slow them.
  'cpp_args': [get_option('fuzzers') ? '-fsanitize=fuzzer-no-link' : [], static_linking],
  'include_directories': root,
  'dependencies': [linked, header_only],
  'gnu_symbol_visibility': 'inlineshidden',
}
library_parts += static_library(
  'lacuna-cold',
  cold_sources,
  kwargs: library_settings,
  override_options: get_option('optimization') == '3' ? ['optimization=s'] : [],
)

is_installed = not meson.is_subproject() and not get_option('python')
library = static_library(
  'lacuna',
  library_sources,
  kwargs: library_settings,
  link_whole: library_parts,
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

# A shared library exports the C API, and neither Lacuna's C++ nor the standard library's.
if host_machine.system() == 'darwin'
  # Zig's linker, with which CI builds for macOS, lacks this.
  only_c_api = {'link_args': compiler.get_supported_link_arguments('-Wl,-exported_symbol,_lacuna_*')}
else
  only_c_api = {
    'link_args': '-Wl,--version-script=' + meson.current_source_dir() / 'api/exports.map',
    'link_depends': files('api/exports.map'),
  }
endif

description = 'LLaMA-family language models on the CPU, with N:M sparse weights'
# A build that links all statically cannot make one.
can_be_shared = get_option('b_staticpic') and '-static' not in get_option('cpp_link_args')
if is_installed and can_be_shared
  # Were it liblacuna.so, -llacuna would no longer mean the static one.
  shared = shared_library(
    'lacuna-shared',
    link_whole: library,
    dependencies: linked,
    kwargs: only_c_api,
    version: meson.project_version(),
    soversion: '0',
    install: true,
  )
  import('pkgconfig').generate(
    name: 'lacuna-shared',
    description: description,
    libraries: ['-L${libdir}', '-llacuna-shared'],
  )
endif

if is_installed
  install_headers('include/lacuna/lacuna.h', 'include/lacuna/lacuna.hpp', subdir: 'lacuna')
  import('pkgconfig').generate(
    name: 'lacuna',
    description: description,
    # A C program has to be told of the C++ runtime.
    libraries: [
      '-L${libdir}',
      '-llacuna',
      host_machine.system() in ['darwin', 'android'] ? '-lc++' : '-lstdc++',
      '-lm',
      '-pthread',
    ],
    requires: ['libpcre2-8', 'libutf8proc'],
  )
endif
