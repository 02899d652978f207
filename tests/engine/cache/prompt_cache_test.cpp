#include <fstream>

#include "engine/families/family.h"
#include "formats/base/os.h"
#include "tests/engine/schedule/scheduling.h"

namespace lacuna {
namespace {

class KeepingPrompts : public Scheduling {
 protected:
  static constexpr size_t kSystemTokens = 400;

  GenerationRequest question(size_t length = 100) {
    return {.prompt = extended(system_, length),
            .codec = nullptr,
            .max_tokens = 5,
            .system_tokens = kSystemTokens};
  }

  /// As a new process would answer, which must be as without the folder.
  size_t reused_at_start(const LoadedModel& model, const GenerationRequest& request) {
    const Outcome outcome = alone(model, request, options_);
    InstanceOptions without = options_;
    without.prompt_cache = {};
    EXPECT_TRUE(outcome.logits == alone(model, request, without).logits);
    return outcome.report.value_or(GenerationReport{}).reused_tokens;
  }

  [[nodiscard]] std::map<fs::path, std::string> contents() const {
    std::map<fs::path, std::string> files;
    for (const ListedPromptFile& file : list_prompt_files(prompts_))
      files[file.path] = read_bytes(file.path);
    return files;
  }

  std::vector<Token> system_ = extended({}, kSystemTokens);
  fs::path prompts_ = folder_ / "prompts";
  InstanceOptions options_{.threads = 2, .prompt_cache = {prompts_}};
};

TEST_F(KeepingPrompts, EveryKindOfModelGoesOnFromItsSystemTurn) {
  for (const char* settings :
       {kPlainModel, kWindowModel, kDeltaNetModel, kConvolutionModel, kSharedCacheModel}) {
    for (const Dtype dtype : {Dtype::int8, Dtype::bf16}) {
      const LoadedModel model = random_model(dtype, {}, settings);
      EXPECT_EQ(reused_at_start(model, question()), 0U) << settings;
      EXPECT_EQ(reused_at_start(model, question(500)), kSystemTokens) << settings;
    }
  }
}

TEST_F(KeepingPrompts, NothingOfTheQuestionOrOfAnEarlierTextIsInTheFiles) {
  const LoadedModel model = random_model(Dtype::int8, {}, kSharedCacheModel);
  reused_at_start(model, question());
  const auto first = contents();
  fs::remove_all(prompts_);
  {
    Instance instance(model, options_);
    instance.feed(extended({}, 700));
    generate(instance, question(300));
  }
  EXPECT_TRUE(contents() == first);
  EXPECT_EQ(first.size(), 5U);
}

TEST_F(KeepingPrompts, AShortOrUnmarkedStartIsNotKeptUnlessAllIs) {
  GenerationRequest request = question(300);
  for (const size_t marked : {size_t{0}, PromptCache::kFewestTokens - 1}) {
    request.system_tokens = marked;
    reused_at_start(model_, request);
    EXPECT_FALSE(fs::exists(prompts_));
  }
  options_.prompt_cache.kept = KeptPrompts::off;
  reused_at_start(model_, question());
  EXPECT_FALSE(fs::exists(prompts_));
  options_.prompt_cache.kept = KeptPrompts::all;
  reused_at_start(model_, request);
  EXPECT_EQ(reused_at_start(model_, request), 640U);
}

TEST_F(KeepingPrompts, AGuessLearnsOnlyOfWholePagesAndOfItsOwnSalt) {
  const LoadedModel model = random_model(Dtype::int8, {}, kPlainModel);
  reused_at_start(model, question());
  for (const auto& [right, reused] : {std::pair(399U, 384U), {385, 384}, {383, 256}, {200, 0}}) {
    GenerationRequest guess = question();
    guess.prompt[right] = (guess.prompt[right] + 1) % 100;
    guess.system_tokens = right;
    // Its own entry, which ends where it says, is of no use to a later guess.
    EXPECT_EQ(reused_at_start(model, guess), reused) << right;
  }
  GenerationRequest stranger = question();
  stranger.cache_salt = "another client";
  EXPECT_EQ(reused_at_start(model, stranger), 0U);
}

TEST_F(KeepingPrompts, AFileIsWrittenOnceAndAChangedEndWritesOnlyItsOwnPage) {
  const LoadedModel model = random_model(Dtype::int8, {}, kPlainModel);
  reused_at_start(model, question());
  const std::vector<ListedPromptFile> before = list_prompt_files(prompts_);
  reused_at_start(model, question());
  for (const ListedPromptFile& file : before) {
    EXPECT_EQ(fs::last_write_time(file.path), file.used);
    // A file that is written again leaves its link behind.
    fs::create_hard_link(file.path, folder_ / file.path.filename().string());
  }
  system_.back() = (system_.back() + 1) % 100;
  EXPECT_EQ(reused_at_start(model, question()), 384U);
  EXPECT_EQ(list_prompt_files(prompts_).size(), before.size() + 1);
  for (const ListedPromptFile& file : before) {
    EXPECT_EQ(os::status_of(file.path).value_or(os::FileStatus{}).links, 2U);
  }
}

TEST_F(KeepingPrompts, APromptLosesItsLastPagesFirstAndARunningInstanceWritesThemAgain) {
  const LoadedModel model = random_model(Dtype::int8, {}, kPlainModel);
  const GenerationRequest usual = question();
  Instance running(model, options_);
  generate(running, usual);
  running.finish_writing();
  options_.prompt_cache.limit = list_prompt_files(prompts_).front().size * 15 / 2;
  system_ = extended({}, kSystemTokens);
  reused_at_start(model, question());
  options_.prompt_cache.limit = 1;  // So that it only reads.
  EXPECT_EQ(reused_at_start(model, usual), 384U);
  generate(running, usual);
  running.finish_writing();
  EXPECT_EQ(reused_at_start(model, usual), kSystemTokens);
}

TEST_F(KeepingPrompts, ACutChangedOrForeignFileIsPassedOverAndWrittenAgain) {
  const LoadedModel model = random_model(Dtype::int8, {}, kDeltaNetModel);
  reused_at_start(model, question());
  const auto sound = contents();
  ASSERT_EQ(sound.size(), 5U);
  for (const auto& [path, bytes] : sound) {
    std::vector<std::string> damaged{
        bytes.substr(0, bytes.size() - 1), "", bytes + "x",
        (path == sound.begin()->first ? *sound.rbegin() : *sound.begin()).second};
    for (const size_t at : {size_t{30}, bytes.size() / 2, bytes.size() - 1})
      damaged.emplace_back(bytes)[at] ^= 1;
    for (const std::string& wrong : damaged) {
      std::ofstream(path, std::ios::binary) << wrong;
      EXPECT_EQ(reused_at_start(model, question(20)), 0U);
      EXPECT_TRUE(contents() == sound);
    }
  }
}

TEST_F(KeepingPrompts, OtherWeightsSettingsTiersAndTypesTakeNoEntry) {
  const ModelSpec spec = small_spec({{"max_position_embeddings", 1024}});
  write_random_model({spec, Dtype::int8}, folder_ / "model.tbm");
  const auto open = [&](const LoadOptions& options = {}) {
    return LoadedModel(open_source(folder_ / "model.tbm"), options, std::nullopt);
  };
  reused_at_start(open(), question());
  Json config = write_config(spec);
  config.set("rms_norm_eps", 0.01);
  EXPECT_EQ(
      reused_at_start(open({.config = folder_.write("config.json", config.dump())}), question()),
      0U);
  options_.cache_type = KvType::fp16;
  EXPECT_EQ(reused_at_start(open(), question()), 0U);
  if (available_tiers().size() > 1) {
    options_.isa = "portable";
    EXPECT_EQ(reused_at_start(open(), question()), 0U);
  }
  EXPECT_EQ(reused_at_start(open(), question()), kSystemTokens);

  std::string bytes = read_bytes(folder_ / "model.tbm");
  const size_t weight = [&] {
    const LoadedModel model = open();
    return static_cast<size_t>(model.streamed_tensors().back().values + 100 -
                               model.checkpoint().source.archive.files[0].bytes().data());
  }();
  bytes[weight] ^= 1;
  folder_.write("model.tbm", bytes);
  EXPECT_EQ(reused_at_start(open(), question()), 0U);
}

TEST_F(KeepingPrompts, ARestoredSessionIsNotKeptSinceItsBitsMayDiffer) {
  std::vector<uint8_t> state;
  Instance floats(model_, {.threads = 1, .cache_type = KvType::fp16});
  floats.feed(Tokens(system_).first(200));
  floats.save([&](size_t size) { return (state = std::vector<uint8_t>(size)).data(); });
  {
    Instance instance(model_, options_);
    instance.restore(state);
    EXPECT_EQ(generate(instance, question()).reused_tokens, 200U);
  }
  EXPECT_EQ(reused_at_start(model_, question()), 0U);
}

TEST_F(KeepingPrompts, TheFolderStaysWithinItsLimitAndOtherFilesStay) {
  reused_at_start(model_, question());
  uint64_t of_one = 0;
  for (const ListedPromptFile& file : list_prompt_files(prompts_)) of_one += file.size;
  const fs::path notes = folder_.write("prompts/poet.prompt", "mine");
  options_.prompt_cache.limit = of_one * 5 / 2;
  for (int prompt = 0; prompt < 4; ++prompt) {
    system_ = extended({}, kSystemTokens);
    reused_at_start(model_, question());
    uint64_t total = 0;
    for (const ListedPromptFile& file : list_prompt_files(prompts_)) total += file.size;
    EXPECT_THAT(total,
                AllOf(testing::Gt(of_one * 3 / 2), testing::Le(options_.prompt_cache.limit)));
    EXPECT_EQ(reused_at_start(model_, question()), kSystemTokens);
  }
  EXPECT_EQ(read_bytes(notes), "mine");
}

TEST_F(KeepingPrompts, AFolderThatCannotBeWrittenCostsOneWarning) {
  std::vector<std::string> warnings;
  const LoadedModel model(
      random_source(Dtype::int8, {}, kPlainModel, 100),
      {.warn = [&](const std::string& message) { warnings.push_back(message); }}, std::nullopt);
  folder_.write("prompts", "a file is in the way");
  EXPECT_EQ(reused_at_start(model, question()), 0U);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("the prompt is not kept")));
}

}  // namespace
}  // namespace lacuna
