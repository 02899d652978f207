/* A program of the second release: it calls each function that this release added. It is built
 * against that header and against today's, and run with the path of the demo model. Never adapt it.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <lacuna/lacuna.h>

#define CHECK(condition) require((condition), #condition, __LINE__)
#define OK(call) CHECK((call) == LACUNA_OK)

static const char kText[] = "And the LORD said unto";

static void require(int holds, const char* condition, int line) {
  if (holds) return;
  (void)fprintf(stderr, "line %d: %s (%s)\n", line, condition, lacuna_last_error());
  exit(1);
}

enum { kTextBytes = 64 };

typedef struct Outcome {
  char text[kTextBytes];
  size_t ends;
  float first_number;
} Outcome;

static int add_piece(void* outcome, const lacuna_piece* piece) {
  char* text = ((Outcome*)outcome)->text;
  const size_t size = strlen(text);
  CHECK(piece->kind == LACUNA_PIECE_TEXT && size + piece->text_size < kTextBytes);
  for (size_t i = 0; i <= piece->text_size; ++i) text[size + i] = piece->text[i];
  return 0;
}

static void note_end(void* outcome, lacuna_status status, const lacuna_result* result) {
  CHECK(status == LACUNA_OK && result->finish == LACUNA_FINISH_STOP);
  ++((Outcome*)outcome)->ends;
}

static void note_embedding(void* outcome, lacuna_status status, const lacuna_result* result,
                           const float* embedding, size_t dimensions) {
  CHECK(dimensions == 8);
  ((Outcome*)outcome)->first_number = embedding[0];
  note_end(outcome, status, result);
}

static void run_to_end(lacuna_batcher* batcher) {
  for (size_t unfinished = 1; unfinished != 0;) OK(lacuna_batcher_step(batcher, &unfinished));
}

static void expect_answer(lacuna_batcher* batcher, lacuna_token* prompt, size_t count,
                          lacuna_form* form, const char* wanted) {
  Outcome outcome = {0};
  lacuna_generate_options options = LACUNA_GENERATE_OPTIONS_INIT;
  options.form = form;
  options.is_answer = 1;
  options.on_piece = add_piece;
  options.user_data = &outcome;
  OK(lacuna_batcher_submit(batcher, prompt, count, &options, note_end));
  lacuna_form_close(form);
  lacuna_free(prompt);
  run_to_end(batcher);
  CHECK(outcome.ends == 1 && strcmp(outcome.text, wanted) == 0);
}

static void use_forms(const lacuna_model* model, lacuna_batcher* batcher) {
  static const char kSchema[] = "{\"const\": 12}";
  static const char kGrammar[] = "root ::= \"Amen\"";
  static const char kRequest[] =
      "{\"messages\": [{\"role\": \"user\", \"content\": \"Who?\"}], \"json_schema\": "
      "{\"const\": true}}";
  const lacuna_message question = {"user", "Who?", 4};
  lacuna_chat_options chat = LACUNA_CHAT_OPTIONS_INIT;
  lacuna_token* tokens = NULL;
  size_t count = 0;
  lacuna_form* form = NULL;
  OK(lacuna_form_from_schema(model, kSchema, strlen(kSchema), &form));
  lacuna_form_close(form);
  OK(lacuna_form_from_grammar(model, kGrammar, strlen(kGrammar), &form));
  OK(lacuna_chat_tokenize_with(model, &question, 1, &chat, &tokens, &count));
  expect_answer(batcher, tokens, count, form, "Amen");
  OK(lacuna_chat_prepare(model, kRequest, strlen(kRequest), 0, &tokens, &count, &form));
  expect_answer(batcher, tokens, count, form, "true");

  char* text = NULL;
  chat.ending = LACUNA_CHAT_CONTINUED;
  OK(lacuna_chat_render_with(model, &question, 1, &chat, &text, &count));
  CHECK(strcmp(text + count - 4, "Who?") == 0);
  lacuna_free(text);
  CHECK(lacuna_tokenize_within(model, kText, strlen(kText), 0, 2, &tokens, &count) ==
        LACUNA_CONTEXT_FULL);
}

static void use_embeddings(const lacuna_model* model, lacuna_batcher* batcher) {
  Outcome outcome = {0};
  lacuna_embed_options options = LACUNA_EMBED_OPTIONS_INIT;
  options.dimensions = 8;
  options.user_data = &outcome;
  size_t count = 0;
  OK(lacuna_embed_dimensions(model, &options, &count));
  CHECK(count == 8);
  lacuna_token* tokens = NULL;
  OK(lacuna_embed_tokenize(model, kText, strlen(kText), &options, 0, &tokens, &count));
  OK(lacuna_batcher_submit_embedding(batcher, tokens, count, &options, note_embedding));
  run_to_end(batcher);

  lacuna_session* session = NULL;
  const lacuna_text text = {kText, sizeof kText - 1};
  float of_text[8];
  float of_tokens[8];
  OK(lacuna_session_open(model, NULL, &session));
  OK(lacuna_embed(session, &text, 1, &options, of_text, NULL));
  OK(lacuna_embed_tokens(session, tokens, count, &options, of_tokens, NULL));
  CHECK(outcome.ends == 1 && of_text[0] == outcome.first_number && of_text[0] == of_tokens[0]);
  lacuna_session_close(session);
  lacuna_free(tokens);
}

int main(int argc, char** argv) {
  CHECK(argc == 2);
  lacuna_model* model = NULL;
  OK(lacuna_model_open(argv[1], NULL, &model));
  lacuna_generate_options defaults = LACUNA_GENERATE_OPTIONS_INIT;
  OK(lacuna_model_get_generate_options(model, &defaults));
  lacuna_batcher* batcher = NULL;
  lacuna_batcher_info info = LACUNA_BATCHER_INFO_INIT;
  OK(lacuna_batcher_open(model, NULL, 2, &batcher));
  OK(lacuna_batcher_get_info(batcher, &info));
  CHECK(info.places == 2 && info.unfinished == 0);
  use_forms(model, batcher);
  use_embeddings(model, batcher);
  lacuna_batcher_close(batcher);
  lacuna_model_close(model);
  return 0;
}
