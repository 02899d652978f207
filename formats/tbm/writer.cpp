#include "formats/tbm/writer.h"

#include "formats/base/error.h"
#include "formats/base/rounding.h"
#include "formats/tbm/blob_header.h"
#include "formats/tbm/checksums.h"
#include "formats/weights/encoding.h"

namespace lacuna {
namespace {

constexpr uint64_t kBlobAlignment = 64;

}  // namespace

std::string TbmContents::add_tensor(const std::string& name, Encoding encoding, size_t rows,
                                    size_t cols) {
  if (!can_encode(encoding, cols) || lowest_version(encoding) > newest_version_) {
    fail(ErrorKind::invalid_argument, "format version ", newest_version_, " cannot hold ", name,
         " as ", encoding_name(encoding));
  }
  version_ = std::max(version_, lowest_version(encoding));
  const Sections sizes = section_sizes(encoding, rows, cols);
  const uint64_t offset = version_ > 1 ? round_up(size_, kBlobAlignment) : size_;

  const BlobHeader header{.version = encoding.layout == Layout::flat ? 1U : 2U,
                          .pattern = encoding.pattern,
                          .weight_count = uint64_t{rows} * cols,
                          .mask_bytes = sizes.masks,
                          .masks_offset = BlobHeader::kBytes + sizes.values + sizes.scales,
                          .precision = static_cast<uint8_t>(encoding.dtype),
                          .layout = static_cast<uint8_t>(encoding.layout)};
  std::string padded_header =
      concat(std::string(static_cast<size_t>(offset - size_), '\0'), as_text(header.bytes()));
  size_ += padded_header.size() + sizes.total();
  Json entry = Json::Object{{"name", name},
                            {"offset", offset},
                            {"shape", rows == 1 ? Json::Array{cols} : Json::Array{rows, cols}},
                            {"nm_n", encoding.pattern.n},
                            {"nm_m", encoding.pattern.m},
                            {"dtype", info(encoding.dtype).name},
                            {"num_weights", header.weight_count},
                            {"num_mask_bytes", header.mask_bytes}};
  if (sizes.scales != 0) {
    entry.set("scale_count", sizes.scales / sizeof(float));
    entry.set("group_size", encoding.group_size);
  } else if (encoding.layout == Layout::tiled && encoding.group_size != 0) {
    entry.set("long_group", encoding.group_size);
  }
  if (version_ > 1) {
    entry.set("layout", layout_name(encoding.layout));
    entry.set("xxh3", checksum_text(0));
    entry.set("header_xxh3", checksum_text(as_bytes(padded_header)));
  }
  tensors_.push_back(std::move(entry));
  return padded_header;
}

void TbmContents::set_checksum(uint64_t checksum) {
  if (version_ > 1) tensors_.back().set("xxh3", checksum_text(checksum));
}

void TbmContents::add_tokenizer(std::string_view text) {
  tokenizer_ = Json::Object{
      {"offset", size_}, {"size", text.size()}, {"xxh3", checksum_text(as_bytes(text))}};
  size_ += text.size();
}

std::string TbmContents::finish(Json index) {
  if (version_ > 1) index.set("format_version", version_);
  if (!tokenizer_.is_null()) index.set("tokenizer", tokenizer_);
  index.set("tensors", std::move(tensors_));
  std::string text = version_ > 1 ? with_own_checksum(index.dump()) : index.dump();
  if (text.size() > kMaxIndexBytes) {
    fail(ErrorKind::unsupported, "the index would have ", text.size(), " bytes, over the limit of ",
         kMaxIndexBytes);
  }
  text += as_text(std::bit_cast<std::array<uint8_t, 4>>(static_cast<uint32_t>(text.size())));
  size_ += text.size();
  return text;
}

void TbmWriter::add_tensor(const std::string& name, Encoding encoding, size_t rows, size_t cols,
                           Bytes sections) {
  add_tensor(name, encoding, rows, cols, [sections](const auto& take) { take(sections); });
}

void TbmWriter::add_tensor(const std::string& name, Encoding encoding, size_t rows, size_t cols,
                           const ByteStream& sections) {
  file_.write(as_bytes(contents_.add_tensor(name, encoding, rows, cols)));
  const uint64_t start = size();
  contents_.set_checksum(checksum_of([&](const auto& hash) {
    sections([&](Bytes piece) {
      hash(piece);
      file_.write(piece);
    });
  }));
  if (size() != contents_.size()) {
    fail(ErrorKind::invalid_argument, name, ": expected ", contents_.size() - start,
         " bytes, found ", size() - start);
  }
}

void TbmWriter::add_tokenizer(std::string_view text) {
  contents_.add_tokenizer(text);
  file_.write(as_bytes(text));
}

void TbmWriter::finish(Json index) {
  file_.write(as_bytes(contents_.finish(std::move(index))));
  file_.commit();
}

}  // namespace lacuna
