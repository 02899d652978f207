// The handlers of the routes, which server.cpp lists. Each API has a file.
#pragma once

#include "tools/server/call.h"

namespace lacuna {

namespace openai {
std::string describe_error(const ApiError& error);
void chat(Call& call);
void complete(Call& call);
void embed(Call& call);
void list_models(Call& call);
void show_model(Call& call);
}  // namespace openai

namespace responses {
void create(Call& call);
}

namespace anthropic {
std::string describe_error(const ApiError& error);
/// Its route is OpenAI's too.
Json describe_model(const Offer& offer);
void create_message(Call& call);
void count_tokens(Call& call);
}  // namespace anthropic

namespace llama_cpp {
void infill(Call& call);
}

namespace ollama {
std::string describe_error(const ApiError& error);
void chat(Call& call);
void generate(Call& call);
void embed(Call& call);
void embed_one(Call& call);
// ollama_models.cpp
void list_models(Call& call);
void list_loaded(Call& call);
void show_model(Call& call);
void show_version(Call& call);
// ollama_pull.cpp
void pull(Call& call);
void delete_model(Call& call);
}  // namespace ollama

}  // namespace lacuna
