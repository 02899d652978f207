#include "tools/cli/conversation.h"

#include <algorithm>

#include "formats/base/error.h"
#include "formats/base/json_field.h"
#include "formats/base/output_file.h"
#include "formats/base/text_file.h"
#include "formats/base/utf8.h"

namespace lacuna {
namespace {

std::vector<Message>::iterator first_turn(std::vector<Message>& messages) {
  return std::ranges::find_if(messages, [](const Message& one) { return one.role != "system"; });
}

}  // namespace

void Conversation::reset() { messages.erase(first_turn(messages), messages.end()); }

size_t Conversation::fit(const Model& model, size_t room) {
  size_t dropped = 0;
  for (; model.tokenize_chat(messages).size() > room; ++dropped) {
    const auto oldest = first_turn(messages);
    if (oldest == messages.end()) break;
    const auto next = std::ranges::find(oldest + 1, messages.end(), "user", &Message::role);
    if (next == messages.end()) break;
    messages.erase(oldest, next);
  }
  return dropped;
}

void Conversation::save(const std::string& path) const {
  std::error_code missing;
  if (is_file(path) && std::filesystem::file_size(path, missing) != 0) {
    about("not overwriting a file that is no conversation", [&] { load(path); });
  }
  Json::Array list;
  for (const auto& [role, content] : messages) {
    list.emplace_back(Json::Object{{"role", role}, {"content", repair_utf8(content)}});
  }
  OutputFile file(path);
  file.write(as_bytes(Json(Json::Object{{"messages", list}}).dump_indented() + '\n'));
  file.commit();
}

Conversation Conversation::load(const std::string& path) {
  const Json json = Json::parse_file(path);
  return about(path, [&] {
    const JsonField root(json);
    const JsonField list = root.is<Json::Array>() ? root : root["messages"];
    if (!list.present()) list.reject("a list of messages");
    Conversation conversation;
    for (const JsonField& message : list.items()) {
      const std::string& role = message["role"].string();
      if (role != "system" && role != "user" && role != "assistant") {
        message["role"].reject("system, user or assistant");
      }
      conversation.messages.push_back({role, message["content"].string()});
    }
    return conversation;
  });
}

}  // namespace lacuna
