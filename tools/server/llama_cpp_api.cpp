// llama.cpp's route for filling in the middle.
#include "tools/server/fields.h"
#include "tools/server/routes.h"
#include "tools/server/translation.h"

namespace lacuna::llama_cpp {
namespace {

/// How llama.cpp's editors keep a completion short.
struct LineLimits {
  size_t indent = 0;   ///< A line with less ends the answer.
  double seconds = 0;  ///< After so long from the first token, the end of a line does. 0 is never.
};

class InfillReply final : public Reply {
 public:
  InfillReply(const Call& call, LineLimits limits) : call_(call), limits_(limits) {
    result_.finish = LACUNA_FINISH_LENGTH;
    result_.prompt_tokens = call.request().prompt.size();
  }

  void add(const Delta& delta) override {
    if (is_cut_) return;
    if (delta.end) result_ = *delta.end;
    if (delta.token >= 0 && ++result_.generated_tokens == 1) result_.prompt_seconds = watch_.lap();
    if (!delta.end) result_.generation_seconds = Stopwatch(watch_).lap();
    const std::string text = within_limits(delta.text);
    if (!call_.request().is_streamed) {
      text_ += text;
    } else if (!text.empty()) {
      emit_event(Json(Json::Object{{"index", 0}, {"content", text}, {"stop", false}}).dump());
    }
  }

  [[nodiscard]] bool has_had_enough() const override { return is_cut_; }

  std::string take_whole() override {
    const size_t stop = result_.stop_string;
    const auto rate = [](size_t tokens, double seconds) {
      return seconds > 0 ? static_cast<double>(tokens) / seconds : 0;
    };
    const size_t read = result_.prompt_tokens - result_.cached_tokens;
    const Json timings = Json::Object{
        {"cache_n", result_.cached_tokens},
        {"prompt_n", read},
        {"prompt_ms", 1000 * result_.prompt_seconds},
        {"prompt_per_second", rate(read, result_.prompt_seconds)},
        {"predicted_n", result_.generated_tokens},
        {"predicted_ms", 1000 * result_.generation_seconds},
        {"predicted_per_second", rate(result_.generated_tokens, result_.generation_seconds)}};
    const Json reply = Json::Object{
        {"index", 0},
        {"content", text_},
        {"stop", true},
        {"model", call_.served().name},
        {"stop_type", stop != 0                              ? "word"
                      : result_.finish == LACUNA_FINISH_STOP ? "eos"
                                                             : "limit"},
        {"stopping_word", stop != 0 ? call_.request().options.stop_strings[stop - 1] : ""},
        {"truncated", result_.finish == LACUNA_FINISH_CONTEXT_FULL},
        {"tokens_evaluated", result_.prompt_tokens},
        {"tokens_cached", result_.cached_tokens},
        {"tokens_predicted", result_.generated_tokens},
        {"timings", timings}};
    return reply.dump();
  }

  void finish_stream() override { emit_event(take_whole()); }
  void fail_stream(const ApiError& error) override { emit_event(error.body()); }

 private:
  std::string within_limits(const std::string& text) {
    const bool is_late = limits_.seconds > 0 && result_.generation_seconds > limits_.seconds;
    for (size_t at = 0; at < text.size(); ++at) {
      if (text[at] == '\n') {
        is_cut_ = is_late;
        indent_ = 0;
      } else if (indent_ && (text[at] == ' ' || text[at] == '\t' || text[at] == '\r')) {
        ++*indent_;
      } else {
        is_cut_ = indent_ && *indent_ < limits_.indent;
        indent_.reset();
      }
      if (is_cut_) return text.substr(0, at);
    }
    return text;
  }

  const Call& call_;
  LineLimits limits_;
  Stopwatch watch_;
  std::optional<size_t> indent_;  ///< Of a new line, until its first word.
  bool is_cut_ = false;
  std::string text_;
  lacuna_result result_ = LACUNA_RESULT_INIT;
};

/// Other files go before the text, each under its name.
std::string read_prefix(const JsonField& json) {
  std::string prefix;
  for (const JsonField& file : json["input_extra"].items()) {
    const std::string name = file["filename"].string("");
    prefix += concat(name, name.empty() ? "" : "\n", file["text"].string(), "\n\n");
  }
  return prefix + json["input_prefix"].string() + json["prompt"].string("");
}

}  // namespace

void infill(Call& call) {
  LineLimits limits;
  call.read([&](Json& body) {
    const JsonField json(body);
    if (json["n_indent"].present()) limits.indent = json["n_indent"].count(0, INT32_MAX);
    if (json["t_max_predict_ms"].present())
      limits.seconds = json["t_max_predict_ms"].number() / 1000;
    body.set("t_max_predict_ms", Json());  // The other routes refuse it.
    expect_one_plain_answer(json);
    const ServedModel& served = call.use_model(body);
    CompletionRequest request = read_settings(json, served, false);
    read_text_constraint(json, served.model, request.options);
    const std::string prefix = read_prefix(json);
    request.prompt =
        served.model.tokenize_infill(prefix, json["input_suffix"].string(), served.context);
    expect_fitting_prompt(request, served.context, "input_prefix");
    call.submit(std::move(request));
  });
  call.answer(InfillReply(call, limits));
}

}  // namespace lacuna::llama_cpp
