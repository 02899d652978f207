// What many tests need.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "engine/schedule/instance.h"

namespace lacuna {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

fs::path source_path(const std::string& relative);
fs::path demo_path();
/// Empty without LACUNA_TEST_DATA.
fs::path shared_path(const std::string& relative);

#define LACUNA_NEEDS_SHARED_DATA() \
  if (shared_path("").empty()) GTEST_SKIP() << "needs the test data: set LACUNA_TEST_DATA"

class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  fs::path operator/(const std::string& name) const { return path_ / name; }
  /// Makes the file's folders too.
  fs::path write(const std::string& name, std::string_view bytes) const;  // NOLINT(*-nodiscard)

 private:
  fs::path path_;
};

/// Bytes that end at a page which cannot be touched.
class GuardedBytes {
 public:
  explicit GuardedBytes(size_t size);
  explicit GuardedBytes(Bytes contents);
  [[nodiscard]] uint8_t* data() const { return data_; }
  [[nodiscard]] float* floats() const { return reinterpret_cast<float*>(data_); }

 private:
  Pages pages_;
  uint8_t* data_;
};

std::string read_bytes(const fs::path& path);
std::vector<float> read_npy(const fs::path& path);
std::vector<Token> read_tokens(const fs::path& path);

/// The message of what `action` throws, or "no error".
std::string error_of(const std::function<void()>& action);

/// |got - want| / |want|
double relative_error(std::span<const float> got, std::span<const float> want);
std::vector<float> random_floats(size_t count, std::mt19937& random);
/// The same numbers on every run.
std::mt19937 seeded(uint32_t seed);

/// Feeds `batch` tokens at a time.
std::vector<float> logits_of(const LoadedModel& model, Tokens tokens,
                             const InstanceOptions& options = {}, size_t batch = SIZE_MAX);
std::vector<float> logits_of(const fs::path& model, Tokens tokens,
                             const InstanceOptions& options = {}, size_t batch = SIZE_MAX);

/// Two layers, grouped heads, and widths that leave tails. `changes` are keys of its config.
ModelSpec small_spec(const Json::Object& changes = {});

}  // namespace lacuna
