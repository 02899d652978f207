// The functions of the C API that take a model.

#include "engine/api/boundary.h"
#include "engine/chat/whole_chat.h"
#include "formats/base/paths.h"

using namespace lacuna;
using namespace lacuna::api;

namespace {

std::optional<std::filesystem::path> optional_path(const char* path) {
  if (path == nullptr) return std::nullopt;
  return to_path(path);
}

template <class OpenSource>
lacuna_status open_model(const lacuna_model_options* given, lacuna_model** model, OpenSource open) {
  return guarded([&] {
    required(model, "model") = nullptr;
    const auto options = read_options<lacuna_model_options>(given, LACUNA_MODEL_OPTIONS_INIT);
    const LoadOptions load_options{
        .config = optional_path(options.config_path),
        .warn =
            [options](const std::string& text) {
              if (options.log != nullptr) options.log(options.log_data, text.c_str());
            },
        .chat_template = options.chat_template == nullptr ? "" : options.chat_template};
    Source source = open(SourceOptions{.adapter = optional_path(options.adapter_path),
                                       .cache_folder = optional_path(options.cache_folder),
                                       .reporter = {.warn = load_options.warn}});
    auto loaded = std::make_shared<const LoadedModel>(std::move(source), load_options,
                                                      optional_path(options.tokenizer_path));
    *model = new lacuna_model{std::move(loaded)};
  });
}

RenderOptions chat_options_of(const lacuna_chat_options& given) {
  if (given.ending > LACUNA_CHAT_CONTINUED) {
    fail(ErrorKind::invalid_argument, "unknown ending ", given.ending);
  }
  RenderOptions options{.ending = given.ending == LACUNA_CHAT_CONTINUED ? ChatEnding::continued
                                  : given.ending == LACUNA_CHAT_CLOSED  ? ChatEnding::closed
                                                                        : ChatEnding::new_answer};
  if (given.variables == nullptr) return options;
  try {
    const Json variables = Json::parse(given.variables);
    options.variables = JsonField(variables).object();
  } catch (const Error& error) {
    fail(ErrorKind::invalid_argument, "the template's variables: ", error.what());
  }
  return options;
}

}  // namespace

lacuna_status lacuna_model_open(const char* path, const lacuna_model_options* options,
                                lacuna_model** model) {
  return open_model(options, model, [&](const SourceOptions& how) {
    return open_source(to_path(&required(path, "path")), how);
  });
}

lacuna_status lacuna_model_open_memory(const void* bytes, size_t size,
                                       const lacuna_model_options* options, lacuna_model** model) {
  return open_model(options, model, [&](const SourceOptions& how) {
    Source source = open_source(required(static_cast<const uint8_t*>(bytes), size, "bytes"));
    source.adapter = how.adapter;
    return source;
  });
}

void lacuna_model_close(lacuna_model* model) { delete model; }

lacuna_status lacuna_model_get_info(const lacuna_model* model, lacuna_model_info* info) {
  return guarded([&] {
    const LoadedModel& loaded = *required(model, "model").loaded;
    write_info(info, {.struct_size = 0,
                      .family = loaded.spec().family,
                      .vocabulary = loaded.spec().vocabulary,
                      .layers = loaded.spec().layers.size(),
                      .trained_context = loaded.spec().trained_context,
                      .bytes_per_token = loaded.bytes_per_token(),
                      .has_pooling = loaded.has_pooling() ? 1U : 0U});
  });
}

lacuna_status lacuna_model_get_abilities(const lacuna_model* model, unsigned* abilities) {
  return guarded([&] {
    const TextCodec& codec = codec_of(model);
    required(abilities, "abilities") =
        static_cast<unsigned>((codec.can_chat() ? LACUNA_CAN_CHAT : 0) |
                              (codec.thinking_format() != nullptr ? LACUNA_CAN_THINK : 0) |
                              (codec.can_infill() ? LACUNA_CAN_INFILL : 0));
  });
}

lacuna_status lacuna_model_get_generate_options(const lacuna_model* model,
                                                lacuna_generate_options* options) {
  return guarded([&] {
    const SamplingDefaults& stated = codec_of(model).sampling_defaults();
    std::call_once(model->has_shown_defaults, [&] {
      for (const std::string& warning : stated.warnings) model->loaded->warn(warning);
      for (const std::string& stop : stated.stop_strings) {
        model->default_stops.push_back(stop.c_str());
      }
    });
    auto result = read_options<lacuna_generate_options>(&required(options, "options"),
                                                        LACUNA_GENERATE_OPTIONS_INIT);
    const auto take = [](auto& option, const auto& setting) { option = setting.value_or(option); };
    take(result.max_tokens, stated.max_tokens);
    take(result.temperature, stated.temperature);
    take(result.top_k, stated.top_k);
    take(result.top_p, stated.top_p);
    take(result.min_p, stated.min_p);
    take(result.repetition_penalty, stated.repetition_penalty);
    take(result.presence_penalty, stated.presence_penalty);
    take(result.frequency_penalty, stated.frequency_penalty);
    if (!model->default_stops.empty()) {
      result.stop = model->default_stops.data();
      result.stop_count = model->default_stops.size();
    }
    write_info(options, result);
  });
}

lacuna_status lacuna_tokenize(const lacuna_model* model, const char* text, size_t size,
                              unsigned flags, lacuna_token** tokens, size_t* count) {
  return lacuna_tokenize_within(model, text, size, flags, 0, tokens, count);
}

lacuna_status lacuna_tokenize_within(const lacuna_model* model, const char* text, size_t size,
                                     unsigned flags, size_t context, lacuna_token** tokens,
                                     size_t* count) {
  return guarded([&] {
    if (flags > (LACUNA_TOKENIZE_BARE | LACUNA_TOKENIZE_PLAIN)) {
      fail(ErrorKind::invalid_argument, "unknown flags ", flags);
    }
    const Tokenizer::Options options{.is_bare = (flags & LACUNA_TOKENIZE_BARE) != 0,
                                     .is_from_user = (flags & LACUNA_TOKENIZE_PLAIN) != 0,
                                     .context = context};
    hand_over(
        codec_of(model).tokenizer().encode({required(text, size, "text").data(), size}, options),
        tokens, &required(count, "count"));
  });
}

lacuna_status lacuna_infill_tokenize(const lacuna_model* model, const char* prefix,
                                     size_t prefix_size, const char* suffix, size_t suffix_size,
                                     size_t context, lacuna_token** tokens, size_t* count) {
  return guarded([&] {
    hand_over(codec_of(model).encode_infill(
                  {required(prefix, prefix_size, "prefix").data(), prefix_size},
                  {required(suffix, suffix_size, "suffix").data(), suffix_size}, context),
              tokens, &required(count, "count"));
  });
}

lacuna_status lacuna_detokenize(const lacuna_model* model, const lacuna_token* tokens, size_t count,
                                char** text, size_t* size) {
  return guarded([&] {
    hand_over(codec_of(model).tokenizer().decode(required(tokens, count, "tokens")), text, size);
  });
}

lacuna_status lacuna_token_bytes(const lacuna_model* model, lacuna_token token, const char** bytes,
                                 size_t* size) {
  return guarded([&] {
    const std::string_view view = codec_of(model).tokenizer().bytes_of(token);
    required(bytes, "bytes") = view.empty() ? "" : view.data();
    required(size, "size") = view.size();
  });
}

lacuna_status lacuna_chat_render(const lacuna_model* model, const lacuna_message* messages,
                                 size_t message_count, char** text, size_t* size) {
  return lacuna_chat_render_with(model, messages, message_count, nullptr, text, size);
}

lacuna_status lacuna_chat_tokenize(const lacuna_model* model, const lacuna_message* messages,
                                   size_t message_count, lacuna_token** tokens, size_t* count) {
  return lacuna_chat_tokenize_with(model, messages, message_count, nullptr, tokens, count);
}

lacuna_status lacuna_chat_render_with(const lacuna_model* model, const lacuna_message* messages,
                                      size_t message_count, const lacuna_chat_options* options,
                                      char** text, size_t* size) {
  return guarded([&] {
    const ChatTemplate& chat = codec_of(model).chat_template();
    const auto given = read_options<lacuna_chat_options>(options, LACUNA_CHAT_OPTIONS_INIT);
    const std::vector<ChatMessage> turns = read_messages(messages, message_count);
    hand_over(render_whole_chat(chat, turns, chat_options_of(given)).text(), text, size);
  });
}

lacuna_status lacuna_chat_tokenize_with(const lacuna_model* model, const lacuna_message* messages,
                                        size_t message_count, const lacuna_chat_options* options,
                                        lacuna_token** tokens, size_t* count) {
  return guarded([&] {
    const auto given = read_options<lacuna_chat_options>(options, LACUNA_CHAT_OPTIONS_INIT);
    hand_over(codec_of(model).encode_chat(read_messages(messages, message_count),
                                          chat_options_of(given), given.context),
              tokens, &required(count, "count"));
  });
}
