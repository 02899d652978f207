#include <lacuna/lacuna.hpp>

#include "tests/support/support.h"

namespace lacuna {
namespace {

std::vector<float> logits_from(const Model& model) {
  Session session(model);
  session.feed({1, 5, 9, 30});
  return {session.logits(), session.logits() + model.info().vocabulary};
}

TEST(GgufInTheLibrary, IsRepackedInMemoryUnlessACacheFolderIsNamed) {
  LACUNA_NEEDS_SHARED_DATA();
  const TemporaryFolder folder;
  const std::string bytes = read_bytes(shared_path("gguf/stories260K.gguf"));
  const fs::path file = folder.write("model.gguf", bytes);
  const auto files = [&] {
    return std::distance(fs::recursive_directory_iterator(folder / ""), {});
  };
  const std::vector<float> in_memory = logits_from(Model(file));
  EXPECT_EQ(logits_from(Model(bytes.data(), bytes.size())), in_memory);
  EXPECT_EQ(files(), 1);

  const fs::path cache = folder / "cache";
  ModelOptions options;
  const std::string cache_name = cache.string();
  options.cache_folder = cache_name.c_str();
  for (int start = 0; start < 2; ++start) {
    EXPECT_EQ(logits_from(Model(file, options)), in_memory);
    EXPECT_EQ(files(), 3);
  }
}

}  // namespace
}  // namespace lacuna
