// What a model's text files mean to a caller of the library.
#include <lacuna/lacuna.hpp>

#include "engine/compress/convert.h"
#include "tests/support/support.h"

namespace lacuna {
namespace {

class AsSaved : public testing::Test {
 protected:
  std::vector<Model> saved_and_converted(const fs::path& folder) {
    ThreadPool pool(1);
    write_model(load_checkpoint(open_source(folder)), read_text_files({.folder = folder}), {},
                scratch_ / "model.tbm", pool);
    std::vector<Model> models;
    models.emplace_back(folder);
    models.emplace_back(scratch_ / "model.tbm");
    return models;
  }

  TemporaryFolder scratch_;
};

TEST_F(AsSaved, TemplatesRenderAsInTransformers) {
  LACUNA_NEEDS_SHARED_DATA();
  for (const char* name : {"jinja-gaps", "template-token-variables"}) {
    const fs::path folder = shared_path("as-saved") / name;
    const Json want = Json::parse_file(folder / "want.json");
    for (const Model& model : saved_and_converted(folder / "model")) {
      EXPECT_EQ(model.render_chat({{"user", "Hi"}}), JsonField(want)["want"].string());
    }
  }
}

TEST_F(AsSaved, ATypedMarkerIsText) {
  LACUNA_NEEDS_SHARED_DATA();
  const fs::path folder = shared_path("as-saved/typed-marker-not-special");
  const Json want = Json::parse_file(folder / "want.json");
  for (const Model& model : saved_and_converted(folder / "model")) {
    EXPECT_EQ(Json::array_of(model.tokenize_chat({{"user", "<|im_start|>"}})).dump(),
              JsonField(want)["want"].value().dump());
  }
}

TEST_F(AsSaved, TheGenerationConfigAppliesOnlyWhenItIsAskedFor) {
  fs::copy(source_path("tests/fixtures/families/llama2"), scratch_ / "model");
  scratch_.write("model/tokenizer.json",
                 R"({"model": {"type": "BPE", "merges": [], "vocab": {"a": 0}}})");
  scratch_.write("model/generation_config.json",
                 R"({"max_new_tokens": 2, "top_k": 7, "stop_strings": "z"})");
  for (const Model& model : saved_and_converted(scratch_ / "model")) {
    const GenerateOptions stated = model.generate_options();
    EXPECT_EQ(std::tuple(stated.max_tokens, stated.top_k, stated.top_p), std::tuple(2, 7, 0.95F));
    EXPECT_THAT(stated.stop_strings, ElementsAre("z"));
    SessionOptions small;
    small.context = 8;
    GenerateOptions plain;
    plain.ignore_eos = 1;
    EXPECT_EQ(Session(model, small).generate({0}, plain).finish, LACUNA_FINISH_CONTEXT_FULL);
  }
}

TEST(Bounded, TokenizingTakesAllThatFitsAndNoMore) {
  const Model model(demo_path());
  const std::string text = "And the LORD said unto Moses";
  const std::vector<lacuna_token> tokens = model.tokenize(text);
  EXPECT_EQ(model.tokenize_within(text, tokens.size()), tokens);
  EXPECT_THAT(error_of([&] { std::ignore = model.tokenize_within(text, tokens.size() - 1); }),
              HasSubstr("context"));
}

}  // namespace
}  // namespace lacuna
