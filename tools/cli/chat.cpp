#include <algorithm>
#include <atomic>
#include <csignal>

#include "tools/cli/conversation.h"
#include "tools/cli/inputs.h"
#include "tools/cli/line_reader.h"
#include "tools/cli/speed_line.h"

namespace lacuna {
namespace {

constexpr const char* kHelp =
    "/reset forgets the conversation, /save FILE and /load FILE keep it, /exit or Ctrl-D ends.\n"
    "Ctrl-C stops an answer. A \\ at the end of a line continues the message.";

std::atomic<bool> is_interrupted = false;

/// While reading, Ctrl-C ends the read; while answering, it must not break a write.
void catch_interrupts(int flags) {
  struct sigaction action {};
  action.sa_handler = [](int /*signal*/) { is_interrupted = true; };
  action.sa_flags = flags;
  ::sigaction(SIGINT, &action, nullptr);
  is_interrupted = false;
}

std::optional<std::string> read_message(const LineReader& read_line) {
  catch_interrupts(0);
  std::optional<std::string> message = read_line();
  while (message && message->ends_with('\\')) {
    message->back() = '\n';
    *message += read_line().value_or("");
  }
  return is_interrupted ? "" : message;
}

std::string trimmed(const std::string& text) {
  const size_t start = std::min(text.find_first_not_of(" \t\n"), text.size());
  return text.substr(start, text.find_last_not_of(" \t\n") + 1 - start);
}

/// As a shell would read it: in quotes, or under ~.
std::string file_name(std::string text) {
  if (text.size() > 1 && (text[0] == '"' || text[0] == '\'') && text.back() == text[0]) {
    text = text.substr(1, text.size() - 2);
  }
  const char* home = std::getenv("HOME");
  return home != nullptr && text.starts_with("~/") ? home + text.substr(1) : text;
}

class Chat {
 public:
  explicit Chat(const RunArguments& arguments)
      : model_(open_model(arguments.model)),
        session_(model_, session_options(arguments.model)),
        options_(arguments.generation) {
    // A model that cannot chat should say so before the user types.
    std::ignore = model_.render_chat({{"user", "Hello"}});
    if (arguments.system) conversation_.messages.push_back({"system", *arguments.system});
    options_.receive = [](const lacuna_piece& piece) { print({piece.text, piece.text_size}); };
    options_.is_cancelled = [] { return is_interrupted.load(); };
  }

  /// False if the user wants to leave.
  bool respond(const std::string& line) {
    const std::string command = trimmed(line);
    const std::string word = command.substr(0, command.find(' '));
    const std::string file = file_name(trimmed(command.substr(word.size())));
    if (command.empty()) return true;
    if (word == "/exit" || word == "/quit" || word == "/bye") return false;
    if (word == "/reset") {
      conversation_.reset();
      note("The conversation starts anew.");
    } else if (word == "/save" && !file.empty()) {
      conversation_.save(file);
      note(concat("Saved to ", file, '.'));
    } else if (word == "/load" && !file.empty()) {
      conversation_ = Conversation::load(file);
      note(concat("Loaded ", conversation_.messages.size(), " messages."));
    } else if (word.rfind('/') == 0 && file.empty()) {
      note(kHelp);
    } else {
      answer(line);
    }
    return true;
  }

 private:
  void answer(const std::string& question) {
    Conversation next = conversation_;
    next.messages.push_back({"user", question});
    const size_t context = session_.info().context;
    const size_t for_answer =
        std::min<size_t>(context / 4, static_cast<size_t>(options_.max_tokens));
    size_t dropped = 0;
    if (model_.tokenize_chat(next.messages).size() > context - for_answer) {
      // Each cut makes the session read the rest again, so cut deep.
      dropped = next.fit(model_, context / 2);
    }
    if (dropped != 0 && model_.tokenize_chat(next.messages).size() <= context) {
      note(concat("[the context is full: dropped the oldest ",
                  dropped == 1 ? "turn" : concat(dropped, " turns"), ']'));
    }
    catch_interrupts(SA_RESTART);
    const Answer answer = session_.chat(next.messages, options_);
    print("\n");
    if (answer.finish == LACUNA_FINISH_CANCELLED && answer.text.empty()) return;
    if (answer.finish == LACUNA_FINISH_CONTEXT_FULL) note("[the answer filled the context]");
    note(speed_line(answer, session_));
    next.messages.push_back({"assistant", answer.text});
    conversation_ = std::move(next);
  }

  Model model_;
  Session session_;
  GenerateOptions options_;
  Conversation conversation_;
};

}  // namespace

void chat(const RunArguments& arguments) {
  Chat chat(arguments);
  const LineReader read_line = make_line_reader();
  note(kHelp);
  while (const std::optional<std::string> line = read_message(read_line)) {
    try {
      if (!chat.respond(*line)) return;
    } catch (const std::runtime_error& error) {
      if (std::ferror(stdout) != 0) throw;
      complain(error);
    }
  }
}

}  // namespace lacuna
