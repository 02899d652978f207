/* generate MODEL PROMPT N: prints N greedy tokens as text.
 *
 *   cc -std=c11 generate.c $(pkg-config --static --cflags --libs lacuna) -o generate
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <lacuna/lacuna.h>

static int print_piece(void* stream, const lacuna_piece* piece) {
  /* A result other than 0 cancels. */
  return fwrite(piece->text, 1, piece->text_size, stream) != piece->text_size || fflush(stream);
}

int main(int argc, char** argv) {
  char* rest = NULL;
  const long count = argc == 4 ? strtol(argv[3], &rest, 10) : -1;
  if (count < 0 || count > 1000000 || rest == argv[3] || *rest != '\0') {
    (void)fputs("usage: generate MODEL PROMPT N\n", stderr);
    return 2;
  }
  lacuna_generate_options options = LACUNA_GENERATE_OPTIONS_INIT;
  options.max_tokens = (int32_t)count;
  options.temperature = 0;
  options.on_piece = print_piece;
  options.user_data = stdout;

  lacuna_model* model = NULL;
  lacuna_session* session = NULL;
  lacuna_status status = lacuna_model_open(argv[1], NULL, &model);
  if (status == LACUNA_OK) status = lacuna_session_open(model, NULL, &session);
  if (status == LACUNA_OK) {
    status = lacuna_generate_text(session, argv[2], strlen(argv[2]), &options, NULL);
  }
  if (status == LACUNA_OK) {
    (void)putchar('\n');
  } else {
    (void)fprintf(stderr, "generate: %s\n", lacuna_last_error());
  }
  lacuna_session_close(session);
  lacuna_model_close(model);
  return status == LACUNA_OK ? 0 : 1;
}
