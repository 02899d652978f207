subdir('page')

server = declare_dependency(
  link_with: [
    static_library(
      'lacuna-server',
      'access.cpp',
      'anthropic_api.cpp',
      'api_error.cpp',
      'call.cpp',
      'catalog.cpp',
      'chat_prompt.cpp',
      'dispatcher.cpp',
      'embeddings.cpp',
      'fields.cpp',
      'intake.cpp',
      'llama_cpp_api.cpp',
      'loader.cpp',
      'logprobs.cpp',
      'memory_budget.cpp',
      'metrics.cpp',
      'ollama_api.cpp',
      'ollama_fields.cpp',
      'ollama_models.cpp',
      'ollama_pull.cpp',
      'openai_api.cpp',
      'page.cpp',
      'registry.cpp',
      'reply.cpp',
      'request.cpp',
      'responses_api.cpp',
      'server.cpp',
      'translation.cpp',
      'unsupported.cpp',
      dependencies: tools,
    ),
    # Apart, since Beast alone takes half the memory that a compiler may have.
    static_library(
      'lacuna-http',
      'http.cpp',
      # Else Boost 1.74 uses std::result_of, which C++20 has removed.
      cpp_args: '-DBOOST_ASIO_HAS_STD_INVOKE_RESULT=1',
      override_options: 'unity=off',
      dependencies: [tools, beast, is_windows ? declare_dependency(link_args: '-lmswsock') : []],
    ),
  ],
  compile_args: '-DLACUNA_HAS_SERVER',
)
