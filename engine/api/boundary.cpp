#include "engine/api/boundary.h"

#include <algorithm>
#include <array>

#include "formats/base/utf8.h"
#include "kernels/tiers.h"

namespace lacuna::api {
namespace {

/// Of a fixed size, so that a lack of memory can be reported too.
thread_local std::array<char, 2048> last_error;

lacuna_status keep(lacuna_status status, std::string_view message) {
  size_t size = std::min(message.size(), last_error.size() - 1);
  while (size < message.size() && size > 0 && is_continuation_byte(message[size])) --size;
  last_error[message.copy(last_error.data(), size)] = '\0';
  return status;
}

lacuna_status status_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::invalid_argument:
      return LACUNA_INVALID_ARGUMENT;
    case ErrorKind::io:
      return LACUNA_IO_ERROR;
    case ErrorKind::malformed:
      return LACUNA_MALFORMED;
    case ErrorKind::unsupported:
      return LACUNA_UNSUPPORTED;
    case ErrorKind::context_full:
      return LACUNA_CONTEXT_FULL;
    case ErrorKind::memory:
      return LACUNA_OUT_OF_MEMORY;
    case ErrorKind::no_room:
      return LACUNA_NO_ROOM;
    case ErrorKind::numeric:
      return LACUNA_NUMERIC_ERROR;
  }
  return LACUNA_INTERNAL_ERROR;
}

}  // namespace

lacuna_status report_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return keep(status_of(error.kind()), error.what());
  } catch (const std::bad_alloc&) {
    return keep(LACUNA_OUT_OF_MEMORY, "not enough memory");
  } catch (const std::exception& error) {
    return keep(LACUNA_INTERNAL_ERROR, error.what());
  } catch (...) {
    return keep(LACUNA_INTERNAL_ERROR, "a callback threw an exception");
  }
}

size_t non_negative(int32_t value, const char* name) {
  if (value < 0) fail(ErrorKind::invalid_argument, name, ": expected 0 or more, found ", value);
  return static_cast<size_t>(value);
}

const TextCodec& codec_of(const lacuna_model* model) {
  return required(model, "model").loaded->codec();
}

std::vector<ChatMessage> read_messages(const lacuna_message* messages, size_t count) {
  std::vector<ChatMessage> result;
  for (const lacuna_message& message : required(messages, count, "messages")) {
    const auto content = required(message.content, message.content_size, "a message's content");
    result.push_back(
        {&required(message.role, "a message's role"), {content.begin(), content.end()}});
  }
  return result;
}

size_t known_size(const void* given, size_t own_size, bool is_input) {
  constexpr size_t kMaxStructBytes = 4096;
  const auto* bytes = static_cast<const uint8_t*>(given);
  const auto size = load<size_t>(bytes);
  if (size < sizeof size || size > kMaxStructBytes) {
    fail(ErrorKind::invalid_argument, "struct_size is ", size,
         "; start the struct from its LACUNA_..._INIT");
  }
  if (is_input && size > own_size &&
      std::any_of(bytes + own_size, bytes + size, [](uint8_t byte) { return byte != 0; })) {
    fail(ErrorKind::unsupported, "the options use a member that needs a newer Lacuna");
  }
  return std::min(size, own_size);
}

void* allocate(size_t size) {
  void* memory = std::malloc(size);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

}  // namespace lacuna::api

const char* lacuna_version() { return LACUNA_VERSION; }

const char* lacuna_last_error() { return lacuna::api::last_error.data(); }

const char* lacuna_status_name(lacuna_status status) {
  constexpr std::array kNames{
      "ok",           "invalid argument", "i/o error",     "malformed",      "unsupported",
      "context full", "out of memory",    "numeric error", "internal error", "no room"};
  return static_cast<size_t>(status) < kNames.size() ? kNames[status] : "unknown status";
}

const char* lacuna_cache_type_name(size_t cache_type) {
  return cache_type < std::size(lacuna::kKvTypes) ? lacuna::kKvTypes[cache_type].name : nullptr;
}

const char* lacuna_isa(size_t index) {
  const char* name = nullptr;
  lacuna::api::guarded([&] {
    const std::vector<lacuna::Tier>& tiers = lacuna::available_tiers();
    if (index < tiers.size()) name = tiers[tiers.size() - 1 - index].name;
  });
  return name;
}

void lacuna_free(void* memory) { std::free(memory); }
