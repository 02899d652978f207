#include "engine/load/repack_cache.h"

#include <algorithm>

#include "engine/load/gguf_archive.h"
#include "engine/load/model_index.h"
#include "engine/load/ready_tensor.h"
#include "formats/base/os.h"
#include "formats/base/overwrite_guard.h"
#include "formats/base/utf8.h"
#include "formats/tbm/blob_header.h"
#include "formats/tbm/checksums.h"
#include "formats/tbm/reader.h"
#include "formats/tbm/writer.h"
#include "formats/weights/encoding.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

/// The same for every spelling of the path, and for every part of a split model.
std::string identity_of(const fs::path& gguf) {
  const fs::path first = gguf_part_paths(gguf).front();
  std::error_code error;
  const fs::path real = fs::weakly_canonical(fs::absolute(first, error), error);
  return (error ? first : real).string();
}

/// Changes whenever the file does. To read all of it would cost as much as a cold start.
std::string stamp_of(const fs::path& gguf) {
  constexpr size_t kEndBytes = size_t{1} << 16;
  constexpr int kRevision = 4;  // Grows when a copy gains something, such as the pooling.
  std::string facts = concat(LACUNA_VERSION, ' ', kRevision);
  for (const fs::path& part : gguf_part_paths(gguf)) {
    const std::optional<os::FileStatus> status = os::status_of(part);
    if (!status) continue;
    const MappedFile file(part);
    const size_t end = std::min(kEndBytes, file.bytes().size());
    facts += concat(' ', file.bytes().size(), ' ', status->changed, ' ', os::write_time(part), ' ',
                    checksum_of(file.bytes().first(end)), ' ', checksum_of(file.bytes().last(end)));
  }
  return checksum_text(as_bytes(facts));
}

/// A copy that is known to be whole is dated just before its GGUF file, so any write shows.
fs::file_time_type date_of_whole_copy(const fs::path& gguf) {
  std::error_code error;
  const fs::file_time_type written = fs::last_write_time(gguf_part_paths(gguf).front(), error);
  return error ? written : std::chrono::floor<os::FileTimeStep>(written) - os::FileTimeStep(1);
}

/// A cache that cannot be written to is checked at each start.
void mark_as_whole(const fs::path& copy, const fs::path& gguf) {
  std::error_code ignored;
  fs::last_write_time(copy, date_of_whole_copy(gguf), ignored);
}

std::optional<Archive> open_if_current(const fs::path& copy, const fs::path& gguf,
                                       const std::string& stamp) try {
  Archive archive = read_tbm_file(copy);
  if (JsonField(archive.index)[kRepackedKey]["stamp"].string() != stamp) return std::nullopt;
  if (std::error_code error; fs::last_write_time(copy, error) == date_of_whole_copy(gguf)) {
    return archive;
  }
  // On a mapping of its own, since a full read is no way to read a table by the row.
  const Archive checked = read_tbm_file(copy);
  for (const MappedFile& file : checked.files) file.expect_full_read();
  for (const StoredTensor& tensor : checked.tensors) tensor.verify();
  if (checked.tokenizer) checked.tokenizer->verify();
  mark_as_whole(copy, gguf);
  return archive;
} catch (const Error&) {
  return std::nullopt;
}

/// A tokenizer that cannot be read must not keep anyone from the logits.
TextFiles own_text_files(const Archive& archive) try {
  return read_text_files({.archive = &archive});
} catch (const Error& error) {
  return {.why_no_tokenizer = error.what()};
}

/// What else is wrong with it, the writer reports.
void prepare_folder(const fs::path& folder, uint64_t bytes) {
  std::error_code error;
  // The GGUF files may be private.
  if (fs::create_directories(folder, error)) fs::permissions(folder, fs::perms::owner_all, error);
  if (const uint64_t room = fs::space(folder, error).available; room < bytes) {
    fail(ErrorKind::io, folder.string(), " has room for only ",
         size_text(static_cast<double>(room)));
  }
}

void write_copy(const Archive& archive, const fs::path& copy, Json origin,
                const Reporter& reporter) {
  uint64_t bytes = 0;
  std::vector<OverwriteGuard> guards;
  for (const MappedFile& file : archive.files) {
    guards.emplace_back(file);
    file.expect_full_read();
    bytes += file.bytes().size();
  }
  prepare_folder(copy.parent_path(), bytes);
  TbmWriter writer(copy, kNewestFormatVersion);
  const auto progress = reporter.start("Repacking", static_cast<double>(bytes));
  ThreadPool pool(0);
  for (const StoredTensor& stored : archive.tensors) {
    const Tensor& tensor = stored.tensor;
    writer.add_tensor(stored.name, tensor.encoding, tensor.rows, tensor.cols,
                      [&](const auto& write) {
                        if (stored.make) return make_bands(tensor, stored.make, pool, write);
                        write(stored.payload.bytes);
                      });
    progress->advance(static_cast<double>(stored.payload.bytes.size()));
    for (const MappedFile& file : archive.files) file.release();
  }
  const TextFiles text = own_text_files(archive);
  if (!text.tokenizer.empty()) writer.add_tokenizer(write_tokenizer(text));
  Json index = model_index(read_spec(JsonField(archive.index)["config"]), text);
  index.set(kRepackedKey, std::move(origin));
  for (const OverwriteGuard& guard : guards) guard.expect_unchanged();
  writer.finish(std::move(index));
}

}  // namespace

fs::path repacked_path(const fs::path& gguf, const fs::path& cache_folder) {
  return cache_folder / (checksum_text(as_bytes(identity_of(gguf))) + ".tbm");
}

Archive open_repacked(const fs::path& gguf, const fs::path& cache_folder,
                      const Reporter& reporter) {
  const fs::path copy = repacked_path(gguf, cache_folder);
  const std::string stamp = stamp_of(gguf);
  if (std::optional<Archive> current = open_if_current(copy, gguf, stamp))
    return std::move(*current);
  Archive archive = read_gguf_archive(gguf);
  const auto is_made_matrix = [](const StoredTensor& one) {
    return one.make && one.tensor.rows > 1;
  };
  if (std::ranges::none_of(archive.tensors, is_made_matrix)) return archive;
  try {
    reporter.note(concat("Repacking ", gguf.string(), " into the cache, once"));
    write_copy(archive, copy,
               Json::Object{{"path", repair_utf8(identity_of(gguf))}, {"stamp", stamp}}, reporter);
    mark_as_whole(copy, gguf);
    return read_tbm_file(copy);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::io) throw;
    reporter.warn(concat("repacking ", gguf.string(),
                         " in memory, since the cache cannot take it: ", error.what()));
    return archive;
  }
}

}  // namespace lacuna
