// The functions of the C API that make forms.

#include "engine/api/generating.h"
#include "engine/api/requests.h"

using namespace lacuna;
using namespace lacuna::api;

namespace {

std::unique_ptr<lacuna_form> wrap_form(const lacuna_model& model, Constraint constraint) {
  ConstraintState::Settings settings{std::make_shared<const Constraint>(std::move(constraint))};
  if (settings.compiled->constrains()) {
    std::call_once(model.has_indexed_tokens, [&] {
      const TextCodec& codec = model.loaded->codec();
      model.token_index = std::make_shared<const TokenIndex>(
          codec.tokenizer(), pickable_tokens(&codec, model.loaded->spec().vocabulary));
    });
    settings.index = model.token_index;
  }
  return std::make_unique<lacuna_form>(lacuna_form{model.loaded, std::move(settings)});
}

std::unique_ptr<lacuna_form> prepare(const lacuna_model* model, const JsonField& request,
                                     size_t context, std::vector<Token>& tokens) {
  const TextCodec& codec = codec_of(model);
  const ChatRequest chat = read_chat_request(request);
  ChatPrompt prompt = codec.encode_request(chat, context);
  tokens = std::move(prompt.tokens);
  std::unique_ptr<lacuna_form> form =
      wrap_form(*model, compile_constraint(chat, prompt.text, codec));
  const Tokens system_turn = Tokens(tokens).first(codec.system_tokens(chat, tokens));
  form->system_turn.assign(system_turn.begin(), system_turn.end());
  return form;
}

/// What is wrong in a caller's own JSON is no damaged file.
template <class Body>
lacuna_status guarded_input(lacuna_form** form, const Body& body) {
  const lacuna_status status = guarded([&] {
    required(form, "form") = nullptr;
    *form = body().release();
  });
  return status == LACUNA_MALFORMED ? LACUNA_INVALID_ARGUMENT : status;
}

Json parse_argument(const char* text, size_t size, const char* name) {
  return about(name, [&] { return Json::parse({required(text, size, name).data(), size}); });
}

}  // namespace

PreparedChat lacuna::prepare_chat(const Model& model, const JsonField& request, size_t context) {
  PreparedChat chat;
  chat.form = prepare(model.handle(), request, context, chat.prompt);
  return chat;
}

Form lacuna::compile_form(const Model& model, const ConstraintField& constraint) {
  return wrap_form(*model.handle(), compile_constraint(constraint, codec_of(model.handle())));
}

lacuna_status lacuna_form_from_schema(const lacuna_model* model, const char* json_schema,
                                      size_t size, lacuna_form** form) {
  return lacuna_form_from_schema_with(model, json_schema, size, 0, form);
}

lacuna_status lacuna_form_from_schema_with(const lacuna_model* model, const char* json_schema,
                                           size_t size, unsigned flags, lacuna_form** form) {
  return guarded_input(form, [&] {
    if (flags > LACUNA_SCHEMA_LAX) fail(ErrorKind::invalid_argument, "unknown flags ", flags);
    const TextCodec& codec = codec_of(model);
    const Json schema = parse_argument(json_schema, size, "schema");
    return wrap_form(*model,
                     compile_constraint({false, JsonField(schema, "schema"), flags == 0}, codec));
  });
}

lacuna_status lacuna_form_from_grammar(const lacuna_model* model, const char* gbnf, size_t size,
                                       lacuna_form** form) {
  return guarded_input(form, [&] {
    const TextCodec& codec = codec_of(model);
    const auto bytes = required(gbnf, size, "gbnf");
    const Json text = std::string(bytes.begin(), bytes.end());
    return wrap_form(*model, compile_constraint({true, JsonField(text, "grammar")}, codec));
  });
}

lacuna_status lacuna_chat_prepare(const lacuna_model* model, const char* request, size_t size,
                                  size_t context, lacuna_token** tokens, size_t* count,
                                  lacuna_form** form) {
  return guarded_input(form, [&] {
    const Json json = parse_argument(request, size, "request");
    std::vector<Token> prompt;
    std::unique_ptr<lacuna_form> made = prepare(model, JsonField(json), context, prompt);
    hand_over(prompt, tokens, &required(count, "count"));
    return made;
  });
}

size_t lacuna_form_bytes(const lacuna_form* form) {
  return form == nullptr ? 0 : form->settings.compiled->bytes();
}

void lacuna_form_close(lacuna_form* form) { delete form; }
