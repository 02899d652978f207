#include "engine/cache/prompt_file.h"

#include <algorithm>
#include <array>

#include "formats/base/os.h"
#include "formats/base/output_file.h"
#include "formats/tbm/checksums.h"

namespace lacuna {
namespace {

/// The second-level cache holds it between the read and the checksum.
constexpr size_t kPieceBytes = size_t{256} << 10;

bool read_all(const Descriptor& file, std::span<uint8_t> target) {
  while (!target.empty()) {
    const ptrdiff_t count = os::read_some(file.number(), target.data(), target.size());
    if (count <= 0) return false;
    target = target.subspan(static_cast<size_t>(count));
  }
  return true;
}

}  // namespace

PromptFile::PromptFile(const std::filesystem::path& folder, std::string facts, Bytes tokens,
                       uint64_t page_bytes)
    : facts_(std::move(facts)),
      tokens_(tokens),
      page_bytes_(page_bytes),
      path_(folder / (checksum_text(checksum_of(header())) + kExtension)) {}

ByteStream PromptFile::header() const {
  return [this](const auto& take) {
    take(as_bytes(facts_));
    take(tokens_);
  };
}

bool PromptFile::exists() const {
  const std::optional<os::FileStatus> status = os::status_of(path_);
  return status && status->is_regular && status->size == size();
}

bool PromptFile::read(std::span<const std::span<uint8_t>> pages) const {
  if (!exists()) return false;
  const Descriptor file = os::open_file(path_, os::Access::map);
  std::vector<uint8_t> buffer;
  bool is_whole = file.is_open();
  const uint64_t checksum = checksum_of([&](const auto& take) {
    header()([&](Bytes expected) {
      buffer.resize(expected.size());
      is_whole = is_whole && read_all(file, buffer) && std::ranges::equal(buffer, expected);
      take(expected);
    });
    const auto read_pieces = [&](uint64_t size, const auto& place_of) {
      for (uint64_t at = 0; is_whole && at < size; at += kPieceBytes) {
        const std::span piece(place_of(at),
                              static_cast<size_t>(std::min<uint64_t>(kPieceBytes, size - at)));
        is_whole = read_all(file, piece);
        take(piece);
      }
    };
    for (const std::span<uint8_t> page : pages) {
      read_pieces(page.size(), [page](uint64_t at) { return page.data() + at; });
    }
    if (!pages.empty()) return;
    buffer.resize(kPieceBytes);
    read_pieces(page_bytes_, [&buffer](uint64_t /*at*/) { return buffer.data(); });
  });
  buffer.resize(sizeof checksum);
  return is_whole && read_all(file, buffer) && load<uint64_t>(buffer.data()) == checksum;
}

void PromptFile::write(const ByteStream& pages) const {
  os::remove_file(path_);  // What lies there is wrong, and may be a link or a pipe.
  OutputFile file(path_, OutputFile::Readers::owner);
  std::array<uint8_t, sizeof(uint64_t)> checksum{};
  store(checksum.data(), checksum_of([&](const auto& take) {
          const auto put = [&](Bytes bytes) {
            take(bytes);
            file.write(bytes);
          };
          header()(put);
          pages(put);
        }));
  file.write(checksum);
  file.commit();
}

std::vector<ListedPromptFile> list_prompt_files(const std::filesystem::path& folder) {
  using std::filesystem::file_time_type;
  std::vector<ListedPromptFile> files;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code gone;  // Another process may be removing it.
    const ListedPromptFile file{entry->path(), entry->file_size(gone),
                                entry->last_write_time(gone)};
    // A newer one may still be written to, perhaps for another purpose.
    const bool is_left_over =
        file.path.filename().string().starts_with(OutputFile::kTemporaryPrefix) &&
        file.used < file_time_type::clock::now() - std::chrono::hours(1);
    if (gone || !entry->is_regular_file(gone)) continue;
    if (is_left_over || file.path.extension() == PromptFile::kExtension) files.push_back(file);
  }
  std::ranges::sort(files, {}, &ListedPromptFile::used);
  return files;
}

}  // namespace lacuna
