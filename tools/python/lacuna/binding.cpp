// What Python needs beyond the C API. It pulls pieces from a mailbox: a callback written in Python
// would need the interpreter's lock for each token, and ctypes would swallow a Ctrl-C that is
// raised in it. Threads take their turns here too, since Ctrl-C could come between Python's taking
// a lock and its promise to release it.
#include <memory>
#include <tuple>

#include "tools/mailbox.h"

namespace {

using lacuna::Delta;
using lacuna::Mailbox;

/// Besides the kinds of lacuna_piece_kind. _library.py has the same numbers.
enum Kind { kNothing = -1, kFailure = -2, kEmbedding = -3, kEnd = -4 };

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
using Share = std::shared_ptr<Mailbox>;

Mailbox& mailbox_of(void* share) { return **static_cast<Share*>(share); }

int is_cancelled(void* share) { return mailbox_of(share).is_cancelled() ? 1 : 0; }

int post_piece(void* share, const lacuna_piece* piece) {
  if (piece->text_size != 0) {
    mailbox_of(share).post({0, {piece->text, piece->text_size}, piece->kind});
  }
  return 0;
}

void post_embedding(void* share, lacuna_status status, const lacuna_result* result,
                    const float* numbers, size_t count) {
  const std::unique_ptr<Share> owner(static_cast<Share*>(share));
  if (status != LACUNA_OK) {
    return (*owner)->fail(std::make_exception_ptr(lacuna::Exception(status, lacuna_last_error())));
  }
  (*owner)->post({.choice = 0, .end = *result, .embedding = {numbers, numbers + count}});
}

void post_end(void* share, lacuna_status status, const lacuna_result* result) {
  post_embedding(share, status, result, nullptr, 0);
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

void lacuna_mailbox_open(Share** share) { *share = new Share(std::make_shared<Mailbox>()); }

void lacuna_mailbox_cancel(Share* share) { (*share)->cancel(); }

void lacuna_mailbox_close(Share* share) {
  lacuna_mailbox_cancel(share);
  delete share;
}

/// The mailbox must outlive the model and its batchers.
void lacuna_mailbox_take_warnings(Share* share, lacuna_model_options* options) {
  options->log_data = share;
  options->log = [](void* data, const char* message) { mailbox_of(data).post({0, message}); };
}

lacuna_status lacuna_mailbox_submit(Share* share, SharedBatcher* shared, const lacuna_token* tokens,
                                    size_t count, const lacuna_generate_options* options) {
  return submit_with(*share, *shared, *options, [&](lacuna_generate_options* own) {
    own->on_piece = post_piece;
    return lacuna_batcher_submit(shared->batcher, tokens, count, own, post_end);
  });
}

lacuna_status lacuna_mailbox_submit_embedding(Share* share, SharedBatcher* shared,
                                              const lacuna_token* tokens, size_t count,
                                              const lacuna_embed_options* options) {
  return submit_with(*share, *shared, *options, [&](const lacuna_embed_options* own) {
    return lacuna_batcher_submit_embedding(shared->batcher, tokens, count, own, post_embedding);
  });
}

/// Does nothing if another thread's step has brought a delta meanwhile.
lacuna_status lacuna_mailbox_step(Share* share, SharedBatcher* shared) {
  const auto turn = shared->take_turn();
  return (*share)->has_news() ? LACUNA_OK : lacuna_batcher_step(shared->batcher, nullptr);
}

/// Returns the kind of the oldest delta. Its bytes are valid until this thread's next call: those
/// of an end are a lacuna_result, and those of a failure are its message.
int lacuna_mailbox_pull(Share* share, const void** bytes, size_t* size, lacuna_status* status) {
  thread_local Delta delta{};
  const auto give = [&](int kind, const void* first, size_t count) {
    *bytes = first;
    *size = count;
    return kind;
  };
  try {
    std::vector<Delta> pulled = (*share)->pull({}, 1);
    if (pulled.empty()) return kNothing;
    delta = std::move(pulled.front());
  } catch (const lacuna::Exception& failure) {
    *status = failure.status();
    delta.text = failure.what();
    return give(kFailure, delta.text.data(), delta.text.size());
  }
  if (!delta.embedding.empty()) {
    return give(kEmbedding, delta.embedding.data(), delta.embedding.size() * sizeof(float));
  }
  return delta.end ? give(kEnd, &*delta.end, sizeof *delta.end)
                   : give(delta.kind, delta.text.data(), delta.text.size());
}

/// ctypes cannot read the header's macro.
void lacuna_default_generate_options(lacuna_generate_options* options) {
  *options = LACUNA_GENERATE_OPTIONS_INIT;
}

}  // extern "C"
