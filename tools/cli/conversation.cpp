#include "tools/cli/conversation.h"

#include <algorithm>

#include "engine/chat/request_fields.h"
#include "formats/base/checksum.h"
#include "formats/base/error.h"
#include "formats/base/mapped_file.h"
#include "formats/base/output_file.h"
#include "formats/base/paths.h"
#include "formats/base/text_file.h"
#include "tools/cli/answering.h"

namespace lacuna {
namespace {

/// Of its name and its bytes, since a copy is another file. 0 for a pipe or a device.
uint64_t checksum_of_file(const std::string& path) {
  if (!is_file(to_path(path))) return 0;
  const MappedFile file(to_path(path));
  return checksum_of(file.bytes()) ^ checksum_of(as_bytes(canonical(to_path(path)).string()));
}

bool is_within(const Model& model, const std::vector<Message>& messages, size_t tokens) {
  ChatOptions options;
  options.context = std::max<size_t>(tokens, 1);
  try {
    std::ignore = model.tokenize_chat(messages, options);
    return true;
  } catch (const Exception& error) {
    if (error.status() != LACUNA_CONTEXT_FULL) throw;
    return false;
  }
}

/// The largest count up to `most` that is `good`, or 0. It tries none over twice the result.
template <class Good>
size_t most_that_are(const Good& good, size_t most) {
  size_t low = 0;
  size_t high = 1;
  for (; high <= most && good(high); high *= 2) low = high;
  for (high = std::min(high, most + 1); high - low > 1;) {
    const size_t middle = low + (high - low) / 2;
    (good(middle) ? low : high) = middle;
  }
  return low;
}

}  // namespace

size_t Conversation::first_turn() const {
  const auto is_turn = [](const Message& message) { return message.role != "system"; };
  return static_cast<size_t>(std::ranges::find_if(messages_, is_turn) - messages_.begin());
}

void Conversation::add(const Message& message) {
  messages_.push_back(message);
  saved_forms_.emplace_back(Json::Object{{"role", message.role}, {"content", message.content}});
}

void Conversation::set_system_prompt(const std::string& text) {
  const size_t earlier = first_turn();
  add({"system", text});
  const auto move_to_front = [earlier](auto& list) {
    list.erase(list.begin(), list.begin() + static_cast<ptrdiff_t>(earlier));
    std::rotate(list.begin(), list.end() - 1, list.end());
  };
  move_to_front(messages_);
  move_to_front(saved_forms_);
  first_shown_ = std::max(first_shown_, earlier) - earlier + 1;
}

void Conversation::reset() {
  messages_.resize(first_turn());
  saved_forms_.resize(messages_.size());
  first_shown_ = 0;
  own_files_.clear();
}

Conversation::View Conversation::view(const Model& model, const Modelfile& modelfile,
                                      const std::string& question, size_t limit,
                                      size_t target) const {
  const size_t system_end = first_turn();
  const size_t oldest = std::max(first_shown_, system_end);
  std::vector<size_t> starts{size()};  // Of the last 0, 1, 2 and so on turns.
  for (size_t index = size(); index-- > oldest;) {
    if (messages_[index].role == "user" || index == oldest) starts.push_back(index);
  }
  const auto with_turns = [&](size_t count) {
    const auto at = [this](size_t index) {
      return messages_.begin() + static_cast<ptrdiff_t>(index);
    };
    std::vector<Message> shown(messages_.begin(), at(system_end));
    shown.insert(shown.end(), at(starts[count]), messages_.end());
    shown.push_back({"user", question});
    return begun_by_modelfile(modelfile, std::move(shown));
  };
  const size_t all = starts.size() - 1;
  const auto most_turns_in = [&](size_t tokens) {
    return most_that_are([&](size_t count) { return is_within(model, with_turns(count), tokens); },
                         all);
  };
  const size_t kept = most_turns_in(limit) == all ? all : most_turns_in(target);
  return {with_turns(kept), starts[kept], all - kept};
}

void Conversation::add_turn(const View& view, const Answer& answer) {
  first_shown_ = view.first_shown;
  add(view.messages.back());
  add({"assistant", answer.text});
  if (!answer.thinking.empty()) saved_forms_.back().set("reasoning_content", answer.thinking);
}

void Conversation::save(const std::string& path, bool is_forced) {
  std::error_code missing;
  if (!is_forced && is_file(to_path(path)) &&
      std::filesystem::file_size(to_path(path), missing) != 0 &&
      !own_files_.contains(checksum_of_file(path))) {
    fail(ErrorKind::invalid_argument, "not overwriting ", path,
         ", which holds something other than this conversation; to go on with it, use /load, and "
         "to replace it, /save --force");
  }
  Json document = document_;
  document.set("messages", saved_forms_);
  OutputFile file(to_path(path), OutputFile::Readers::owner);
  file.write(as_bytes(document.dump_indented() + '\n'));
  file.commit();
  own_files_.insert(checksum_of_file(path));
}

Conversation Conversation::load(const std::string& path) {
  Conversation conversation;
  conversation.own_files_.insert(checksum_of_file(path));
  conversation.document_ = Json::parse_file(to_path(path));
  about(path, [&] {
    const JsonField root(conversation.document_);
    const JsonField list = root.is<Json::Array>() ? root : root["messages"];
    if (!list.present()) list.reject("a list of messages");
    for (const JsonField& message : list.items()) {
      conversation.messages_.push_back({read_role(message), read_content(message)});
    }
    conversation.saved_forms_ = list.array();
  });
  conversation.document_.set("messages", Json());
  return conversation;
}

}  // namespace lacuna
