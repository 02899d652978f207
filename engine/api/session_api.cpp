// The functions of the C API that take a session.

#include "engine/api/boundary.h"
#include "engine/generate/generation.h"
#include "engine/generate/saved_session.h"

using namespace lacuna;
using namespace lacuna::api;

namespace {

SamplerSettings read_sampler(const lacuna_generate_options& options) {
  uint64_t seed = options.seed;
  if (seed == LACUNA_RANDOM_SEED) {
    std::random_device device;
    seed = uint64_t{device()} << 32 | device();
  }
  return {.temperature = options.temperature,
          .top_k = non_negative(options.top_k, "top_k"),
          .top_p = options.top_p,
          .min_p = options.min_p,
          .repetition_penalty = options.repetition_penalty,
          .presence_penalty = options.presence_penalty,
          .frequency_penalty = options.frequency_penalty,
          .seed = seed};
}

GenerationRequest read_request(const lacuna_generate_options& options) {
  GenerationRequest request{.prompt = {},
                            .sampler = read_sampler(options),
                            .starts_a_text = options.is_answer != 0,
                            .speculates = options.speculate != 0};
  if (options.max_tokens != -1) request.max_tokens = non_negative(options.max_tokens, "max_tokens");
  for (const char* stop : required(options.stop, options.stop_count, "stop")) {
    request.stop_strings.emplace_back(&required(stop, "a stop string"));
  }
  if (options.on_piece != nullptr) {
    request.on_piece = [&options](const GeneratedPiece& piece) {
      const lacuna_piece view{piece.token, piece.text.c_str(), piece.text.size(),
                              piece.logits.data()};
      return options.on_piece(options.user_data, &view) == 0;
    };
  }
  if (options.should_cancel != nullptr) {
    request.keep_going = [&options] { return options.should_cancel(options.user_data) == 0; };
  }
  return request;
}

/// `make_prompt` gets the model's language, and gives the tokens.
template <class MakePrompt>
lacuna_status run_generation(lacuna_session* session, const lacuna_generate_options* given,
                             lacuna_result* result, bool is_answer, MakePrompt make_prompt) {
  Sequence* sequence = nullptr;
  const lacuna_status status = guarded([&] {
    sequence = &sequence_of(session);
    session->is_generating = true;
    if (result != nullptr) write_info<lacuna_result>(result, LACUNA_RESULT_INIT);
    const auto options = read_options<lacuna_generate_options>(given, LACUNA_GENERATE_OPTIONS_INIT);
    GenerationRequest request = read_request(options);
    const auto prompt = make_prompt(sequence->model().language());
    request.prompt = prompt;
    request.starts_a_text |= is_answer;
    const GenerationReport report = generate(*sequence, request);
    if (result == nullptr) return;
    write_info(result, {.struct_size = 0,
                        .finish = static_cast<lacuna_finish>(report.ending),
                        .prompt_tokens = prompt.size(),
                        .cached_tokens = report.reused_tokens,
                        .generated_tokens = report.generated_tokens,
                        .guessed_tokens = report.guessed_tokens,
                        .prompt_seconds = report.prompt_seconds,
                        .generation_seconds = report.generation_seconds});
  });
  if (sequence != nullptr) session->is_generating = false;
  return status;
}

}  // namespace

lacuna_status lacuna_session_open(const lacuna_model* model, const lacuna_session_options* options,
                                  lacuna_session** session) {
  return guarded([&] {
    required(session, "session") = nullptr;
    const auto& loaded = required(model, "model").loaded;
    const auto given = read_options<lacuna_session_options>(options, LACUNA_SESSION_OPTIONS_INIT);
    if (given.cache_type > LACUNA_CACHE_INT8) {
      fail(ErrorKind::invalid_argument, "unknown cache_type ", given.cache_type);
    }
    const SequenceOptions settings{.context = non_negative(given.context, "context"),
                                   .threads = non_negative(given.threads, "threads"),
                                   .isa = given.isa == nullptr ? "" : given.isa,
                                   .cache_type = static_cast<CacheType>(given.cache_type)};
    *session = new lacuna_session{loaded, Sequence(*loaded, settings)};
  });
}

void lacuna_session_close(lacuna_session* session) { delete session; }

lacuna_status lacuna_session_get_info(const lacuna_session* session, lacuna_session_info* info) {
  return guarded([&] {
    const Sequence& sequence = required(session, "session").sequence;
    write_info(info, {.struct_size = 0,
                      .context = sequence.context(),
                      .threads = sequence.threads(),
                      .isa = sequence.tier().name,
                      .tokens = sequence.tokens().data(),
                      .token_count = sequence.tokens().size()});
  });
}

lacuna_status lacuna_session_feed(lacuna_session* session, const lacuna_token* tokens, size_t count,
                                  float* all_logits) {
  return guarded([&] {
    Sequence& sequence = sequence_of(session);
    if (all_logits != nullptr) {
      sequence.extend_with_logits(required(tokens, count, "tokens"), all_logits);
    } else if (count != 0) {
      sequence.extend(required(tokens, count, "tokens"), 1);
    }
  });
}

lacuna_status lacuna_session_logits(lacuna_session* session, const float** logits) {
  return guarded([&] {
    Sequence& sequence = sequence_of(session);
    required(logits, "logits") = sequence.logits_at(sequence.tokens().size() - 1).data();
  });
}

lacuna_status lacuna_session_rewind(lacuna_session* session, size_t count) {
  return guarded([&] { sequence_of(session).rewind(count); });
}

lacuna_status lacuna_session_save(lacuna_session* session, void** state, size_t* size) {
  return guarded([&] {
    required(state, "state") = nullptr;
    required(size, "size") = 0;
    save_state(sequence_of(session), [&](size_t bytes) {
      *state = allocate(bytes);
      *size = bytes;
      return static_cast<uint8_t*>(*state);
    });
  });
}

lacuna_status lacuna_session_restore(lacuna_session* session, const void* state, size_t size) {
  return guarded([&] {
    restore_state(sequence_of(session),
                  required(static_cast<const uint8_t*>(state), size, "state"));
  });
}

lacuna_status lacuna_generate(lacuna_session* session, const lacuna_token* prompt, size_t count,
                              const lacuna_generate_options* options, lacuna_result* result) {
  return run_generation(session, options, result, false, [&](const Language& /*language*/) {
    return required(prompt, count, "prompt");
  });
}

lacuna_status lacuna_generate_text(lacuna_session* session, const char* prompt, size_t size,
                                   const lacuna_generate_options* options, lacuna_result* result) {
  return run_generation(session, options, result, false, [&](const Language& language) {
    return language.tokenizer().encode({required(prompt, size, "prompt").data(), size}, {});
  });
}

lacuna_status lacuna_chat(lacuna_session* session, const lacuna_message* messages,
                          size_t message_count, const lacuna_generate_options* options,
                          lacuna_result* result) {
  return run_generation(session, options, result, true, [&](const Language& language) {
    return language.encode_chat(read_messages(messages, message_count), true);
  });
}
