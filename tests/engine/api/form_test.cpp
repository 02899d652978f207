#include <regex>

#include <lacuna/lacuna.hpp>

#include "tests/support/support.h"

namespace lacuna {
namespace {

TEST(Forms, HoldAnswersAndOutliveTheirModel) {
  std::optional<Model> model(demo_path());
  Session session(*model);
  GenerateOptions options;
  options.answer_form = model->form_from_schema(R"({"enum": ["Aaron", "Moses"]})");
  const Form grammar = model->form_from_grammar(R"(root ::= " unto " [A-Z] [a-z]{3})");
  model.reset();
  EXPECT_THAT(session.generate_text("And", options).text, testing::AnyOf("\"Aaron\"", "\"Moses\""));
  options.answer_form = grammar;
  const std::string text = session.generate_text("And", options).text;
  EXPECT_TRUE(std::regex_match(text, std::regex(" unto [A-Z][a-z]{3}"))) << text;
  EXPECT_THAT(error_of([&] { Session(Model(demo_path())).generate_text("And", options); }),
              HasSubstr("another model"));
}

TEST(Forms, ARequestGivesToolCalls) {
  Session session{Model(demo_path()), [] {
                    SessionOptions options;
                    options.context = 1024;
                    return options;
                  }()};
  const Answer answer = session.respond(R"({"messages": [{"role": "user", "content": "Light!"}],
      "tool_choice": {"type": "function", "function": {"name": "light"}},
      "tools": [{"type": "function", "function": {"name": "light", "parameters": {"type": "object",
                 "properties": {"on": {"const": true}}, "required": ["on"]}}}]})");
  ASSERT_EQ(answer.tool_calls.size(), 1);
  EXPECT_EQ(answer.tool_calls[0].name, "light");
  EXPECT_EQ(Json::parse(answer.tool_calls[0].arguments).dump(), R"({"on":true})");
  EXPECT_EQ(answer.text, "");
  EXPECT_EQ(answer.finish, LACUNA_FINISH_STOP);
}

TEST(Forms, BadInputGetsAStatus) {
  const Model model(demo_path());
  lacuna_form* form = nullptr;
  const auto status_of = [&](std::string_view schema) {
    return lacuna_form_from_schema(model.handle(), schema.data(), schema.size(), &form);
  };
  EXPECT_EQ(status_of("{"), LACUNA_INVALID_ARGUMENT);
  EXPECT_EQ(status_of(R"({"contains": {}})"), LACUNA_UNSUPPORTED);
  EXPECT_EQ(form, nullptr);
  EXPECT_EQ(lacuna_form_from_grammar(nullptr, "", 0, &form), LACUNA_INVALID_ARGUMENT);
  EXPECT_EQ(lacuna_chat_prepare(model.handle(), "{}", 2, 0, nullptr, nullptr, &form),
            LACUNA_INVALID_ARGUMENT);
}

TEST(LogitBias, BansAndPushesTokens) {
  const Model model(demo_path());
  Session session(model);
  GenerateOptions options;
  options.temperature = 0;
  options.max_tokens = 1;
  const auto next = [&] { return session.generate_text("And the LORD said", options).text; };
  ASSERT_EQ(next(), " unto");
  options.biases = {{model.tokenize(" unto", LACUNA_TOKENIZE_BARE).back(), -100}};
  EXPECT_NE(next(), " unto");
  options.biases = {{model.tokenize("#", LACUNA_TOKENIZE_BARE).back(), 100}};
  EXPECT_EQ(next(), "#");
  options.biases = {{-1, 1}};
  EXPECT_THAT(error_of(next), HasSubstr("logit_bias"));
}

}  // namespace
}  // namespace lacuna
