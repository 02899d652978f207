#include "formats/safetensors/reader.h"

#include <algorithm>
#include <map>
#include <set>

#include "formats/base/error.h"
#include "formats/base/file_kind.h"
#include "formats/base/text_file.h"
#include "formats/weights/encoding.h"

namespace lacuna {
namespace {

std::optional<Dtype> read_dtype(const std::string& name) {
  if (name == "F32") return Dtype::fp32;
  if (name == "F16") return Dtype::fp16;
  if (name == "BF16") return Dtype::bf16;
  if (name == "F64") return Dtype::fp64;
  return std::nullopt;
}

Bytes find_data(const JsonField& field, Bytes data) {
  const std::vector<JsonField> offsets = field.items(2);
  if (offsets.size() != 2) field.reject("a start and an end");
  const uint64_t begin = offsets[0].integer(0, INT64_MAX);
  const uint64_t size = offsets[1].integer(begin, INT64_MAX) - begin;
  if (!fits(begin, size, data.size())) {
    fail(ErrorKind::malformed, "its data is out of range: it ends at ", begin + size, " of ",
         data.size(), " bytes; the file is truncated or damaged");
  }
  return slice(data, begin, size);
}

void read_entry(const std::string& name, const JsonField& entry, Bytes data, Archive& archive) {
  const Bytes bytes = find_data(entry["data_offsets"], data);
  const std::optional<Dtype> dtype = read_dtype(entry["dtype"].string());
  if (!dtype) return archive.foreign.push_back({name, entry["dtype"].string(), bytes});
  const Shape shape = read_shape(entry["shape"]);
  const uint64_t expected = section_sizes({*dtype}, shape.rows, shape.cols).total();
  if (bytes.size() != expected) {
    fail(ErrorKind::malformed, "its shape needs ", expected, " bytes, but data_offsets span ",
         bytes.size());
  }
  archive.tensors.push_back({.name = name,
                             .tensor = view_tensor({*dtype}, static_cast<size_t>(shape.rows),
                                                   static_cast<size_t>(shape.cols), bytes.data()),
                             .payload = {bytes}});
}

/// The names of the tensors in each shard.
std::map<std::string, std::set<std::string>> read_shard_index(const std::filesystem::path& path) {
  const Json index = Json::parse_file(path);
  return about(path.string(), [&] {
    std::map<std::string, std::set<std::string>> shards;
    for (const auto& [name, shard] : JsonField(index)["weight_map"].object()) {
      shards[JsonField(shard, "weight_map." + quote(name)).string()].insert(name);
    }
    for (const auto& shard : shards) path_within(path.parent_path(), shard.first);
    return shards;
  });
}

}  // namespace

Archive read_safetensors(Bytes file) {
  constexpr size_t kLengthBytes = sizeof(uint64_t);
  if (file.size() <= kLengthBytes || file[kLengthBytes] != '{') {
    refuse_foreign_file(file, "a safetensors file");
    fail(ErrorKind::malformed, "not a safetensors file: it has no JSON header");
  }
  const auto length = load<uint64_t>(file.data());
  if (length > kMaxIndexBytes) {
    fail(ErrorKind::unsupported, "the header has ", length, " bytes, over the limit of ",
         kMaxIndexBytes);
  }
  if (!fits(kLengthBytes, length, file.size())) {
    fail(ErrorKind::malformed, "the file is truncated: its header of ", length,
         " bytes is out of range");
  }
  const Json header = Json::parse(as_text(slice(file, kLengthBytes, length)));
  const Json::Object& entries = JsonField(header).object();
  if (entries.size() > kMaxTensors) {
    fail(ErrorKind::unsupported, "more than the limit of ", kMaxTensors, " tensors");
  }
  const Bytes data = file.subspan(kLengthBytes + static_cast<size_t>(length));
  Archive archive{Container::safetensors};
  for (const auto& entry : entries) {
    if (entry.first == "__metadata__") continue;
    about("tensor " + quote(entry.first),
          [&] { read_entry(entry.first, JsonField(entry.second), data, archive); });
  }
  std::vector<NamedBytes> parts;
  for (const StoredTensor& one : archive.tensors) parts.push_back({one.name, one.payload.bytes});
  for (const ForeignTensor& one : archive.foreign) parts.push_back({one.name, one.bytes});
  refuse_overlaps(std::move(parts));
  return archive;
}

Archive read_safetensors_file(const std::filesystem::path& path) {
  MappedFile file(path);
  Archive archive = about(path.string(), [&] { return read_safetensors(file.bytes()); });
  archive.files.push_back(std::move(file));
  return archive;
}

bool has_all_shards(const std::filesystem::path& index_path) {
  try {
    return std::ranges::all_of(shard_names(index_path), [&](const std::string& name) {
      return is_file(path_within(index_path.parent_path(), name));
    });
  } catch (const Error&) {
    return false;
  }
}

std::vector<std::string> shard_names(const std::filesystem::path& index_path) {
  std::vector<std::string> names;
  for (const auto& shard : read_shard_index(index_path)) names.push_back(shard.first);
  return names;
}

Archive read_safetensors_shards(const std::filesystem::path& index_path) {
  Archive archive{Container::safetensors};
  for (auto& listed : read_shard_index(index_path)) {
    const std::filesystem::path path = path_within(index_path.parent_path(), listed.first);
    std::set<std::string>& wanted = listed.second;
    Archive shard = read_safetensors_file(path);
    const auto is_unlisted = [&wanted](const auto& entry) { return wanted.erase(entry.name) == 0; };
    std::erase_if(shard.tensors, is_unlisted);
    std::erase_if(shard.foreign, is_unlisted);
    if (!wanted.empty()) {
      fail(ErrorKind::malformed, path.string(), ": tensor ", quote(*wanted.begin()),
           " is missing, though the index puts it here");
    }
    archive.absorb(std::move(shard));
  }
  return archive;
}

}  // namespace lacuna
