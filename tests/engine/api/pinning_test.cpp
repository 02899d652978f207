// What a model or a saved session is tied to, while the process and the files around it change.
#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <chrono>
#include <thread>

#include <lacuna/lacuna.hpp>

#include "tests/support/support.h"

namespace lacuna {
namespace {

class Pinning : public testing::Test {
 protected:
  /// A copy of a model, whose tokenizer gives "a" that id.
  fs::path copy(const std::string& name, int id_of_a = 0, const Json::Object& changes = {}) {
    const fs::path original = source_path("tests/fixtures/families/mistral");
    Json config = Json::parse_file(original / "config.json");
    for (const auto& [key, value] : changes) config.set(key, value);
    folder_.write(name + "/config.json", config.dump());
    folder_.write(name + "/model.safetensors", read_bytes(original / "model.safetensors"));
    folder_.write(name + "/tokenizer.json",
                  concat(R"({"model": {"type": "BPE", "merges": [], "vocab": {"a": )", id_of_a,
                         R"(, "b": )", 1 - id_of_a, "}}}"));
    return folder_ / name;
  }

  TemporaryFolder folder_;
};

TEST_F(Pinning, TheTextFilesAreThoseOfTheTimeOfOpening) {
  std::error_code error;
  fs::create_directory_symlink(copy("first", 0), folder_ / "current", error);
  if (error == std::errc::function_not_supported) GTEST_SKIP() << "needs symbolic links";
  const fs::path before = fs::current_path();
  fs::current_path(folder_ / "");
  const Model relative("first");
  const Model linked(folder_ / "current");
  fs::current_path(before);
  fs::remove(folder_ / "current");
  fs::create_directory_symlink(copy("second", 1), folder_ / "current");
  EXPECT_THAT(relative.tokenize("a"), ElementsAre(0));
  EXPECT_THAT(linked.tokenize("a"), ElementsAre(0));
}

TEST_F(Pinning, ASavedSessionRestoresOnlyWithItsOwnModel) {
  Session session{Model(copy("own"))};
  session.feed({1, 2, 3});
  const std::string state = session.save();
  const auto restoring = [&state](const fs::path& model) {
    return error_of([&] { Session(Model(model)).restore(state); });
  };
  EXPECT_EQ(restoring(copy("same")), "no error");

  std::string weights = read_bytes(copy("weights") / "model.safetensors");
  weights.back() ^= 1;
  folder_.write("weights/model.safetensors", weights);
  const Json::Object rope{{"rope_type", "llama3"},
                          {"factor", 1},
                          {"low_freq_factor", 1},
                          {"high_freq_factor", 4},
                          {"original_max_position_embeddings", 16}};
  for (const fs::path& other : {folder_ / "weights", copy("window", 0, {{"sliding_window", 5}}),
                                copy("rope", 0, {{"rope_scaling", rope}})}) {
    EXPECT_THAT(restoring(other), HasSubstr("another model")) << other;
  }
}

#ifndef _WIN32
TEST(Forking, AChildClosesItsParentsSession) {
  SessionOptions options;
  options.threads = 3;
  std::optional<Session> session(std::in_place, Model(demo_path()), options);
  session->feed({1, 2, 3});
  // Only workers that have gone to sleep leave the child something to wait for.
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(60);
    session.reset();
    ::_exit(0);
  }
  int status = -1;
  ASSERT_EQ(::waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  session->feed({4});
}
#endif

}  // namespace
}  // namespace lacuna
