#include "engine/api/generating.h"

#include "formats/base/paths.h"

namespace lacuna::api {
namespace {

SamplerSettings read_sampler(const lacuna_generate_options& options) {
  uint64_t seed = options.seed;
  if (seed == LACUNA_RANDOM_SEED) {
    std::random_device device;
    seed = uint64_t{device()} << 32 | device();
  }
  std::vector<std::pair<Token, float>> biases;
  for (const auto& [token, bias] :
       required(options.logit_bias, options.logit_bias_count, "logit_bias")) {
    biases.emplace_back(token, bias);
  }
  return {.temperature = options.temperature,
          .top_k = non_negative(options.top_k, "top_k"),
          .top_p = options.top_p,
          .min_p = options.min_p,
          .repetition_penalty = options.repetition_penalty,
          .repetition_window = options.repetition_window,
          .presence_penalty = options.presence_penalty,
          .frequency_penalty = options.frequency_penalty,
          .seed = seed,
          .biases = std::move(biases)};
}

lacuna_piece_kind kind_of(PartKind kind) {
  switch (kind) {
    case PartKind::thinking:
      return LACUNA_PIECE_THINKING;
    case PartKind::call:
      return LACUNA_PIECE_CALL;
    case PartKind::arguments:
      return LACUNA_PIECE_ARGUMENTS;
    case PartKind::text:
      break;
  }
  return LACUNA_PIECE_TEXT;
}

lacuna_finish finish_of(Ending ending) {
  switch (ending) {
    case Ending::stop:
      return LACUNA_FINISH_STOP;
    case Ending::length:
      return LACUNA_FINISH_LENGTH;
    case Ending::context_full:
      return LACUNA_FINISH_CONTEXT_FULL;
    case Ending::cancelled:
      break;
  }
  return LACUNA_FINISH_CANCELLED;
}

}  // namespace

InstanceOptions read_instance_options(const lacuna_session_options* given) {
  const auto options = read_options<lacuna_session_options>(given, LACUNA_SESSION_OPTIONS_INIT);
  const bool is_auto = options.cache_type == LACUNA_CACHE_AUTO;
  if (!is_auto && options.cache_type >= std::size(kKvTypes)) {
    fail(ErrorKind::invalid_argument, "unknown cache_type ", options.cache_type);
  }
  if (options.prompt_cache > LACUNA_PROMPT_CACHE_OFF) {
    fail(ErrorKind::invalid_argument, "unknown prompt_cache ", options.prompt_cache);
  }
  PromptCacheOptions prompts{.kept = static_cast<KeptPrompts>(options.prompt_cache),
                             .limit = options.prompt_cache_bytes};
  if (options.prompt_cache_folder != nullptr && *options.prompt_cache_folder != '\0') {
    // The host may change its working folder later.
    prompts.folder = std::filesystem::absolute(to_path(options.prompt_cache_folder));
  }
  return {
      .context = non_negative(options.context, "context"),
      .threads = non_negative(options.threads, "threads"),
      .isa = options.isa == nullptr ? "" : options.isa,
      .cache_type = is_auto ? std::nullopt : std::optional(static_cast<KvType>(options.cache_type)),
      .decode_threads = options.decode_threads,
      .draft = options.draft == nullptr ? nullptr : options.draft->loaded,
      .memory = options.memory,
      .prompt_cache = std::move(prompts),
      .runtime = options.runtime == nullptr ? nullptr : options.runtime->shared};
}

GenerationRequest read_request(const lacuna_generate_options* given, const LoadedModel& model,
                               Tokens prompt) {
  const auto options = read_options<lacuna_generate_options>(given, LACUNA_GENERATE_OPTIONS_INIT);
  GenerationRequest request{
      .prompt = {prompt.begin(), prompt.end()},
      .codec = &model.codec(),
      .sampler = read_sampler(options),
      .ignores_stop_tokens = options.ignore_eos != 0,
      .starts_a_text = options.is_answer != 0,
      .speculates = options.speculate != 0,
      .wants_all_logits = options.wants_all_logits != 0,
      .skips_logits = options.wants_all_logits == 0 &&
                      (options.skip_logits != 0 || options.on_piece == nullptr)};
  if (options.form != nullptr) {
    if (options.form->model.get() != &model) {
      fail(ErrorKind::invalid_argument, "the form was made for another model");
    }
    request.constraint = options.form->settings;
    // A form may serve other prompts than its own.
    request.system_tokens = static_cast<size_t>(
        std::ranges::mismatch(prompt, options.form->system_turn).in1 - prompt.begin());
  }
  request.uses_prompt_cache = options.skip_prompt_cache == 0;
  if (options.system_tokens != 0) request.system_tokens = options.system_tokens;
  if (options.max_tokens != -1) request.max_tokens = non_negative(options.max_tokens, "max_tokens");
  for (const char* stop : required(options.stop, options.stop_count, "stop")) {
    request.stop_strings.emplace_back(&required(stop, "a stop string"));
  }
  const Tokens stop_tokens = required(options.stop_tokens, options.stop_token_count, "stop_tokens");
  request.stop_tokens.assign(stop_tokens.begin(), stop_tokens.end());
  if (options.on_piece != nullptr) {
    request.on_piece = [options](const GeneratedPiece& piece) {
      const lacuna_piece view{piece.token, piece.text.c_str(), piece.text.size(),
                              piece.logits.data(), kind_of(piece.kind)};
      return options.on_piece(options.user_data, &view) == 0;
    };
  }
  if (options.cache_salt != nullptr) request.cache_salt = options.cache_salt;
  if (options.on_progress != nullptr) {
    request.on_progress = [options](size_t done, size_t total) {
      options.on_progress(options.user_data, done, total);
    };
  }
  if (options.should_cancel != nullptr) {
    request.keep_going = [options] { return options.should_cancel(options.user_data) == 0; };
  }
  return request;
}

lacuna_result result_of(const GenerationReport& report) {
  return {.struct_size = sizeof(lacuna_result),
          .finish = finish_of(report.ending),
          .prompt_tokens = report.prompt_tokens,
          .cached_tokens = report.reused_tokens,
          .generated_tokens = report.generated_tokens,
          .guessed_tokens = report.accepted_tokens,
          .prompt_seconds = report.prompt_seconds,
          .generation_seconds = report.generation_seconds,
          .forced_tokens = report.forced_tokens,
          .thinking_tokens = report.thinking_tokens,
          .stop_string = report.stop_string};
}

lacuna_status status_of(const GenerationReport& report) {
  return guarded([&] {
    if (report.failure) std::rethrow_exception(report.failure);
  });
}

}  // namespace lacuna::api
