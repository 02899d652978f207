// How an index writes down checksums, its own included.
#pragma once

#include <optional>

#include "formats/base/bytes.h"
#include "formats/base/json_field.h"

namespace lacuna {

constexpr std::string_view kIndexChecksumKey = "index_xxh3";

std::string checksum_text(uint64_t checksum);
std::string checksum_text(Bytes bytes);
std::optional<uint64_t> read_checksum(const JsonField& field);

/// Gives the text of an object a last member, with the checksum of all that comes before it.
std::string with_own_checksum(std::string_view index);
bool has_right_checksum(std::string_view index);

}  // namespace lacuna
