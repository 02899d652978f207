/* A program of the first release: it calls each of that release's functions. It is built against
 * that header and against today's, and run with the path of the demo model. Never adapt it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <lacuna/lacuna.h>

#define CHECK(condition) check((condition), #condition, __LINE__)
#define OK(call) CHECK((call) == LACUNA_OK)

static const char kPrompt[] = "And the LORD said unto";
static const lacuna_message kQuestion = {"user", "Who?", 4};

static void check(int holds, const char* condition, int line) {
  if (holds) return;
  (void)fprintf(stderr, "line %d: %s (last error: %s)\n", line, condition, lacuna_last_error());
  exit(1);
}

typedef struct Listener {
  char text[256];
  size_t size;
  int questions_left;
} Listener;

static int keep_piece(void* data, const lacuna_piece* piece) {
  Listener* listener = data;
  CHECK(listener->size + piece->text_size < sizeof listener->text);
  CHECK((piece->logits == NULL) == (piece->token == -1));
  memcpy(listener->text + listener->size, piece->text, piece->text_size + 1);
  listener->size += piece->text_size;
  return 0;
}

static int give_up(void* data) { return ((Listener*)data)->questions_left-- <= 0; }

static void use_library(void) {
  CHECK(strlen(lacuna_version()) >= 5);
  CHECK(strcmp(lacuna_status_name(LACUNA_CONTEXT_FULL), "context full") == 0);
  size_t tiers = 0;
  while (lacuna_isa(tiers) != NULL) ++tiers;
  CHECK(tiers > 0 && strcmp(lacuna_isa(tiers - 1), "portable") == 0);
  lacuna_model* model = NULL;
  CHECK(lacuna_model_open("missing.tbm", NULL, &model) == LACUNA_IO_ERROR);
  CHECK(strstr(lacuna_last_error(), "missing.tbm") != NULL);
  CHECK(lacuna_model_open_memory("junk", 4, NULL, &model) == LACUNA_MALFORMED);
}

static void use_text(const lacuna_model* model) {
  lacuna_token* tokens = NULL;
  size_t count = 0;
  char* text = NULL;
  size_t size = 0;
  const char* bytes = NULL;
  OK(lacuna_tokenize(model, kPrompt, strlen(kPrompt), LACUNA_TOKENIZE_BARE | LACUNA_TOKENIZE_PLAIN,
                     &tokens, &count));
  OK(lacuna_detokenize(model, tokens, count, &text, &size));
  CHECK(strcmp(text, kPrompt) == 0 && size == strlen(kPrompt));
  OK(lacuna_token_bytes(model, tokens[count - 1], &bytes, &size));
  CHECK(size == 5 && memcmp(bytes, " unto", size) == 0);
  lacuna_free(text);
  lacuna_free(tokens);
  OK(lacuna_chat_render(model, &kQuestion, 1, &text, NULL));
  CHECK(strstr(text, "Who?") != NULL);
  OK(lacuna_chat_tokenize(model, &kQuestion, 1, &tokens, &count));
  CHECK(count > 4);
  lacuna_free(text);
  lacuna_free(tokens);
}

static void use_logits(lacuna_session* session) {
  static float all[3][1024];
  const lacuna_token tokens[] = {1, 70, 300};
  const float* last = NULL;
  void* state = NULL;
  size_t size = 0;
  OK(lacuna_session_feed(session, tokens, 3, all[0]));
  OK(lacuna_session_save(session, &state, &size));
  OK(lacuna_session_rewind(session, 2));
  OK(lacuna_session_logits(session, &last));
  CHECK(last[5] == all[1][5]);
  OK(lacuna_session_restore(session, state, size));
  OK(lacuna_session_logits(session, &last));
  CHECK(last[5] == all[2][5]);
  lacuna_free(state);

  lacuna_session_info info = LACUNA_SESSION_INFO_INIT;
  OK(lacuna_session_get_info(session, &info));
  CHECK(info.context == 64 && info.threads == 2 && strcmp(info.isa, lacuna_isa(0)) == 0);
  CHECK(info.token_count == 3 && info.tokens[2] == 300);
}

static void use_generation(lacuna_session* session) {
  const char* const stop[] = {","};
  Listener listener = {"", 0, 0};
  lacuna_result result = LACUNA_RESULT_INIT;
  lacuna_generate_options options = LACUNA_GENERATE_OPTIONS_INIT;
  CHECK(options.temperature == 0.8F && options.top_k == 40 && options.max_tokens == -1);
  options.temperature = 0;
  options.stop = stop;
  options.stop_count = 1;
  options.on_piece = keep_piece;
  options.user_data = &listener;
  for (size_t round = 0; round < 2; ++round) {
    listener.size = 0;
    OK(lacuna_generate_text(session, kPrompt, strlen(kPrompt), &options, &result));
    CHECK(strcmp(listener.text, " Moses") == 0 && result.finish == LACUNA_FINISH_STOP);
  }
  CHECK(result.cached_tokens + 1 == result.prompt_tokens && result.generated_tokens == 2);
  lacuna_session_info info = LACUNA_SESSION_INFO_INIT;
  OK(lacuna_session_get_info(session, &info));
  CHECK(info.token_count == result.prompt_tokens + 1);

  options.max_tokens = 1;
  OK(lacuna_chat(session, &kQuestion, 1, &options, &result));
  CHECK(result.finish == LACUNA_FINISH_LENGTH && result.generated_tokens == 1);

  const lacuna_token prompt[65] = {0};
  CHECK(lacuna_generate(session, prompt, 65, &options, NULL) == LACUNA_CONTEXT_FULL);
  options.should_cancel = give_up;
  OK(lacuna_generate(session, prompt, 9, &options, &result));
  CHECK(result.finish == LACUNA_FINISH_CANCELLED && result.generated_tokens == 0);
}

int main(int argc, char** argv) {
  CHECK(argc == 2);
  use_library();
  const lacuna_model_options model_options = LACUNA_MODEL_OPTIONS_INIT;
  lacuna_model* model = NULL;
  OK(lacuna_model_open(argv[1], &model_options, &model));
  lacuna_model_info info = LACUNA_MODEL_INFO_INIT;
  OK(lacuna_model_get_info(model, &info));
  CHECK(strcmp(info.family, "llama") == 0 && info.vocabulary == 1024 && info.layers == 4);
  CHECK(info.trained_context == 256 && info.bytes_per_token > 0);
  use_text(model);

  lacuna_session_options options = LACUNA_SESSION_OPTIONS_INIT;
  options.context = 64;
  options.threads = 2;
  options.cache_type = LACUNA_CACHE_INT8;
  lacuna_session* session = NULL;
  OK(lacuna_session_open(model, &options, &session));
  lacuna_model_close(model);
  use_logits(session);
  use_generation(session);
  lacuna_session_close(session);
  return 0;
}
