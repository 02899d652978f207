#include "engine/api/boundary.h"

#include <algorithm>
#include <array>

#include "formats/base/utf8.h"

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

}  // namespace

lacuna_status report_exception() noexcept {
  // In the order of ErrorKind.
  constexpr std::array kStatuses{LACUNA_INVALID_ARGUMENT, LACUNA_IO_ERROR,     LACUNA_MALFORMED,
                                 LACUNA_UNSUPPORTED,      LACUNA_CONTEXT_FULL, LACUNA_OUT_OF_MEMORY,
                                 LACUNA_NUMERIC_ERROR};
  try {
    throw;
  } catch (const Error& error) {
    return keep(kStatuses[static_cast<size_t>(error.kind())], error.what());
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

const Language& language_of(const lacuna_model* model) {
  return required(model, "model").loaded->language();
}

Sequence& sequence_of(lacuna_session* session) {
  if (required(session, "session").is_generating) {
    fail(ErrorKind::invalid_argument, "a session cannot be used while it is generating");
  }
  return session->sequence;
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
      "ok",           "invalid argument", "i/o error",     "malformed",     "unsupported",
      "context full", "out of memory",    "numeric error", "internal error"};
  return static_cast<size_t>(status) < kNames.size() ? kNames[status] : "unknown status";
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
