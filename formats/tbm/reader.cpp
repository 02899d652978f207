#include "formats/tbm/reader.h"

#include <algorithm>

#include "formats/base/error.h"
#include "formats/base/file_kind.h"
#include "formats/base/text_file.h"
#include "formats/tbm/blob_header.h"
#include "formats/tbm/checksums.h"
#include "formats/weights/encoding.h"

namespace lacuna {
namespace {

constexpr uint64_t kMaxOffset = INT64_MAX;

void expect_agreement(std::string_view what, uint64_t in_header, uint64_t in_index) {
  if (in_header != in_index) {
    fail(ErrorKind::malformed, "the header and the index disagree on ", what, ": ", in_header,
         " and ", in_index);
  }
}

void expect_agreement(const JsonField& entry, std::string_view key, uint64_t in_header) {
  if (entry[key].present()) expect_agreement(key, in_header, entry[key].integer(0, kMaxOffset));
}

void expect_within(Bytes blob, std::string_view what, uint64_t offset, uint64_t size) {
  if (!fits(offset, size, blob.size())) {
    fail(ErrorKind::malformed, "its ", what, " are out of range: ", size, " bytes at offset ",
         offset, ", but only ", blob.size(), " are left; the file is truncated or damaged");
  }
}

Encoding read_encoding(const BlobHeader& header, const JsonField& entry, int file_version) {
  Encoding encoding{.pattern = header.pattern};
  if (entry["dtype"].present()) {
    encoding.dtype = parse_dtype(entry["dtype"].string());
  } else if (header.precision <= static_cast<uint8_t>(Dtype::fp64)) {
    encoding.dtype = static_cast<Dtype>(header.precision);
  } else {
    fail(ErrorKind::unsupported, "unknown dtype: the header's precision code is ",
         header.precision);
  }
  // Version 1 has no code for integers, and leaves anything in that byte.
  if (header.version > 1 || !info(encoding.dtype).is_integer) {
    expect_agreement("the precision code (dtype)", header.precision,
                     static_cast<uint8_t>(encoding.dtype));
  }
  if (file_version > 1) encoding.layout = parse_layout(entry["layout"].string("flat"));
  expect_agreement("the layout", header.layout, static_cast<uint8_t>(encoding.layout));
  const JsonField group_size =
      entry[encoding.layout == Layout::tiled ? "long_group" : "group_size"];
  if (info(encoding.dtype).is_integer && group_size.present()) {
    encoding.group_size = group_size.count(0, INT32_MAX);
  }
  return encoding;
}

/// `blob` runs from the header to the end of what the file has for tensors.
/// `entry` is the index's word on it; a lone .tb file has none.
StoredTensor read_blob(Bytes blob, const JsonField& entry, int file_version) {
  const BlobHeader header = BlobHeader::read(blob);
  if (header.version > static_cast<uint32_t>(file_version)) {
    fail(ErrorKind::malformed, "its header has version ", header.version,
         ", which belongs only in a .tbm file of that version");
  }
  if (header.weight_count == 0 || header.weight_count > kMaxTensorWeights) {
    fail(ErrorKind::malformed, "num_weights is out of range: expected 1 to 2^40, found ",
         header.weight_count);
  }
  expect_agreement(entry, "num_weights", header.weight_count);
  expect_agreement(entry, "num_mask_bytes", header.mask_bytes);
  expect_agreement(entry, "nm_n", header.pattern.n);
  expect_agreement(entry, "nm_m", header.pattern.m);
  const Shape shape = entry.present() ? read_shape(entry["shape"]) : Shape{1, header.weight_count};
  expect_agreement("the number of weights in the shape", header.weight_count,
                   shape.rows * shape.cols);

  const Encoding encoding = read_encoding(header, entry, file_version);
  if (!can_encode(encoding, shape.cols)) {
    fail(ErrorKind::malformed, "the N:M pattern or type is invalid: ", encoding_name(encoding),
         " in rows of ", shape.cols);
  }
  const Sections sizes = section_sizes(encoding, shape.rows, shape.cols);
  if (sizes.scales != 0 && entry["scale_count"].integer(1, kMaxOffset) * 4 != sizes.scales) {
    entry["scale_count"].reject(concat(sizes.scales / 4, " for groups of ", encoding.group_size));
  }

  if (header.weights_offset < BlobHeader::kBytes) {
    fail(ErrorKind::malformed, "weights_offset ", header.weights_offset, " lies in the header");
  }
  expect_within(blob, "weights", header.weights_offset, sizes.values + sizes.scales);
  uint64_t end = header.weights_offset + sizes.values + sizes.scales;
  if (header.mask_bytes != 0) {
    expect_within(blob, "masks", header.masks_offset, header.mask_bytes);
    if (header.masks_offset < end) {
      fail(ErrorKind::malformed, "masks_offset ", header.masks_offset,
           " lies before the end of the weights at ", end);
    }
    end = header.masks_offset + header.mask_bytes;
  }
  const bool mask_fits = header.mask_bytes == sizes.masks;
  if (!mask_fits && encoding.layout != Layout::flat) {
    fail(ErrorKind::malformed, "expected ", sizes.masks, " mask bytes, found ", header.mask_bytes);
  }

  const Bytes payload = slice(blob, header.weights_offset, end - header.weights_offset);
  if (!std::in_range<size_t>(header.weight_count)) {
    fail(ErrorKind::unsupported, "it has too many weights for a 32-bit address space");
  }
  Tensor tensor = view_tensor(encoding, static_cast<size_t>(shape.rows),
                              static_cast<size_t>(shape.cols), payload.data());
  tensor.masks = mask_fits && sizes.masks != 0 ? blob.data() + header.masks_offset : nullptr;
  return {.name = {},
          .tensor = tensor,
          .payload = {payload, file_version > 1 ? read_checksum(entry["xxh3"]) : std::nullopt},
          .mask_set_aside = !mask_fits};
}

/// Reads the tensors that `archive.index` lists. `find_blob` gives an entry's bytes.
template <class FindBlob>
void read_listed_tensors(Archive& archive, const FindBlob& find_blob) {
  const JsonField index(archive.index);
  const JsonField stated = index["format_version"];
  const int version = stated.present() ? static_cast<int>(stated.integer(1, INT32_MAX)) : 1;
  archive.container = version == 1 ? Container::tbm_1 : Container::tbm_2;
  if (version > kNewestFormatVersion) {
    fail(ErrorKind::unsupported, "the file has format version ", version,
         ", and this Lacuna reads versions 1 to ", kNewestFormatVersion,
         "; a newer one may read it");
  }
  if (index["tensors"].array().empty()) fail(ErrorKind::malformed, "the index lists no tensors");
  for (const JsonField& entry : index["tensors"].items(kMaxTensors)) {
    const std::string& name = entry["name"].string();
    archive.tensors.push_back(about("tensor " + quote(name),
                                    [&] { return read_blob(find_blob(entry), entry, version); }));
    archive.tensors.back().name = name;
  }
}

/// Each covers the padding before its header too, so that no byte of the file goes unchecked.
void read_header_checksums(Archive& archive, const uint8_t* start) {
  const std::vector<JsonField> entries = JsonField(archive.index)["tensors"].items();
  for (size_t i = 0; i < entries.size(); ++i) {
    const Bytes payload = archive.tensors[i].payload.bytes;
    archive.tensors[i].header = {{std::min(start, payload.data()), payload.data()},
                                 read_checksum(entries[i]["header_xxh3"])};
    start = payload.data() + payload.size();
  }
}

/// Damage can hide one of the two signs of a file with this checksum, but not both.
bool claims_index_checksum(const Archive& archive) {
  return archive.index.find(kIndexChecksumKey) != nullptr || archive.tensors[0].header.checksum;
}

Bytes find_index(Bytes file) {
  const size_t end = file.size() - std::min<size_t>(file.size(), sizeof(uint32_t));
  const uint32_t length = end == 0 ? 0 : load<uint32_t>(&file[end]);
  if (length <= end) {
    const Bytes index = file.subspan(end - length, length);
    const size_t start = as_text(index.first(std::min<size_t>(length, 4096)))
                             .find_first_not_of(" \t\r\n\xEF\xBB\xBF");
    if (start != std::string_view::npos && index[start] == '{') return index;
  }
  if (starts_with_blob_magic(file)) {
    fail(ErrorKind::malformed, "no JSON index at its end (the index length reads ", length,
         " in a file of ", file.size(), " bytes): the file is truncated or damaged; copy it again");
  }
  refuse_foreign_file(file, "a .tbm file");
  fail(
      ErrorKind::malformed,
      "not a .tbm file, or a truncated one: it has neither the magic number \"TB01\" nor an index");
}

}  // namespace

Archive read_tbm(Bytes file) {
  const Bytes index = find_index(file);
  if (index.size() > kMaxIndexBytes) {
    fail(ErrorKind::unsupported, "the index has ", index.size(), " bytes, over the limit of ",
         kMaxIndexBytes);
  }
  const Bytes blobs = file.first(static_cast<size_t>(index.data() - file.data()));
  const auto from_offset = [blobs](const JsonField& entry) {
    const uint64_t offset = entry["offset"].integer(0, kMaxOffset);
    if (offset > blobs.size()) {
      fail(ErrorKind::malformed, "its offset ", offset, " is out of range: the data ends at ",
           blobs.size(), "; the file is truncated or damaged");
    }
    return blobs.subspan(static_cast<size_t>(offset));
  };

  Archive archive{Container::tbm_1};
  archive.index = about("the index", [&] { return Json::parse(as_text(index)); });
  read_listed_tensors(archive, from_offset);
  read_header_checksums(archive, file.data());
  archive.has_index_checksum = claims_index_checksum(archive);
  if (archive.has_index_checksum && !has_right_checksum(as_text(index))) {
    fail(ErrorKind::malformed,
         "the checksum of its index is wrong: the file is damaged, or was edited; copy or convert "
         "it again");
  }
  const JsonField tokenizer = JsonField(archive.index)["tokenizer"];
  if (archive.container == Container::tbm_2 && tokenizer.present()) {
    archive.tokenizer = about("the tokenizer", [&] {
      const Bytes rest = from_offset(tokenizer);
      const uint64_t size = tokenizer["size"].integer(1, kMaxTextFileBytes);
      expect_within(rest, "bytes", 0, size);
      return Payload{slice(rest, 0, size), read_checksum(tokenizer["xxh3"])};
    });
  }
  return archive;
}

Archive read_tbm_file(const std::filesystem::path& path) {
  MappedFile file(path);
  Archive archive = about(path.string(), [&] { return read_tbm(file.bytes()); });
  archive.files.push_back(std::move(file));
  return archive;
}

Archive read_manifest(const std::filesystem::path& path) {
  const std::string text = read_text_file(path, kMaxIndexBytes);
  return about(path.string(), [&] {
    Archive archive{Container::tbm_1};
    archive.index = Json::parse(text);
    read_listed_tensors(archive, [&](const JsonField& entry) {
      const auto file = path_within(path.parent_path(), entry["file"].string());
      const Bytes blob = archive.files.emplace_back(file).bytes();
      about(file.string(), [&] { refuse_foreign_file(blob, "a .tb file"); });
      return blob;
    });
    return archive;
  });
}

Archive read_tb_file(const std::filesystem::path& path) {
  Archive archive{Container::tbm_1};
  const Bytes blob = archive.files.emplace_back(path).bytes();
  archive.tensors.push_back(about(path.string(), [&] {
    refuse_foreign_file(blob, "a .tb file");
    return read_blob(blob, JsonField(archive.index), 1);
  }));
  archive.tensors.back().name = path.stem().string();
  return archive;
}

}  // namespace lacuna
