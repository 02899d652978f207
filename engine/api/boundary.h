#pragma once

// What every function of the C API shares: the handles, and the way in and out of C.

#include <cstdlib>
#include <cstring>

#include "engine/grammar/constraint_state.h"
#include "engine/load/loaded_model.h"
#include "engine/runtime/resources.h"
#include "lacuna/lacuna.h"

// NOLINTBEGIN(readability-identifier-naming): the C header names them
struct lacuna_model {
  std::shared_ptr<const lacuna::LoadedModel> loaded;
  mutable std::once_flag has_shown_defaults = {};
  mutable std::vector<const char*> default_stops = {};  ///< For lacuna_generate_options.
  mutable std::once_flag has_indexed_tokens = {};
  mutable std::shared_ptr<const lacuna::TokenIndex> token_index = nullptr;
};

struct lacuna_runtime {
  std::shared_ptr<lacuna::Resources> shared;
};

struct lacuna_form {
  std::shared_ptr<const lacuna::LoadedModel> model;
  lacuna::ConstraintState::Settings settings;
  std::vector<lacuna::Token> system_turn = {};  ///< Of the request that it was made for.
};
// NOLINTEND(readability-identifier-naming)

namespace lacuna::api {

/// Turns the exception that is being handled into a status, and keeps its message.
lacuna_status report_exception() noexcept;

template <class Body>
lacuna_status guarded(const Body& body) noexcept {
  try {
    body();
    return LACUNA_OK;
  } catch (...) {
    return report_exception();
  }
}

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) fail(ErrorKind::invalid_argument, name, " is a null pointer");
  return *pointer;
}

/// An empty list may be null.
template <class T>
std::span<const T> required(const T* items, size_t count, const char* name) {
  return count == 0 ? std::span<const T>() : std::span(&required(items, name), count);
}

size_t non_negative(int32_t value, const char* name);
const TextCodec& codec_of(const lacuna_model* model);
std::vector<ChatMessage> read_messages(const lacuna_message* messages, size_t count);

/// How much of a caller's struct this release knows. `given` starts with its size.
size_t known_size(const void* given, size_t own_size, bool is_input);

/// The defaults stand in for members that the caller's header did not have.
template <class Options>
Options read_options(const Options* given, Options defaults) {
  if (given != nullptr) std::memcpy(&defaults, given, known_size(given, sizeof defaults, true));
  return defaults;
}

template <class Info>
void write_info(Info* target, Info info) {
  info.struct_size = required(target, "info").struct_size;
  std::memcpy(target, &info, known_size(target, sizeof info, false));
}

/// For lacuna_free.
void* allocate(size_t size);

/// Hands the caller a copy, with a zero after it.
template <class Items, class Item>
void hand_over(const Items& items, Item** copy, size_t* count) {
  required(copy, "the result");
  *copy = static_cast<Item*>(allocate((items.size() + 1) * sizeof(Item)));
  *std::copy(items.begin(), items.end(), *copy) = 0;
  if (count != nullptr) *count = items.size();
}

}  // namespace lacuna::api
