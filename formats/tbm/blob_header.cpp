#include "formats/tbm/blob_header.h"

#include <algorithm>

#include "formats/base/error.h"

namespace lacuna {
namespace {

template <class Header, class Visit>
void for_each_field(Header& header, Visit visit) {
  visit(4, header.version);
  visit(8, header.pattern.n);
  visit(12, header.pattern.m);
  visit(16, header.weight_count);
  visit(24, header.mask_bytes);
  visit(32, header.weights_offset);
  visit(40, header.masks_offset);
  visit(48, header.precision);
  visit(49, header.layout);
}

}  // namespace

int lowest_version(Encoding encoding) {
  if (encoding.layout == Layout::rotated || !info(encoding.dtype).layouts.rows) {
    return 3;
  }
  return encoding.layout == Layout::flat && !info(encoding.dtype).is_integer ? 1 : 2;
}

bool starts_with_blob_magic(Bytes bytes) { return as_text(bytes).starts_with(kBlobMagic); }

BlobHeader BlobHeader::read(Bytes blob) {
  if (blob.size() < kBytes) {
    fail(ErrorKind::malformed, "its header is truncated: expected ", kBytes, " bytes, found ",
         blob.size());
  }
  if (!starts_with_blob_magic(blob)) {
    fail(ErrorKind::malformed, "wrong magic number: expected \"TB01\", found ",
         quote(as_text(blob.first(kBlobMagic.size()))));
  }
  BlobHeader header;
  for_each_field(header, [&]<class T>(size_t offset, T& field) { field = load<T>(&blob[offset]); });
  if (header.version == 0 || header.version > kNewestFormatVersion) {
    fail(ErrorKind::unsupported, "its header has version ", header.version,
         ", and this Lacuna reads versions 1 to ", kNewestFormatVersion,
         "; a newer one may read it");
  }
  if (header.version == 1) header.layout = 0;
  return header;
}

std::array<uint8_t, BlobHeader::kBytes> BlobHeader::bytes() const {
  std::array<uint8_t, kBytes> result{};
  kBlobMagic.copy(reinterpret_cast<char*>(result.data()), kBlobMagic.size());
  for_each_field(*this, [&](size_t offset, auto field) { store(&result[offset], field); });
  return result;
}

}  // namespace lacuna
