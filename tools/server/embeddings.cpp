#include "tools/server/embeddings.h"

#include "formats/base/bytes.h"
#include "tools/server/fields.h"

namespace lacuna {
namespace {

// The first two are OpenAI's. The third bounds the reply, which is built in memory.
constexpr size_t kMaxInputs = 2048;
constexpr size_t kMaxInputTokens = 300'000;
constexpr size_t kMaxReplyNumbers = size_t{1} << 22;

/// An app that is set up for another model would store a chat model's vectors, and find nothing.
void expect_wanted_model(const JsonField& name, const ServedModel& served) {
  if (served.model.info().has_pooling != 0 || served.is_named) return;
  throw ApiError(404,
                 concat("this server has no embedding model",
                        name.is<std::string>() ? " named " + quote(name.string()) : "",
                        "; to get vectors from its language model all the same, set `model` to ",
                        quote(served.name)),
                 "model", "model_not_found");
}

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
  with(json, "truncate",
       [&](const JsonField& field) { request.may_be_cut = field.boolean(false); });
  with(json, "truncate_prompt_tokens",
       [](const JsonField& field) { field.reject("`truncate: true` in its place"); });
  with(json, "output_dimension",
       [](const JsonField& field) { field.reject("`dimensions` in its place"); });
  with(json, "input_type",
       [](const JsonField& field) { field.reject("`prompt_name` in its place"); });
  with(json, "normalize", [](const JsonField& field) {
    if (!field.boolean(true)) field.reject("true, since every embedding has unit length");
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
  const std::string_view message = error.what();
  const bool lacks_advice =
      error.status() == LACUNA_CONTEXT_FULL && message.find("truncate") == std::string_view::npos;
  throw Exception(error.status(), concat(input.path(), ": ", message,
                                         lacks_advice ? ", or have it cut with `truncate`" : "")
                                      .c_str());
}

std::vector<lacuna_token> read_token_input(const JsonField& input, const ServedModel& served,
                                           bool may_be_cut) {
  if (input.array().size() > served.context && !may_be_cut) {
    throw ApiError(400,
                   concat(input.path(), " has ", input.array().size(),
                          " tokens, but the context holds ", served.context),
                   "input", kContextExceeded);
  }
  std::vector<lacuna_token> tokens = read_tokens(input, served.model);
  tokens.resize(std::min(tokens.size(), served.context));
  return tokens;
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
    request.inputs.push_back(are_tokens ? read_token_input(input, served, request.may_be_cut)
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
  result.truncate = may_be_cut ? 1 : 0;
  result.unnormalized = is_unnormalized ? 1 : 0;
  result.cache_salt = cache_salt.c_str();
  return result;
}

size_t EmbeddingsRequest::reply_bytes() const {
  constexpr size_t kBytesAroundEach = 64;
  return inputs.size() * (dimensions * (is_base64 ? 6 : 13) + kBytesAroundEach);
}

size_t EmbeddingsRequest::token_count() const {
  size_t count = 0;
  for (const std::vector<lacuna_token>& input : inputs) count += input.size();
  return count;
}

EmbeddingsRequest read_embeddings_request(const JsonField& json, const ServedModel& served) {
  // A wrong name explains any other fault, but a missing one does not.
  if (json["model"].present()) expect_wanted_model(json["model"], served);
  expect_embedding_model(served.model);
  EmbeddingsRequest request;
  request.cache_salt = read_cache_salt(json, served.client);
  read_embedding_options(json, served.model, request);
  with(json, "input", [&](const JsonField& field) { read_inputs(field, served, request); });
  if (request.inputs.empty()) throw ApiError(400, "`input` is missing or empty", "input");
  expect_wanted_model(json["model"], served);
  return request;
}

void EmbeddingsReply::append_all(std::string& text, std::string (*opening)(size_t index),
                                 std::string_view closing) const {
  text.reserve(request_.reply_bytes());
  for (size_t index = 0; index < embeddings_.size(); ++index) {
    if (index != 0) text += ',';
    if (opening != nullptr) text += opening(index);
    (request_.is_base64 ? append_base64 : append_floats)(embeddings_[index], text);
    text += closing;
  }
}

}  // namespace lacuna
