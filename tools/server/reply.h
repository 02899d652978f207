#pragma once

#include <chrono>
#include <string>
#include <utility>

#include "formats/base/json.h"
#include "tools/mailbox.h"
#include "tools/server/api_error.h"

namespace lacuna {

/// Writes the deltas of a request in the form of one API, whole or as a stream.
class Reply {
 public:
  struct StreamKind {
    const char* media_type;
    std::string_view filler;  ///< A client passes over it.
  };

  virtual ~Reply() = default;

  virtual void add(const Delta& delta) = 0;
  /// It may end an answer itself, which is then cancelled.
  [[nodiscard]] virtual bool has_had_enough() const { return false; }
  /// After the last delta, unless it is streamed.
  virtual std::string take_whole() = 0;

  [[nodiscard]] virtual StreamKind stream_kind() const { return {"text/event-stream", ":\n\n"}; }
  // These and `add` emit a stream's text.
  virtual void begin_stream() {}
  virtual void finish_stream() {}
  virtual void fail_stream(const ApiError& /*error*/) {}
  std::string take_emitted() { return std::exchange(emitted_, {}); }

 protected:
  void emit(std::string_view text) { emitted_ += text; }
  /// A server-sent event.
  void emit_event(std::string_view data, std::string_view name = "");

 private:
  std::string emitted_;
};

/// For an API whose answer is a list of blocks, each of thinking, of text, or of one call.
class BlocksReply : public Reply {
 public:
  void add(const Delta& delta) final;

 protected:
  struct Block {
    lacuna_piece_kind kind;  ///< Never LACUNA_PIECE_ARGUMENTS.
    std::string name = {};   ///< A call's tool.
    std::string text = {};   ///< A call's arguments.
    std::string id = {};
  };

  // These are about the last block.
  virtual void on_open(const Block& block) = 0;
  virtual void on_more(const Block& block, const std::string& text) = 0;
  virtual void on_close(const Block& block) = 0;

  [[nodiscard]] const std::vector<Block>& blocks() const { return blocks_; }
  /// None until the answer has ended, which is before its last block is closed.
  [[nodiscard]] const std::optional<lacuna_result>& result() const { return result_; }

 private:
  std::vector<Block> blocks_;
  std::optional<lacuna_result> result_;
};

/// Nine random letters and digits after the prefix. That is what Mistral's templates take back.
std::string new_id(std::string_view prefix = "");

/// RFC 3339, in UTC.
std::string time_text(std::chrono::system_clock::time_point time);

/// An object's text, up to the value of one more member.
std::string continued(const Json& object, std::string_view key);

/// None for a call that was cut short. Its numbers stay as the model wrote them.
std::optional<Json> parse_arguments(const std::string& text);

}  // namespace lacuna
