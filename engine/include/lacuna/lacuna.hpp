// lacuna.h for C++17 and later: handles that close themselves, and exceptions for failures.
#ifndef LACUNA_LACUNA_HPP
#define LACUNA_LACUNA_HPP

#include <exception>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "lacuna.h"

namespace lacuna {

class Exception : public std::runtime_error {
 public:
  Exception(lacuna_status status, const char* message)
      : std::runtime_error(message), status_(status) {}
  [[nodiscard]] lacuna_status status() const { return status_; }

 private:
  lacuna_status status_;
};

struct Message {
  std::string role;
  std::string content;
};

// The C options, with their defaults filled in.

struct ModelOptions : lacuna_model_options {
  ModelOptions() : lacuna_model_options LACUNA_MODEL_OPTIONS_INIT {}
};

struct RuntimeOptions : lacuna_runtime_options {
  RuntimeOptions() : lacuna_runtime_options LACUNA_RUNTIME_OPTIONS_INIT {}
};

struct SessionOptions : lacuna_session_options {
  SessionOptions() : lacuna_session_options LACUNA_SESSION_OPTIONS_INIT {}
};

struct ChatOptions : lacuna_chat_options {
  ChatOptions() : lacuna_chat_options LACUNA_CHAT_OPTIONS_INIT {}
};

/// Copies share one form. It may be null.
using Form = std::shared_ptr<const lacuna_form>;

struct PreparedChat {
  std::vector<lacuna_token> prompt;
  Form form;
};

/// These members take the place of the C lists and callbacks. An exception from a callback cancels
/// the generation, and is thrown again.
struct GenerateOptions : lacuna_generate_options {
  GenerateOptions() : lacuna_generate_options LACUNA_GENERATE_OPTIONS_INIT {}

  std::vector<std::string> stop_strings;
  std::function<void(const lacuna_piece&)> receive;
  std::function<bool()> is_cancelled;
  std::vector<lacuna_token> stop_token_ids;
  Form answer_form;
  std::vector<lacuna_logit_bias> biases;
  std::function<void(size_t done, size_t total)> show_progress;
};

struct ToolCall {
  std::string name;
  std::string arguments;  ///< A JSON object, which is whole unless the answer was cut short.
};

struct Answer : lacuna_result {
  Answer() : lacuna_result LACUNA_RESULT_INIT {}

  void add(lacuna_piece_kind kind, std::string_view piece) {
    if (kind == LACUNA_PIECE_TEXT) text += piece;
    if (kind == LACUNA_PIECE_THINKING) thinking += piece;
    if (kind == LACUNA_PIECE_CALL) tool_calls.push_back({std::string(piece), ""});
    if (kind == LACUNA_PIECE_ARGUMENTS) tool_calls.back().arguments += piece;
  }

  std::string text;
  std::string thinking;
  std::vector<ToolCall> tool_calls;
};

/// `is_cancelled` takes the place of the C callback, as in GenerateOptions.
struct EmbedOptions : lacuna_embed_options {
  EmbedOptions() : lacuna_embed_options LACUNA_EMBED_OPTIONS_INIT {}

  std::function<bool()> is_cancelled;
};

/// It is empty if it was cancelled.
using Embedding = std::vector<float>;

namespace detail {

inline void check(lacuna_status status) {
  if (status != LACUNA_OK) throw Exception(status, lacuna_last_error());
}

/// Calls `produce(&items, &count)`, and moves its result into a container.
template <class Container, class Item = typename Container::value_type, class Produce>
Container collect(Produce produce) {
  Item* items = nullptr;
  size_t count = 0;
  check(produce(&items, &count));
  const std::unique_ptr<void, void (*)(void*)> owner(items, lacuna_free);
  const auto* first = static_cast<const typename Container::value_type*>(items);
  return Container(first, first + count);
}

template <class Make>
Form make_form(Make make) {
  lacuna_form* form = nullptr;
  check(make(&form));
  return {form, lacuna_form_close};
}

inline std::vector<lacuna_message> view(const std::vector<Message>& messages) {
  std::vector<lacuna_message> views;
  views.reserve(messages.size());
  for (const Message& message : messages) {
    views.push_back({message.role.c_str(), message.content.data(), message.content.size()});
  }
  return views;
}

/// Carries C++ callbacks through the C API.
struct Relay {
  const GenerateOptions& options;
  Answer answer = {};
  std::exception_ptr failure = nullptr;

  /// Gives `call` the C options, which lead back to this.
  template <class Call>
  lacuna_status connect(Call call) {
    std::vector<const char*> stops;
    stops.reserve(options.stop_strings.size());
    for (const std::string& stop : options.stop_strings) stops.push_back(stop.c_str());
    lacuna_generate_options plain = static_cast<const lacuna_generate_options&>(options);
    plain.stop = stops.data();
    plain.stop_count = stops.size();
    plain.stop_tokens = options.stop_token_ids.data();
    plain.stop_token_count = options.stop_token_ids.size();
    if (options.answer_form) plain.form = options.answer_form.get();
    plain.logit_bias = options.biases.data();
    plain.logit_bias_count = options.biases.size();
    if (!options.receive) plain.skip_logits = 1;
    plain.on_piece = [](void* self, const lacuna_piece* piece) {
      return static_cast<Relay*>(self)->step(piece);
    };
    plain.should_cancel = [](void* self) { return static_cast<Relay*>(self)->step(nullptr); };
    plain.on_progress = [](void* self, size_t done, size_t total) {
      static_cast<Relay*>(self)->tell_progress(done, total);
    };
    plain.user_data = this;
    return call(&plain);
  }

  template <class Call>
  Answer run(Call call) {
    const lacuna_status status = connect([&](auto* plain) { return call(plain, &answer); });
    if (failure) std::rethrow_exception(failure);
    check(status);
    return std::move(answer);
  }

  void tell_progress(size_t done, size_t total) noexcept {
    try {
      if (options.show_progress) options.show_progress(done, total);
    } catch (...) {
      failure = std::current_exception();
    }
  }

  int step(const lacuna_piece* piece) noexcept {
    if (failure) return 1;
    try {
      if (piece == nullptr) return options.is_cancelled && options.is_cancelled() ? 1 : 0;
      answer.add(piece->kind, {piece->text, piece->text_size});
      if (options.receive) options.receive(*piece);
      return 0;
    } catch (...) {
      failure = std::current_exception();
      return 1;
    }
  }
};

/// Carries `is_cancelled` through the C API.
struct EmbedRelay {
  EmbedOptions options;
  std::exception_ptr failure = nullptr;

  /// The C options, which lead back to this.
  const lacuna_embed_options* connect() {
    options.should_cancel = [](void* self) { return static_cast<EmbedRelay*>(self)->poll(); };
    options.user_data = this;
    return &options;
  }

  /// Calls `call(options, numbers, result)` with room for `count` embeddings.
  template <class Call>
  std::vector<Embedding> run(size_t count, size_t dimensions, Call call) {
    std::vector<float> numbers(count * dimensions);
    lacuna_result result = LACUNA_RESULT_INIT;
    const lacuna_status status = call(connect(), numbers.data(), &result);
    if (failure) std::rethrow_exception(failure);
    check(status);
    std::vector<Embedding> embeddings(count);
    for (size_t i = 0; i < count && result.finish != LACUNA_FINISH_CANCELLED; ++i) {
      embeddings[i].assign(numbers.data() + i * dimensions, numbers.data() + (i + 1) * dimensions);
    }
    return embeddings;
  }

  int poll() noexcept {
    try {
      return options.is_cancelled && options.is_cancelled() ? 1 : 0;
    } catch (...) {
      failure = std::current_exception();
      return 1;
    }
  }
};

}  // namespace detail

/// Copies share one model.
class Model {
 public:
  explicit Model(const std::string& path, const ModelOptions& options = {}) {
    lacuna_model* model = nullptr;
    detail::check(lacuna_model_open(path.c_str(), &options, &model));
    model_.reset(model, lacuna_model_close);
  }
  /// For a std::filesystem::path, which on Windows is no string of bytes.
  template <class Path, class = decltype(std::declval<Path>().u8string())>
  explicit Model(const Path& path, const ModelOptions& options = {})
      : Model(std::string(reinterpret_cast<const char*>(path.u8string().c_str())), options) {}
  Model(const void* bytes, size_t size, const ModelOptions& options = {}) {
    lacuna_model* model = nullptr;
    detail::check(lacuna_model_open_memory(bytes, size, &options, &model));
    model_.reset(model, lacuna_model_close);
  }

  [[nodiscard]] const lacuna_model* handle() const { return model_.get(); }

  [[nodiscard]] lacuna_model_info info() const {
    lacuna_model_info result = LACUNA_MODEL_INFO_INIT;
    detail::check(lacuna_model_get_info(handle(), &result));
    return result;
  }

  /// LACUNA_CAN_... flags.
  [[nodiscard]] unsigned abilities() const {
    unsigned result = 0;
    detail::check(lacuna_model_get_abilities(handle(), &result));
    return result;
  }

  /// The defaults, with what the model's generation_config.json states.
  [[nodiscard]] GenerateOptions generate_options(GenerateOptions options = {}) const {
    detail::check(lacuna_model_get_generate_options(handle(), &options));
    if (options.stop_count != 0) {
      options.stop_strings.assign(options.stop, options.stop + options.stop_count);
    }
    return options;
  }

  [[nodiscard]] std::vector<lacuna_token> tokenize(std::string_view text,
                                                   unsigned flags = 0) const {
    return tokenize_within(text, 0, flags);
  }

  [[nodiscard]] std::vector<lacuna_token> tokenize_within(std::string_view text, size_t context,
                                                          unsigned flags = 0) const {
    return detail::collect<std::vector<lacuna_token>>([&](lacuna_token** tokens, size_t* count) {
      return lacuna_tokenize_within(handle(), text.data(), text.size(), flags, context, tokens,
                                    count);
    });
  }

  [[nodiscard]] std::vector<lacuna_token> tokenize_infill(std::string_view prefix,
                                                          std::string_view suffix,
                                                          size_t context = 0) const {
    return detail::collect<std::vector<lacuna_token>>([&](lacuna_token** tokens, size_t* count) {
      return lacuna_infill_tokenize(handle(), prefix.data(), prefix.size(), suffix.data(),
                                    suffix.size(), context, tokens, count);
    });
  }

  [[nodiscard]] std::string detokenize(const std::vector<lacuna_token>& tokens) const {
    return detail::collect<std::string>([&](char** text, size_t* size) {
      return lacuna_detokenize(handle(), tokens.data(), tokens.size(), text, size);
    });
  }

  [[nodiscard]] std::string_view token_bytes(lacuna_token token) const {
    const char* bytes = nullptr;
    size_t size = 0;
    detail::check(lacuna_token_bytes(handle(), token, &bytes, &size));
    return {bytes, size};
  }

  [[nodiscard]] std::string render_chat(const std::vector<Message>& messages,
                                        const ChatOptions& options = {}) const {
    return detail::collect<std::string>([&](char** text, size_t* size) {
      return lacuna_chat_render_with(handle(), detail::view(messages).data(), messages.size(),
                                     &options, text, size);
    });
  }

  [[nodiscard]] std::vector<lacuna_token> tokenize_chat(const std::vector<Message>& messages,
                                                        const ChatOptions& options = {}) const {
    return detail::collect<std::vector<lacuna_token>>([&](lacuna_token** tokens, size_t* count) {
      return lacuna_chat_tokenize_with(handle(), detail::view(messages).data(), messages.size(),
                                       &options, tokens, count);
    });
  }

  [[nodiscard]] Form form_from_schema(std::string_view json_schema, unsigned flags = 0) const {
    return detail::make_form([&](lacuna_form** form) {
      return lacuna_form_from_schema_with(handle(), json_schema.data(), json_schema.size(), flags,
                                          form);
    });
  }

  [[nodiscard]] Form form_from_grammar(std::string_view gbnf) const {
    return detail::make_form([&](lacuna_form** form) {
      return lacuna_form_from_grammar(handle(), gbnf.data(), gbnf.size(), form);
    });
  }

  /// `request` is the JSON of an OpenAI chat request.
  [[nodiscard]] PreparedChat prepare_chat(std::string_view request, size_t context = 0) const {
    PreparedChat chat;
    chat.prompt = detail::collect<decltype(chat.prompt)>([&](lacuna_token** tokens, size_t* count) {
      chat.form = detail::make_form([&](lacuna_form** form) {
        return lacuna_chat_prepare(handle(), request.data(), request.size(), context, tokens, count,
                                   form);
      });
      return LACUNA_OK;
    });
    return chat;
  }

  [[nodiscard]] size_t embedding_dimensions(const EmbedOptions& options = {}) const {
    size_t dimensions = 0;
    detail::check(lacuna_embed_dimensions(handle(), &options, &dimensions));
    return dimensions;
  }

  [[nodiscard]] std::vector<lacuna_token> tokenize_for_embedding(std::string_view text,
                                                                 const EmbedOptions& options = {},
                                                                 size_t context = 0) const {
    return detail::collect<std::vector<lacuna_token>>([&](lacuna_token** tokens, size_t* count) {
      return lacuna_embed_tokenize(handle(), text.data(), text.size(), &options, context, tokens,
                                   count);
    });
  }

 private:
  std::shared_ptr<lacuna_model> model_;
};

/// Give its handle to SessionOptions. Copies share one runtime.
class Runtime {
 public:
  explicit Runtime(const RuntimeOptions& options = {}) {
    lacuna_runtime* runtime = nullptr;
    detail::check(lacuna_runtime_open(&options, &runtime));
    runtime_.reset(runtime, lacuna_runtime_close);
  }

  [[nodiscard]] const lacuna_runtime* handle() const { return runtime_.get(); }

  [[nodiscard]] lacuna_runtime_info info() const {
    lacuna_runtime_info result = LACUNA_RUNTIME_INFO_INIT;
    detail::check(lacuna_runtime_get_info(handle(), &result));
    return result;
  }

 private:
  std::shared_ptr<lacuna_runtime> runtime_;
};

class Session {
 public:
  explicit Session(Model model, const SessionOptions& options = {}) : model_(std::move(model)) {
    lacuna_session* session = nullptr;
    detail::check(lacuna_session_open(model_.handle(), &options, &session));
    session_.reset(session);
  }

  [[nodiscard]] lacuna_session* handle() const { return session_.get(); }

  [[nodiscard]] lacuna_session_info info() const {
    lacuna_session_info result = LACUNA_SESSION_INFO_INIT;
    detail::check(lacuna_session_get_info(handle(), &result));
    return result;
  }

  // NOLINTBEGIN(readability-make-member-function-const): they change what the handle points to
  void feed(const std::vector<lacuna_token>& tokens, float* all_logits = nullptr) {
    detail::check(lacuna_session_feed(handle(), tokens.data(), tokens.size(), all_logits));
  }

  const float* logits() {
    const float* result = nullptr;
    detail::check(lacuna_session_logits(handle(), &result));
    return result;
  }

  void rewind(size_t count) { detail::check(lacuna_session_rewind(handle(), count)); }

  std::string save() {
    return detail::collect<std::string, void>(
        [&](void** state, size_t* size) { return lacuna_session_save(handle(), state, size); });
  }

  void restore(std::string_view state) {
    detail::check(lacuna_session_restore(handle(), state.data(), state.size()));
  }
  // NOLINTEND(readability-make-member-function-const)

  Answer generate(const std::vector<lacuna_token>& prompt, const GenerateOptions& options = {}) {
    return detail::Relay{options}.run([&](auto* plain, lacuna_result* result) {
      return lacuna_generate(handle(), prompt.data(), prompt.size(), plain, result);
    });
  }

  Answer generate_text(std::string_view prompt, const GenerateOptions& options = {}) {
    return detail::Relay{options}.run([&](auto* plain, lacuna_result* result) {
      return lacuna_generate_text(handle(), prompt.data(), prompt.size(), plain, result);
    });
  }

  Answer chat(const std::vector<Message>& messages, const GenerateOptions& options = {}) {
    return detail::Relay{options}.run([&](auto* plain, lacuna_result* result) {
      return lacuna_chat(handle(), detail::view(messages).data(), messages.size(), plain, result);
    });
  }

  /// Writes what belongs between the two texts.
  Answer infill(std::string_view prefix, std::string_view suffix,
                const GenerateOptions& options = {}) {
    return generate(model_.tokenize_infill(prefix, suffix, info().context), options);
  }

  /// Answers the JSON of an OpenAI chat request, with its tools, schema and thinking.
  Answer respond(std::string_view request, GenerateOptions options = {}) {
    PreparedChat prepared = model_.prepare_chat(request, info().context);
    options.answer_form = std::move(prepared.form);
    options.is_answer = 1;
    return generate(prepared.prompt, options);
  }

  Embedding embed(std::string_view text, const EmbedOptions& options = {}) {
    return embed_many({std::string(text)}, options).front();
  }

  std::vector<Embedding> embed_many(const std::vector<std::string>& texts,
                                    const EmbedOptions& options = {}) {
    std::vector<lacuna_text> views;
    views.reserve(texts.size());
    for (const std::string& text : texts) views.push_back({text.data(), text.size()});
    const auto call = [&](auto* plain, float* numbers, lacuna_result* result) {
      return lacuna_embed(handle(), views.data(), views.size(), plain, numbers, result);
    };
    return detail::EmbedRelay{options}.run(texts.size(), model_.embedding_dimensions(options),
                                           call);
  }

  Embedding embed_tokens(const std::vector<lacuna_token>& tokens,
                         const EmbedOptions& options = {}) {
    const auto call = [&](auto* plain, float* numbers, lacuna_result* result) {
      return lacuna_embed_tokens(handle(), tokens.data(), tokens.size(), plain, numbers, result);
    };
    return detail::EmbedRelay{options}.run(1, model_.embedding_dimensions(options), call).front();
  }

 private:
  Model model_;
  std::unique_ptr<lacuna_session, void (*)(lacuna_session*)> session_{nullptr,
                                                                      lacuna_session_close};
};

/// Many generations in one pass over the weights. Callbacks run within `step`, and may `submit`.
/// Destroying a batcher drops its unfinished requests without calling them back.
class Batcher {
 public:
  /// `failure` is null, an Exception, or what another of the request's callbacks threw. A cancelled
  /// answer is no failure: see its `finish`. What this callback throws comes out of `step`.
  using OnEnd = std::function<void(const Answer& answer, const std::exception_ptr& failure)>;
  using OnEmbedded = std::function<void(Embedding embedding, const std::exception_ptr& failure)>;

  explicit Batcher(const Model& model, const SessionOptions& options = {}, size_t places = 0) {
    lacuna_batcher* batcher = nullptr;
    detail::check(lacuna_batcher_open(model.handle(), &options, places, &batcher));
    batcher_.reset(batcher);
  }

  [[nodiscard]] lacuna_batcher* handle() const { return batcher_.get(); }

  [[nodiscard]] lacuna_batcher_info info() const {
    lacuna_batcher_info result = LACUNA_BATCHER_INFO_INIT;
    detail::check(lacuna_batcher_get_info(handle(), &result));
    return result;
  }

  // NOLINTBEGIN(readability-make-member-function-const): they change what the handle points to
  void submit(const std::vector<lacuna_token>& prompt, const GenerateOptions& options,
              OnEnd on_end) {
    auto request =
        std::make_unique<Request>(options, std::move(on_end), batcher_.get_deleter().state);
    detail::check(request->connect([&](auto* plain) {
      return lacuna_batcher_submit(handle(), prompt.data(), prompt.size(), plain, Request::end);
    }));
    std::ignore = request.release();
  }

  /// For the tokens that Model::tokenize_for_embedding gave with the same options.
  void submit_embedding(const std::vector<lacuna_token>& tokens, const EmbedOptions& options,
                        OnEmbedded on_end) {
    auto request = std::make_unique<PendingEmbedding>(
        PendingEmbedding{{options}, std::move(on_end), batcher_.get_deleter().state});
    detail::check(lacuna_batcher_submit_embedding(handle(), tokens.data(), tokens.size(),
                                                  request->connect(), PendingEmbedding::end));
    std::ignore = request.release();
  }

  /// Returns how many requests are unfinished.
  size_t step() {
    size_t unfinished = 0;
    detail::check(lacuna_batcher_step(handle(), &unfinished));
    std::exception_ptr& thrown = batcher_.get_deleter().state->thrown;
    if (thrown) std::rethrow_exception(std::exchange(thrown, nullptr));
    return unfinished;
  }
  // NOLINTEND(readability-make-member-function-const)

 private:
  struct State {
    bool is_closing = false;
    std::exception_ptr thrown;
  };

  /// Lives from its submission to its end.
  struct Request : detail::Relay {
    Request(GenerateOptions given, OnEnd callback, std::shared_ptr<State> batcher_state)
        : detail::Relay{own_options},
          own_options(std::move(given)),
          on_end(std::move(callback)),
          state(std::move(batcher_state)) {}

    static void end(void* relay, lacuna_status status, const lacuna_result* result) noexcept {
      const std::unique_ptr<Request> self(
          static_cast<Request*>(static_cast<detail::Relay*>(relay)));
      if (!self->on_end || self->state->is_closing) return;
      try {
        static_cast<lacuna_result&>(self->answer) = *result;
        if (!self->failure && status != LACUNA_OK) {
          self->failure = std::make_exception_ptr(Exception(status, lacuna_last_error()));
        }
        self->on_end(self->answer, self->failure);
      } catch (...) {
        if (!self->state->thrown) self->state->thrown = std::current_exception();
      }
    }

    GenerateOptions own_options;
    OnEnd on_end;
    std::shared_ptr<State> state;
  };

  struct PendingEmbedding : detail::EmbedRelay {
    static void end(void* relay, lacuna_status status, const lacuna_result* /*result*/,
                    const float* embedding, size_t dimensions) noexcept {
      const std::unique_ptr<PendingEmbedding> self(
          static_cast<PendingEmbedding*>(static_cast<detail::EmbedRelay*>(relay)));
      if (!self->on_end || self->state->is_closing) return;
      try {
        if (!self->failure && status != LACUNA_OK) {
          self->failure = std::make_exception_ptr(Exception(status, lacuna_last_error()));
        }
        self->on_end(Embedding(embedding, embedding + dimensions), self->failure);
      } catch (...) {
        if (!self->state->thrown) self->state->thrown = std::current_exception();
      }
    }

    OnEmbedded on_end;
    std::shared_ptr<State> state;
  };

  struct Closer {
    std::shared_ptr<State> state;
    void operator()(lacuna_batcher* batcher) const {
      state->is_closing = true;
      lacuna_batcher_close(batcher);
    }
  };

  std::unique_ptr<lacuna_batcher, Closer> batcher_{nullptr, Closer{std::make_shared<State>()}};
};

}  // namespace lacuna

#endif
