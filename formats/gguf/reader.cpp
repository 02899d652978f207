#include "formats/gguf/reader.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "formats/base/error.h"
#include "formats/base/file_kind.h"
#include "formats/base/paths.h"
#include "formats/base/rounding.h"
#include "formats/base/text_file.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kGgufMagic = "GGUF";
constexpr size_t kMaxKeys = 65536;
constexpr size_t kMaxDimensions = 4;
constexpr size_t kMaxParts = 1024;
// Gemma's vocabulary, with its merges, takes 16 MB.
constexpr size_t kMaxHeaderBytes = size_t{128} << 20;

class HeaderReader {
 public:
  explicit HeaderReader(Bytes file) : file_(file) {
    if (!starts_with_gguf_magic(file)) {
      refuse_foreign_file(file, "a GGUF file");
      fail(ErrorKind::malformed, "not a GGUF file: it does not start with \"GGUF\"");
    }
    take(kGgufMagic.size());
    const auto version = number<uint32_t>();
    if (version != 2 && version != 3) {
      fail(ErrorKind::unsupported,
           version != 0 && version % 0x10000 == 0 ? "it is big-endian"
                                                  : concat("it has GGUF version ", version),
           "; Lacuna reads the little-endian versions 2 and 3");
    }
    tensor_count_ = count("tensors", kMaxTensors);
  }

  Json metadata() {
    Json::Object members;
    std::set<std::string_view> keys;
    const size_t key_count = count("metadata keys", kMaxKeys);
    while (members.size() < key_count) {
      const std::string_view key = text();
      about("the key " + quote(key), [&] {
        if (!keys.insert(key).second) fail(ErrorKind::malformed, "it appears twice");
        members.emplace_back(key, value(number<uint32_t>(), true));
      });
    }
    return members;
  }

  /// Follows `metadata`.
  std::vector<GgufTensor> tensors(size_t alignment) {
    std::vector<GgufTensor> tensors;
    std::vector<uint64_t> offsets;
    while (tensors.size() < tensor_count_) {
      const std::string_view name = text();
      about("tensor " + quote(name), [&] {
        tensors.push_back(describe_tensor(name));
        offsets.push_back(number<uint64_t>());
      });
    }
    const Bytes data = file_.subspan(std::min(round_up(offset_, alignment), file_.size()));
    for (size_t i = 0; i < tensors.size(); ++i) {
      about("tensor " + quote(tensors[i].name),
            [&] { find_data(tensors[i], data, offsets[i], alignment); });
    }
    std::erase_if(tensors, [](const GgufTensor& tensor) { return tensor.rows == 0; });
    return tensors;
  }

 private:
  Bytes take(uint64_t size) {
    if (!fits(offset_, size, file_.size())) {
      fail(ErrorKind::malformed, "the file is truncated or damaged: its header needs ", size,
           " bytes at ", offset_, ", and the file has ", file_.size());
    }
    if (!fits(offset_, size, kMaxHeaderBytes)) {
      fail(ErrorKind::unsupported, "the header is over the limit of ", kMaxHeaderBytes, " bytes");
    }
    const Bytes taken = slice(file_, offset_, size);
    offset_ += taken.size();
    return taken;
  }

  template <class T>
  T number() {
    return load<T>(take(sizeof(T)).data());
  }

  size_t count(std::string_view things, size_t limit) {
    const auto stated = number<uint64_t>();
    if (stated > limit) {
      fail(ErrorKind::malformed, "its count of ", stated, ' ', things, " is over the limit of ",
           limit, "; the file may be damaged");
    }
    return static_cast<size_t>(stated);
  }

  std::string_view text() { return as_text(take(number<uint64_t>())); }

  Json value(uint32_t type, bool may_be_array) {
    switch (type) {
      // clang-format off
      case 0: return number<uint8_t>();
      case 1: return number<int8_t>();
      case 2: return number<uint16_t>();
      case 3: return number<int16_t>();
      case 4: return number<uint32_t>();
      case 5: return number<int32_t>();
      case 6: return double{number<float>()};
      case 7: return number<uint8_t>() != 0;
      case 8: return std::string(text());
      case 10: return number<uint64_t>();
      case 11: return number<int64_t>();
      case 12: return number<double>();
      // clang-format on
      case 9:
        if (may_be_array) return array();
        fail(ErrorKind::unsupported, "arrays of arrays are not implemented");
      default:
        fail(ErrorKind::malformed, "unknown type of value ", type, "; the file is damaged");
    }
  }

  Json array() {
    const auto type = number<uint32_t>();
    const size_t size = count("items", items_left_);
    items_left_ -= size;
    Json::Array items;
    while (items.size() < size) items.push_back(value(type, false));
    return items;
  }

  GgufTensor describe_tensor(std::string_view name) {
    const auto rank = number<uint32_t>();
    if (rank > kMaxDimensions) {
      fail(ErrorKind::malformed, "expected at most ", kMaxDimensions, " dimensions, found ", rank);
    }
    uint64_t cols = 1;
    uint64_t weights = 1;
    for (size_t i = 0; i < rank; ++i) {
      const auto size = number<uint64_t>();
      // Ollama writes an empty list of rope factors for a model that has none.
      if (size == 0 && rank == 1 && name.starts_with("rope_factors_")) {
        return {std::string(name), &find_gguf_type(number<uint32_t>()), 0, 0, {}};
      }
      if (size == 0 || size > std::min<uint64_t>(kMaxTensorWeights, SIZE_MAX) / weights) {
        fail(ErrorKind::malformed, "its dimension of ", size, " is out of range");
      }
      weights *= size;
      if (i == 0) cols = size;
    }
    const GgufType& type = find_gguf_type(number<uint32_t>());
    if (cols % type.block_weights != 0) {
      fail(ErrorKind::malformed, "its rows of ", cols, " weights are no whole blocks of ",
           type.name);
    }
    return {std::string(name),
            &type,
            static_cast<size_t>(weights / cols),
            static_cast<size_t>(cols),
            {}};
  }

  static void find_data(GgufTensor& tensor, Bytes data, uint64_t offset, size_t alignment) {
    const uint64_t size = uint64_t{tensor.rows} * (tensor.cols / tensor.type->block_weights) *
                          tensor.type->block_bytes;
    if (offset % alignment != 0) {
      fail(ErrorKind::malformed, "its data is misaligned: the offset ", offset,
           " is no multiple of ", alignment, "; the file is damaged");
    }
    if (!fits(offset, size, data.size())) {
      fail(ErrorKind::malformed, "its data is out of range: ", size, " bytes at ", offset, " of ",
           data.size(), "; the file is truncated or damaged");
    }
    tensor.bytes = slice(data, offset, size);
  }

  Bytes file_;
  size_t offset_ = 0;
  size_t tensor_count_ = 0;
  size_t items_left_ = Json::kMaxValues;
};

GgufFile read_part(const fs::path& path) {
  MappedFile file(path);
  GgufFile part = about(path.string(), [&] { return read_gguf(file.bytes()); });
  part.files.push_back(std::move(file));
  return part;
}

size_t read_split_key(const GgufFile& part, const char* key, size_t fallback) {
  const JsonField field = JsonField(part.metadata)[key];
  return field.present() ? field.count(0, kMaxTensors) : fallback;
}

std::string five_digits(size_t number) { return std::to_string(100000 + number).substr(1); }

}  // namespace

bool starts_with_gguf_magic(Bytes bytes) { return as_text(bytes).starts_with(kGgufMagic); }

bool is_gguf_file(const fs::path& path) {
  if (!is_file(path) || path.extension() == ".json") return false;
  const MappedFile file(path);
  // `convert` writes a .tbm file under any name.
  return starts_with_gguf_magic(file.bytes()) ||
         (path.extension() == ".gguf" && !as_text(file.bytes()).starts_with("TB01"));
}

Json read_gguf_metadata(Bytes file) { return HeaderReader(file).metadata(); }

GgufFile read_gguf(Bytes file) {
  HeaderReader header(file);
  GgufFile result{header.metadata()};
  const JsonField stated = JsonField(result.metadata)["general.alignment"];
  const size_t alignment = stated.present() ? stated.count(1, size_t{1} << 30) : 32;
  if (!std::has_single_bit(alignment)) stated.reject("a power of two");
  result.tensors = header.tensors(alignment);
  std::vector<NamedBytes> parts;
  for (const GgufTensor& tensor : result.tensors) parts.push_back({tensor.name, tensor.bytes});
  refuse_overlaps(std::move(parts));
  return result;
}

std::vector<std::string> gguf_part_names(const std::string& name) {
  constexpr std::string_view kEnding = "-00000-of-00000.gguf";
  if (name.size() < kEnding.size()) return {name};
  const std::string stem = name.substr(0, name.size() - kEnding.size());
  size_t count = 0;
  std::from_chars(&name[stem.size() + kEnding.rfind('-') + 1], name.data() + name.size(), count);
  std::vector<std::string> names;
  for (size_t part = 1; part <= count && count <= kMaxParts; ++part) {
    names.push_back(concat(stem, '-', five_digits(part), "-of-", five_digits(count), ".gguf"));
  }
  return std::ranges::count(names, name) != 0 ? names : std::vector{name};
}

std::vector<fs::path> gguf_part_paths(const fs::path& path) {
  std::vector<fs::path> paths;
  for (const std::string& name : gguf_part_names(path.filename().string())) {
    paths.push_back(path.parent_path() / to_path(name));
  }
  return paths;
}

GgufFile read_gguf_file(const fs::path& path) {
  GgufFile whole = read_part(path);
  const size_t count =
      about(path.string(), [&] { return read_split_key(whole, "split.count", 1); });
  if (count <= 1) return whole;
  const std::vector<fs::path> paths = gguf_part_paths(path);
  if (paths.size() != count) {
    fail(ErrorKind::io, path.string(), " is one of ", count, " split files, but its name does not ",
         "end like NAME-00001-of-", five_digits(count), ".gguf, so the others cannot be found");
  }
  whole = {};
  for (size_t index = 0; index < count; ++index) {
    const fs::path& part_path = paths[index];
    if (!is_file(part_path)) {
      fail(ErrorKind::io, part_path.string(), " is missing; it is part ", index + 1, " of the ",
           count, " that the model is split into");
    }
    GgufFile part = read_part(part_path);
    about(part_path.string(), [&] {
      if (read_split_key(part, "split.no", 0) != index ||
          read_split_key(part, "split.count", 1) != count) {
        fail(ErrorKind::malformed, "it is not part ", index + 1, " of ", count, " split files");
      }
    });
    if (index == 0) whole.metadata = std::move(part.metadata);
    std::ranges::move(part.tensors, std::back_inserter(whole.tensors));
    std::ranges::move(part.files, std::back_inserter(whole.files));
    if (whole.tensors.size() > kMaxTensors) break;
  }
  about(path.string(), [&] {
    const size_t stated = read_split_key(whole, "split.tensors.count", whole.tensors.size());
    if (stated == whole.tensors.size() && stated <= kMaxTensors) return;
    fail(ErrorKind::malformed, "the split files should have ", stated, " tensors, and have ",
         whole.tensors.size(), "; are they all parts of one model?");
  });
  return whole;
}

}  // namespace lacuna
