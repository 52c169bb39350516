#include "expr/functions/prelude.h"

#include <stdio.h>
#include <string.h>

enum { LONGEST_HEAD_BYTES = 64 };

struct definition prelude_find(const char *name, enum function_form form)
{
    const char *word = form == FORM_CALL ? "def" : form == FORM_METHOD ? "method" : "attribute";
    char head[LONGEST_HEAD_BYTES];
    int head_bytes = snprintf(head, sizeof head, "\n%s %s(", word, name);
    const char *found = head_bytes < (int)sizeof head ? strstr(prelude_text, head) : NULL;

    if (!found && form != FORM_CALL) {
        head_bytes = snprintf(head, sizeof head, "\n@%s\ndef %s(", word, name);
        found = head_bytes < (int)sizeof head ? strstr(prelude_text, head) : NULL;
    }
    if (!found)
        return (struct definition){ 0 };

    /* The body ends before the next line that is neither indented nor empty. */
    const char *signature = found + head_bytes;
    const char *end = strchr(signature, '\n');
    while (end[1] == ' ' || end[1] == '\n')
        end = strchr(end + 1, '\n');
    return (struct definition){ signature, (size_t)(strstr(signature, "):") - signature),
                                (size_t)(end - signature) };
}
