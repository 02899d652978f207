// llama.cpp's route for filling in the middle.
#include "tools/server/fields.h"
#include "tools/server/routes.h"

namespace lacuna::llama_cpp {
namespace {

class InfillReply final : public Reply {
 public:
  explicit InfillReply(const Call& call) : call_(call) {}

  void add(const Delta& delta) override {
    if (delta.end) result_ = *delta.end;
    if (!call_.request().is_streamed) {
      text_ += delta.text;
    } else if (!delta.text.empty()) {
      emit_event(Json(Json::Object{{"index", 0}, {"content", delta.text}, {"stop", false}}).dump());
    }
  }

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
  const Call& call_;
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
  call.read([&](Json& body) {
    const JsonField json(body);
    const ServedModel& served = call.use_model(body);
    CompletionRequest request = read_settings(json, served, false);
    if (request.choices != 1) json["n"].reject("1");
    if (request.top_logprobs) json["logprobs"].reject("none on this route");
    if (json["n_indent"].present() && json["n_indent"].number() > 0) refuse_field(json, "n_indent");
    read_text_constraint(json, served.model, request.options);
    const std::string prefix = read_prefix(json);
    request.prompt =
        served.model.tokenize_infill(prefix, json["input_suffix"].string(), served.context);
    expect_fitting_prompt(request, served.context, "input_prefix");
    call.submit(std::move(request));
  });
  call.answer(InfillReply(call));
}

}  // namespace lacuna::llama_cpp
