#include "formats/base/text_file.h"

#include <algorithm>
#include <cerrno>

#include "formats/base/bytes.h"
#include "formats/base/error.h"
#include "formats/base/os.h"
#include "formats/base/paths.h"
#include "formats/base/utf8.h"

namespace lacuna {
namespace {

using namespace std::string_view_literals;

std::string decode_wide(Bytes bytes, size_t unit_size, std::endian order) {
  const auto unit_at = [&](size_t offset) {
    char32_t unit = 0;
    for (size_t i = 0; i < unit_size; ++i) {
      unit = unit << 8 | bytes[offset + (order == std::endian::big ? i : unit_size - 1 - i)];
    }
    return unit;
  };
  std::string text;
  for (size_t offset = unit_size; offset + unit_size <= bytes.size(); offset += unit_size) {
    char32_t code = unit_at(offset);
    if (code >> 10 == 0xD800 >> 10 && offset + 2 * unit_size <= bytes.size() &&
        unit_at(offset + unit_size) >> 10 == 0xDC00 >> 10) {
      offset += unit_size;
      code = 0x10000 + ((code & 0x3FF) << 10) + (unit_at(offset) & 0x3FF);
    }
    const bool is_character = code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
    append_utf8(text, is_character ? code : kReplacementCharacter);
  }
  if (bytes.size() % unit_size != 0) append_utf8(text, kReplacementCharacter);
  return text;
}

}  // namespace

std::string decode_text(std::string bytes) {
  const Bytes raw = as_bytes(bytes);
  if (bytes.starts_with("\xFF\xFE\0\0"sv)) return decode_wide(raw, 4, std::endian::little);
  if (bytes.starts_with("\0\0\xFE\xFF"sv)) return decode_wide(raw, 4, std::endian::big);
  if (bytes.starts_with("\xFF\xFE")) return decode_wide(raw, 2, std::endian::little);
  if (bytes.starts_with("\xFE\xFF")) return decode_wide(raw, 2, std::endian::big);
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.erase(0, 3);
  return bytes;
}

std::string read_text(const ReadSome& read_some, size_t max_bytes) {
  constexpr size_t kChunk = size_t{64} << 10;
  std::string bytes;
  for (size_t size = 0;;) {
    bytes.resize(size + kChunk);
    const ptrdiff_t count = read_some(bytes.data() + size, kChunk);
    if (count < 0) fail(ErrorKind::io, system_message(errno));
    if (count == 0) {
      bytes.resize(size);
      return decode_text(std::move(bytes));
    }
    size += static_cast<size_t>(count);
    if (size > max_bytes) {
      fail(ErrorKind::unsupported, "larger than the limit of ",
           size_text(static_cast<double>(max_bytes)));
    }
  }
}

std::string read_text(int descriptor, size_t max_bytes) {
  return read_text([=](char* data, size_t size) { return os::read_some(descriptor, data, size); },
                   max_bytes);
}

std::string read_text_file(const std::filesystem::path& path, size_t max_bytes) {
  return about(path.string(), [&] {
    const Descriptor file = os::open_file(path, os::Access::read);
    if (!file.is_open()) fail(ErrorKind::io, system_message(errno));
    return read_text(file.number(), max_bytes);
  });
}

void expect_text(std::string_view text, std::string_view origin) {
  constexpr std::pair<std::string_view, std::string_view> kSignatures[] = {
      {"\x89PNG", "a PNG image"},    {"\xFF\xD8\xFF", "a JPEG image"},
      {"GIF87a", "a GIF image"},     {"GIF89a", "a GIF image"},
      {"%PDF-", "a PDF file"},       {"PK\x03\x04", "a ZIP archive or an office document"},
      {"\x1F\x8B", "a gzip archive"}};
  for (const auto& [signature, kind] : kSignatures) {
    if (!text.starts_with(signature)) continue;
    fail(ErrorKind::invalid_argument, origin, " is not text, but ", kind,
         "; Lacuna reads only text");
  }
  if (const size_t offset = text.find('\0'); offset != std::string_view::npos) {
    fail(ErrorKind::invalid_argument, origin, " is not text: it has NUL bytes, the first at ",
         offset, "; if it is UTF-16, save it as UTF-8");
  }
}

void warn_unless_utf8(std::string_view text, std::string_view origin, const Warn& warn) {
  const size_t offset = std::min(valid_utf8_prefix(text), text.find('\0'));
  if (offset == text.size()) return;
  warn(concat(origin, " is not UTF-8 text (see its byte ", offset,
              "), so the model gets other characters than were meant; save it as UTF-8"));
}

std::string with_plain_line_ends(std::string text) {
  size_t size = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\r' || text[i + 1] != '\n') text[size++] = text[i];
  }
  text.resize(size);
  return text;
}

bool is_file(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

bool is_folder(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

std::filesystem::path path_within(const std::filesystem::path& folder, const std::string& name) {
  std::string portable = name;
  std::ranges::replace(portable, '\\', '/');  // as a tool on Windows writes it
  const std::filesystem::path relative = to_path(portable).lexically_normal();
  if (relative.empty() || relative.has_root_path() || *relative.begin() == ".." ||
      name.find('\0') != std::string::npos) {
    fail(ErrorKind::malformed, "the path ", quote(name), " leads outside the model's folder");
  }
  return folder / relative;
}

}  // namespace lacuna
