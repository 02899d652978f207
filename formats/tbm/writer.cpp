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

void TbmWriter::add_tensor(const std::string& name, Encoding encoding, size_t rows, size_t cols,
                           Bytes sections) {
  add_tensor(name, encoding, rows, cols, [sections](const auto& take) { take(sections); });
}

void TbmWriter::add_tensor(const std::string& name, Encoding encoding, size_t rows, size_t cols,
                           const ByteStream& sections) {
  const bool is_flat = encoding.layout == Layout::flat;
  const bool is_specified = is_flat && !info(encoding.dtype).is_integer;
  if (!can_encode(encoding, cols) || (version_ == 1 && !is_specified)) {
    fail(ErrorKind::invalid_argument, "format version ", version_, " cannot hold ", name, " as ",
         encoding_name(encoding));
  }
  const Sections sizes = section_sizes(encoding, rows, cols);
  const uint64_t offset = version_ > 1 ? round_up(size(), kBlobAlignment) : size();

  const BlobHeader header{.version = is_flat ? 1U : 2U,
                          .pattern = encoding.pattern,
                          .weight_count = uint64_t{rows} * cols,
                          .mask_bytes = sizes.masks,
                          .masks_offset = BlobHeader::kBytes + sizes.values + sizes.scales,
                          .precision = static_cast<uint8_t>(encoding.dtype),
                          .layout = static_cast<uint8_t>(encoding.layout)};
  const std::string padded_header =
      concat(std::string(static_cast<size_t>(offset - size()), '\0'), as_text(header.bytes()));
  file_.write(as_bytes(padded_header));
  const uint64_t start = size();
  const uint64_t checksum = checksum_of([&](const auto& hash) {
    sections([&](Bytes piece) {
      hash(piece);
      file_.write(piece);
    });
  });
  if (size() - start != sizes.total()) {
    fail(ErrorKind::invalid_argument, name, ": expected ", sizes.total(), " bytes, found ",
         size() - start);
  }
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
  }
  if (version_ > 1) {
    entry.set("layout", layout_name(encoding.layout));
    entry.set("xxh3", checksum_text(checksum));
    entry.set("header_xxh3", checksum_text(as_bytes(padded_header)));
  }
  tensors_.push_back(std::move(entry));
}

void TbmWriter::add_tokenizer(std::string_view text) {
  tokenizer_ = Json::Object{
      {"offset", size()}, {"size", text.size()}, {"xxh3", checksum_text(as_bytes(text))}};
  file_.write(as_bytes(text));
}

void TbmWriter::finish(Json index) {
  if (version_ > 1) index.set("format_version", version_);
  if (!tokenizer_.is_null()) index.set("tokenizer", tokenizer_);
  index.set("tensors", std::move(tensors_));
  const std::string text = version_ > 1 ? with_own_checksum(index.dump()) : index.dump();
  if (text.size() > kMaxIndexBytes) {
    fail(ErrorKind::unsupported, "the index would have ", text.size(), " bytes, over the limit of ",
         kMaxIndexBytes);
  }
  file_.write(as_bytes(text));
  file_.write(std::bit_cast<std::array<uint8_t, 4>>(static_cast<uint32_t>(text.size())));
  file_.commit();
}

}  // namespace lacuna
