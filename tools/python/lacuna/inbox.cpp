// Collects what the library would hand to callbacks, until Python comes for it. A callback written
// in Python would need the interpreter's lock for each token, and ctypes would swallow a Ctrl-C
// that is raised in it. Threads take their turns here too, since Ctrl-C could come between Python's
// taking a lock and its promise to release it.
#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <tuple>

#include <lacuna/lacuna.h>

namespace {

/// Besides the kinds of lacuna_piece_kind. _library.py has the same numbers.
enum Kind { kNothing = -1, kWarning = -2, kEmbedding = -3, kEnd = -4 };

struct Inbox {
  struct Item {
    int kind;
    std::string bytes;
  };

  void add(int kind, const char* bytes, size_t size) {
    const std::lock_guard lock(mutex);
    items.push_back({kind, {bytes, size}});
  }

  bool is_empty() {
    const std::lock_guard lock(mutex);
    return items.empty();
  }

  std::mutex mutex;
  std::deque<Item> items;
  std::atomic<bool> is_cancelled = false;
  lacuna_status status = LACUNA_OK;
  lacuna_result result = LACUNA_RESULT_INIT;
};

struct SharedBatcher {
  /// Who waits holds the gate. Else a thread in a loop would get the turn again each time.
  std::unique_lock<std::mutex> take_turn() {
    const std::lock_guard waiting(gate);
    return std::unique_lock(turn);
  }

  lacuna_batcher* batcher = nullptr;
  std::mutex gate;
  std::mutex turn;
};

/// Python has one, and an unfinished request another.
using Share = std::shared_ptr<Inbox>;

Inbox& inbox_of(void* share) { return **static_cast<Share*>(share); }

int is_cancelled(void* share) { return inbox_of(share).is_cancelled ? 1 : 0; }

int add_piece(void* share, const lacuna_piece* piece) {
  if (piece->text_size != 0) inbox_of(share).add(piece->kind, piece->text, piece->text_size);
  return 0;
}

void add_end(void* share, lacuna_status status, const lacuna_result* result) {
  const std::unique_ptr<Share> owner(static_cast<Share*>(share));
  const std::string_view message = status == LACUNA_OK ? "" : lacuna_last_error();
  inbox_of(share).status = status;
  inbox_of(share).result = *result;
  inbox_of(share).add(kEnd, message.data(), message.size());
}

void add_embedding(void* share, lacuna_status status, const lacuna_result* result,
                   const float* numbers, size_t count) {
  if (numbers != nullptr) {
    inbox_of(share).add(kEmbedding, reinterpret_cast<const char*>(numbers), count * sizeof(float));
  }
  add_end(share, status, result);
}

template <class Options, class Submit>
lacuna_status submit_with(const Share& share, SharedBatcher& shared, Options options,
                          const Submit& submit) {
  const auto turn = shared.take_turn();
  auto own = std::make_unique<Share>(share);
  options.should_cancel = is_cancelled;
  options.user_data = own.get();
  const lacuna_status status = submit(&options);
  if (status == LACUNA_OK) std::ignore = own.release();
  return status;
}

}  // namespace

extern "C" {

lacuna_status lacuna_shared_batcher_open(const lacuna_model* model,
                                         const lacuna_session_options* options, size_t slots,
                                         lacuna_batcher_info* info, SharedBatcher** shared) {
  *shared = new SharedBatcher;
  const lacuna_status status = lacuna_batcher_open(model, options, slots, &(*shared)->batcher);
  return status == LACUNA_OK ? lacuna_batcher_get_info((*shared)->batcher, info) : status;
}

/// Also after it failed to open.
void lacuna_shared_batcher_close(SharedBatcher* shared) {
  lacuna_batcher_close(shared->batcher);
  delete shared;
}

void lacuna_inbox_open(Share** share) { *share = new Share(std::make_shared<Inbox>()); }

/// From any thread. The request ends at once, or at the batcher's next step.
void lacuna_inbox_cancel(Share* share) { (*share)->is_cancelled = true; }

void lacuna_inbox_close(Share* share) {
  lacuna_inbox_cancel(share);
  delete share;
}

/// The inbox must outlive the model and its batchers.
void lacuna_inbox_take_warnings(Share* share, lacuna_model_options* options) {
  options->log_data = share;
  options->log = [](void* data, const char* message) {
    inbox_of(data).add(kWarning, message, std::string_view(message).size());
  };
}

lacuna_status lacuna_inbox_submit(Share* share, SharedBatcher* shared, const lacuna_token* tokens,
                                  size_t count, const lacuna_generate_options* options) {
  return submit_with(*share, *shared, *options, [&](lacuna_generate_options* own) {
    own->on_piece = add_piece;
    return lacuna_batcher_submit(shared->batcher, tokens, count, own, add_end);
  });
}

lacuna_status lacuna_inbox_submit_embedding(Share* share, SharedBatcher* shared,
                                            const lacuna_token* tokens, size_t count,
                                            const lacuna_embed_options* options) {
  return submit_with(*share, *shared, *options, [&](const lacuna_embed_options* own) {
    return lacuna_batcher_submit_embedding(shared->batcher, tokens, count, own, add_embedding);
  });
}

/// Does nothing if another thread's step has brought an item meanwhile.
lacuna_status lacuna_inbox_step(Share* share, SharedBatcher* shared) {
  const auto turn = shared->take_turn();
  return (*share)->is_empty() ? lacuna_batcher_step(shared->batcher, nullptr) : LACUNA_OK;
}

/// Returns the kind of the oldest item. Its bytes are valid until this thread's next call.
int lacuna_inbox_take(Share* share, const char** bytes, size_t* size) {
  thread_local Inbox::Item taken;
  Inbox& inbox = **share;
  const std::lock_guard lock(inbox.mutex);
  if (inbox.items.empty()) return kNothing;
  taken = std::move(inbox.items.front());
  inbox.items.pop_front();
  *bytes = taken.bytes.data();
  *size = taken.bytes.size();
  return taken.kind;
}

/// Once the end has been taken. That item has the message of a failure.
lacuna_status lacuna_inbox_result(Share* share, lacuna_result* result) {
  *result = (*share)->result;
  return (*share)->status;
}

/// ctypes cannot read the header's macro.
void lacuna_default_generate_options(lacuna_generate_options* options) {
  *options = LACUNA_GENERATE_OPTIONS_INIT;
}

}  // extern "C"
