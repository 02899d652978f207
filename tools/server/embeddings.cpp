#include "tools/server/embeddings.h"

#include "formats/base/bytes.h"
#include "tools/server/fields.h"

namespace lacuna {
namespace {

// The first two are OpenAI's. The third bounds the reply, which is built in memory.
constexpr size_t kMaxInputs = 2048;
constexpr size_t kMaxInputTokens = 300'000;
constexpr size_t kMaxReplyNumbers = size_t{1} << 22;

void expect_embedding_model(const Model& model) try {
  std::ignore = model.embedding_dimensions();
} catch (const Exception& error) {
  if (error.status() == LACUNA_OUT_OF_MEMORY) throw;
  throw ApiError(400, error.what(), "model");
}

void read_embedding_options(const JsonField& json, const Model& model, EmbeddingsRequest& request) {
  with(json, "encoding_format", [&](const JsonField& field) {
    request.is_base64 = field.string() == "base64";
    if (!request.is_base64 && field.string() != "float") field.reject(R"("float" or "base64")");
  });
  // The library judges each of these as soon as it is read, so that the right one is blamed.
  with(json, "dimensions", [&](const JsonField& field) {
    request.dimensions = field.count(1, INT32_MAX);
    std::ignore = model.embedding_dimensions(request.options());
  });
  with(json, "prompt_name", [&](const JsonField& field) {
    if (field.string().find('\0') != std::string::npos) field.reject("no zero byte");
    request.prompt_name = field.string();
    std::ignore = model.embedding_dimensions(request.options());
  });
  request.dimensions = model.embedding_dimensions(request.options());
}

std::vector<lacuna_token> read_text_input(const JsonField& input, const ServedModel& served,
                                          const EmbedOptions& options) try {
  if (input.string().empty()) input.reject("a text that is not empty");
  return served.model.tokenize_for_embedding(input.string(), options, served.context);
} catch (const Exception& error) {
  throw Exception(error.status(), concat(input.path(), ": ", error.what()).c_str());
}

std::vector<lacuna_token> read_token_input(const JsonField& input, const ServedModel& served) {
  if (input.array().size() > served.context) {
    throw ApiError(400,
                   concat(input.path(), " has ", input.array().size(),
                          " tokens, but the context holds ", served.context),
                   "input", kContextExceeded);
  }
  return read_tokens(input, served.model);
}

void read_inputs(const JsonField& given, const ServedModel& served, EmbeddingsRequest& request) {
  const bool is_one_token_list = given.is<Json::Array>() && !given.array().empty() &&
                                 given.array().front().get<int64_t>() != nullptr;
  const std::vector<JsonField> inputs =
      is_one_token_list ? std::vector{given} : given.one_or_more(kMaxInputs);
  if (inputs.empty()) return;
  if (inputs.size() > kMaxReplyNumbers / request.dimensions) {
    given.reject(concat("at most ", kMaxReplyNumbers / request.dimensions, " inputs of ",
                        request.dimensions, " dimensions"));
  }
  const bool are_tokens = inputs.front().is<Json::Array>();
  if (are_tokens) {
    if (!request.prompt_name.value_or("").empty()) given.reject("texts, to go with `prompt_name`");
    request.prompt_name = "";
  }
  size_t tokens = 0;
  for (const JsonField& input : inputs) {
    request.inputs.push_back(are_tokens ? read_token_input(input, served)
                                        : read_text_input(input, served, request.options()));
    if (request.inputs.back().empty()) input.reject("at least one token");
    tokens += request.inputs.back().size();
    if (tokens > kMaxInputTokens)
      given.reject(concat("at most ", kMaxInputTokens, " tokens in all"));
  }
}

void append_base64(const Embedding& embedding, std::string& text) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  const Bytes bytes(reinterpret_cast<const uint8_t*>(embedding.data()),
                    embedding.size() * sizeof(float));
  text += '"';
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const size_t left = bytes.size() - at;
    uint32_t group = 0;
    for (size_t i = 0; i < 3; ++i) group = group << 8 | (i < left ? bytes[at + i] : 0U);
    for (size_t i = 0; i < 4; ++i) text += i <= left ? kDigits[group >> (18 - 6 * i) & 63] : '=';
  }
  text += '"';
}

void append_floats(const Embedding& embedding, std::string& text) {
  char separator = '[';
  for (const float number : embedding) {
    text += std::exchange(separator, ',');
    text += number_text(number);
  }
  text += ']';
}

}  // namespace

EmbedOptions EmbeddingsRequest::options() const {
  EmbedOptions result;
  result.dimensions = dimensions;
  result.prompt_name = prompt_name ? prompt_name->c_str() : nullptr;
  return result;
}

size_t EmbeddingsRequest::token_count() const {
  size_t count = 0;
  for (const std::vector<lacuna_token>& input : inputs) count += input.size();
  return count;
}

EmbeddingsRequest read_embeddings_request(std::string_view body, const ServedModel& served) {
  const Json document = parse_body(body, served.context);
  const JsonField json(document);
  expect_embedding_model(served.model);
  EmbeddingsRequest request;
  read_embedding_options(json, served.model, request);
  with(json, "input", [&](const JsonField& field) { read_inputs(field, served, request); });
  if (request.inputs.empty()) throw ApiError(400, "`input` is missing or empty", "input");
  return request;
}

void EmbeddingsReply::add(const Delta& delta) {
  embeddings_[delta.choice] = delta.embedding;
  ++added_;
}

/// Written by hand, since a Json value takes ten times the room of a float.
std::string EmbeddingsReply::text(const std::string& model_name) const {
  std::string reply = R"({"object":"list","data":[)";
  for (size_t index = 0; index < embeddings_.size(); ++index) {
    reply += concat(index == 0 ? "" : ",", R"({"object":"embedding","index":)", index,
                    R"(,"embedding":)");
    (request_.is_base64 ? append_base64 : append_floats)(embeddings_[index], reply);
    reply += '}';
  }
  const size_t tokens = request_.token_count();
  reply += concat(R"(],"model":)", Json(model_name).dump(), R"(,"usage":{"prompt_tokens":)", tokens,
                  R"(,"total_tokens":)", tokens, "}}");
  return reply;
}

}  // namespace lacuna
