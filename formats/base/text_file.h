#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "formats/base/reporter.h"

namespace lacuna {

constexpr size_t kMaxTextFileBytes = size_t{64} << 20;

/// UTF-8 for text as editors save it: a byte-order mark is dropped, and UTF-16 (or UTF-32) that
/// starts with one is converted. Line ends stay.
std::string decode_text(std::string bytes);

/// Gives the count of bytes that it has read: 0 at the end, or -1 with the reason in errno.
using ReadSome = std::function<ptrdiff_t(char* data, size_t size)>;

/// Reads to the end, through `decode_text`.
std::string read_text(const ReadSome& read_some, size_t max_bytes);
/// From an open file or pipe.
std::string read_text(int descriptor, size_t max_bytes = kMaxTextFileBytes);

std::string read_text_file(const std::filesystem::path& path, size_t max_bytes = kMaxTextFileBytes);

/// Throws for a picture, a PDF or the like, of which a model would make up the contents.
void expect_text(std::string_view text, std::string_view origin);

/// Warns of a user's text that has bytes which no UTF-8 text has. `origin` names it.
void warn_unless_utf8(std::string_view text, std::string_view origin, const Warn& warn);

/// LF for each CRLF.
std::string with_plain_line_ends(std::string text);

/// Like std::filesystem's, but false where those throw.
bool is_file(const std::filesystem::path& path);
bool is_folder(const std::filesystem::path& path);

/// `folder / name` for a name that a file lists. Refuses one that leads out of the folder.
std::filesystem::path path_within(const std::filesystem::path& folder, const std::string& name);

}  // namespace lacuna
