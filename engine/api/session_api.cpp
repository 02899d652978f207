// The functions of the C API that take a session.

#include "engine/api/handles.h"

using namespace lacuna;
using namespace lacuna::api;

namespace {

/// `make_prompt` gets the model's text codec, and gives the tokens. It fills in the chat if they
/// are one's.
template <class MakePrompt>
lacuna_status run_generation(lacuna_session* session, const lacuna_generate_options* options,
                             lacuna_result* result, MakePrompt make_prompt) {
  return guarded([&] {
    Instance& instance = instance_of(session);
    const BusyScope busy(session->is_generating);
    if (result != nullptr) write_info<lacuna_result>(result, LACUNA_RESULT_INIT);
    const TextCodec& codec = instance.model().codec();
    std::optional<ChatRequest> chat;
    GenerationRequest request = read_request(options, instance.model(), make_prompt(codec, chat));
    if (chat) {
      request.starts_a_text = true;
      if (request.system_tokens == 0)
        request.system_tokens = codec.system_tokens(*chat, request.prompt);
    }
    session->has_logits = false;
    const GenerationReport report = generate(instance, std::move(request));
    if (result != nullptr) write_info(result, result_of(report));
  });
}

}  // namespace

lacuna_status lacuna_session_open(const lacuna_model* model, const lacuna_session_options* options,
                                  lacuna_session** session) {
  return guarded([&] {
    required(session, "session") = nullptr;
    const auto& loaded = required(model, "model").loaded;
    *session = new lacuna_session{loaded, Instance(*loaded, read_instance_options(options))};
  });
}

void lacuna_session_close(lacuna_session* session) { delete session; }

lacuna_status lacuna_session_get_info(const lacuna_session* session, lacuna_session_info* info) {
  return guarded([&] {
    const Instance& instance = required(session, "session").instance;
    write_info(info, {.struct_size = 0,
                      .context = instance.capacity().context,
                      .threads = instance.backend().pool.size(),
                      .isa = instance.backend().tier.name,
                      .tokens = instance.sequence().tokens().data(),
                      .token_count = instance.sequence().tokens().size(),
                      .cache_type = static_cast<size_t>(instance.capacity().cache_type),
                      .cache_bytes = instance.pages().used_bytes()});
  });
}

lacuna_status lacuna_session_feed(lacuna_session* session, const lacuna_token* tokens, size_t count,
                                  float* all_logits) {
  return guarded([&] {
    Instance& instance = instance_of(session);
    if (required(tokens, count, "tokens").empty()) return;
    instance.model().expect_unchanged_files();
    session->has_logits = false;
    if (all_logits != nullptr) return instance.feed({tokens, count}, count, all_logits);
    instance.feed({tokens, count}, 1, instance.logits());
    session->has_logits = true;
  });
}

lacuna_status lacuna_session_logits(lacuna_session* session, const float** logits) {
  return guarded([&] {
    Instance& instance = instance_of(session);
    const Tokens tokens = instance.sequence().tokens();
    if (tokens.empty()) fail(ErrorKind::invalid_argument, "the session has no tokens");
    if (!session->has_logits) {
      instance.sequence().rewind(tokens.size() - 1);
      instance.feed(tokens.last(1), 1, instance.logits());
      session->has_logits = true;
    }
    required(logits, "logits") = instance.logits();
  });
}

lacuna_status lacuna_session_rewind(lacuna_session* session, size_t count) {
  return guarded([&] {
    Sequence& sequence = instance_of(session).sequence();
    if (count == sequence.tokens().size()) return;
    sequence.rewind(count);
    session->has_logits = false;
  });
}

lacuna_status lacuna_session_save(lacuna_session* session, void** state, size_t* size) {
  return guarded([&] {
    required(state, "state") = nullptr;
    required(size, "size") = 0;
    instance_of(session).save([&](size_t bytes) {
      *state = allocate(bytes);
      *size = bytes;
      return static_cast<uint8_t*>(*state);
    });
  });
}

lacuna_status lacuna_session_restore(lacuna_session* session, const void* state, size_t size) {
  return guarded([&] {
    instance_of(session).restore(required(static_cast<const uint8_t*>(state), size, "state"));
    session->has_logits = false;
  });
}

lacuna_status lacuna_generate(lacuna_session* session, const lacuna_token* prompt, size_t count,
                              const lacuna_generate_options* options, lacuna_result* result) {
  return run_generation(session, options, result, [&](const TextCodec& /*codec*/, auto& /*chat*/) {
    return required(prompt, count, "prompt");
  });
}

lacuna_status lacuna_generate_text(lacuna_session* session, const char* prompt, size_t size,
                                   const lacuna_generate_options* options, lacuna_result* result) {
  return run_generation(session, options, result, [&](const TextCodec& codec, auto& /*chat*/) {
    return codec.tokenizer().encode({required(prompt, size, "prompt").data(), size},
                                    {.context = session->instance.capacity().context});
  });
}

lacuna_status lacuna_chat(lacuna_session* session, const lacuna_message* messages,
                          size_t message_count, const lacuna_generate_options* options,
                          lacuna_result* result) {
  return run_generation(session, options, result, [&](const TextCodec& codec, auto& chat) {
    chat = ChatRequest{read_messages(messages, message_count), {}, {}, {}};
    return codec.encode_chat(chat->messages, {}, session->instance.capacity().context);
  });
}
