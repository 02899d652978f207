#include "tests/support/support.h"

#ifdef _WIN32
#include <windows.h>
#else
#include <sys/mman.h>
#endif

#include <cmath>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "engine/families/family.h"
#include "formats/base/paths.h"

namespace lacuna {

fs::path source_path(const std::string& relative) { return to_path(LACUNA_SOURCE_DIR) / relative; }
fs::path demo_path() { return source_path("tools/demo/demo.tbm"); }

fs::path shared_path(const std::string& relative) {
  const char* root = std::getenv("LACUNA_TEST_DATA");
  return root == nullptr || *root == '\0' ? fs::path() : to_path(root) / relative;
}

TemporaryFolder::TemporaryFolder() {
  // So that every test with a file has a path that is not ASCII.
  do {
    path_ = fs::temp_directory_path() / to_path(concat("lacuna-test-é模-", std::random_device()()));
  } while (!fs::create_directory(path_));
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path TemporaryFolder::write(const std::string& name, std::string_view bytes) const {
  fs::create_directories((path_ / name).parent_path());
  std::ofstream(path_ / name, std::ios::binary) << bytes;
  return path_ / name;
}

GuardedBytes::GuardedBytes(size_t size) {
#ifdef _WIN32
  const size_t page = 4096;
  const auto forbid = [](void* address, size_t bytes) {
    ::VirtualFree(address, bytes, MEM_DECOMMIT);
  };
#else
  const auto page = static_cast<size_t>(::sysconf(_SC_PAGESIZE));
  const auto forbid = [](void* address, size_t bytes) { ::mprotect(address, bytes, PROT_NONE); };
#endif
  pages_ = Pages::allocate(round_up(size, page) + page, "a test");
  uint8_t* guard = pages_.data() + pages_.size() - page;
  forbid(guard, page);
  data_ = guard - size;
}

GuardedBytes::GuardedBytes(Bytes contents) : GuardedBytes(contents.size()) {
  std::ranges::copy(contents, data_);
}

std::string read_bytes(const fs::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

std::vector<float> read_npy(const fs::path& path) {
  const std::string bytes = read_bytes(path);
  const size_t start = bytes.find('\n', 10) + 1;
  std::vector<float> numbers((bytes.size() - start) / sizeof(float));
  std::memcpy(numbers.data(), &bytes[start], bytes.size() - start);
  return numbers;
}

std::vector<Token> read_tokens(const fs::path& path) {
  const Json json = Json::parse_file(path);
  std::vector<Token> tokens;
  for (const JsonField& item : JsonField(json).items()) {
    tokens.push_back(static_cast<Token>(item.count(0, INT32_MAX)));
  }
  return tokens;
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "no error";
}

double relative_error(std::span<const float> got, std::span<const float> want) {
  if (got.size() != want.size()) return INFINITY;
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    error += std::pow(double{got[i]} - want[i], 2);
    size += std::pow(double{want[i]}, 2);
  }
  return error == 0 ? 0 : std::sqrt(error / size);
}

std::vector<float> random_floats(size_t count, std::mt19937& random) {
  std::normal_distribution<float> normal;
  std::vector<float> numbers(count);
  for (float& number : numbers) number = normal(random);
  return numbers;
}

std::mt19937 seeded(uint32_t seed) { return std::mt19937(seed); }

std::vector<float> logits_of(const LoadedModel& model, Tokens tokens,
                             const InstanceOptions& options, size_t batch) {
  Instance instance(model, options);
  const size_t width = model.spec().vocabulary;
  std::vector<float> logits(tokens.size() * width);
  for (size_t done = 0; done < tokens.size(); done = instance.sequence().cached()) {
    const size_t count = std::min(batch, tokens.size() - done);
    instance.feed(tokens.subspan(done, count), count, &logits[done * width]);
  }
  return logits;
}

std::vector<float> logits_of(const fs::path& model, Tokens tokens, const InstanceOptions& options,
                             size_t batch) {
  return logits_of(LoadedModel(open_source(model), {}, std::nullopt), tokens, options, batch);
}

ModelSpec small_spec(const Json::Object& changes) {
  Json config = Json::Object{
      {"model_type", "llama"},  {"hidden_size", 80},        {"intermediate_size", 172},
      {"num_hidden_layers", 2}, {"num_attention_heads", 6}, {"num_key_value_heads", 2},
      {"head_dim", 20},         {"vocab_size", 100},        {"max_position_embeddings", 512},
      {"rms_norm_eps", 1e-5}};
  for (const auto& [key, value] : changes) config.set(key, value);
  return read_spec(JsonField(config));
}

}  // namespace lacuna
