/* Parses expressions. Each function reads tokens and emits their code. Loop thread. */
#pragma once

#include "expr/parse/state.h"

/* Step past the next token if it is `text`. If it is not, parse_expect fails. */
bool parse_accept(struct parser *p, const char *text);
void parse_expect(struct parser *p, const char *text);

/* Fail because the next token is not what was `wanted`, which is shown between two of `quote`. */
_Noreturn void parse_fail_expected(struct parser *p, const char *quote, const char *wanted);

bool token_is_identifier(const struct parser *p, const struct token *token);
bool token_is_update(const struct parser *p, const struct token *token); /* += and its kin. */
bool token_ends_statement(const struct token *token);

/* Items between commas, perhaps with a comma after. Returns how many; `single` tells x from x,. */
uint32_t parse_items(struct parser *p, void (*parse_item)(struct parser *), bool *single);

void parse_expression(struct parser *p);
void parse_update(struct parser *p); /* `+= v`, whose left operand is on the stack already. */
void parse_subscript(struct parser *p, enum opcode opcode); /* The next token is its bracket. */
void parse_member(struct parser *p);                        /* The next token follows its dot. */
