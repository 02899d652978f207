#include "tools/server/chat_prompt.h"

#include "engine/api/requests.h"
#include "engine/chat/chat_request.h"
#include "tools/server/fields.h"

namespace lacuna {
namespace {

void add_defaults(Json& body, const ServedModel& served) {
  const JsonField json(body);
  if (served.forbids_thinking && !mentions_thinking(json)) body.set("think", false);
  if (served.modelfile.system.empty() && served.modelfile.messages.empty()) return;
  // First as it is, so that an error has the client's own numbers of messages.
  std::ignore = read_chat_request(json);
  body.set("messages", with_modelfile(served.modelfile, json["messages"].array()));
}

/// None if it is too long.
std::optional<PreparedChat> prepare_within(const Json& body, const ServedModel& served,
                                           size_t tokens) try {
  PreparedChat chat = prepare_chat(served.model, JsonField(body), served.context);
  return chat.prompt.size() <= tokens ? std::optional(std::move(chat)) : std::nullopt;
} catch (const Error& error) {
  if (error.kind() != ErrorKind::context_full) throw;
  return std::nullopt;
}

/// Where a chat may be cut: before a user's message, so that no result loses its call. They lie
/// about a quarter of a context apart, so that one serves several turns, and so does its cache.
std::vector<size_t> cuts_in(const Json::Array& messages, size_t context) {
  std::vector<size_t> cuts;
  size_t last_question = 0;
  size_t bytes = 0;
  for (size_t index = 0; index < messages.size(); ++index) {
    if (read_role(JsonField(messages[index])) == "user") last_question = index;
    if (last_question == index && bytes >= context) {
      cuts.push_back(index);
      bytes = 0;
    }
    bytes += messages[index].dump().size();
  }
  cuts.push_back(last_question);
  return cuts;
}

/// System messages stay. Returns how many others went.
size_t drop_oldest_turns(Json& body, const ServedModel& served, size_t tokens) {
  const Json::Array messages = JsonField(body)["messages"].array();
  const auto cut_at = [&](size_t cut) {
    Json::Array kept;
    for (size_t index = 0; index < messages.size(); ++index) {
      const Json& message = messages[index];
      if (index >= cut || read_role(JsonField(message)) == "system") kept.push_back(message);
    }
    const size_t dropped = messages.size() - kept.size();
    body.set("messages", std::move(kept));
    return dropped;
  };
  const std::vector<size_t> cuts = cuts_in(messages, served.context);
  return cut_at(*std::partition_point(cuts.begin(), cuts.end() - 1, [&](size_t cut) {
    cut_at(cut);
    return !prepare_within(body, served, tokens);
  }));
}

}  // namespace

void read_chat_prompt(Json& body, const ServedModel& served, Overflow overflow,
                      CompletionRequest& request) try {
  add_defaults(body, served);
  std::optional<PreparedChat> chat;
  if (overflow == Overflow::loses_oldest_turns) {
    // A chat that just fits would leave its answer a few tokens, turn after turn.
    const int32_t limit = request.options.max_tokens;
    const size_t answer =
        std::min(limit < 0 ? SIZE_MAX : static_cast<size_t>(limit), served.context / 8);
    const size_t tokens = served.context - std::max<size_t>(answer, 1);
    chat = prepare_within(body, served, tokens);
    if (!chat) request.dropped_messages = drop_oldest_turns(body, served, tokens);
  }
  if (!chat) chat = prepare_chat(served.model, JsonField(body), served.context);
  request.prompt = std::move(chat->prompt);
  request.options.answer_form = std::move(chat->form);
} catch (...) {
  blame("messages");
}

}  // namespace lacuna
