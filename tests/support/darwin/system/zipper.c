/* Compresses and expands some text with the JDK's zlib, whose inner loops keep no frame pointer. */
#include "system.h"

struct stream {
    const char *input;
    long input_left, read;
    char *output;
    long output_left, rest[9];
};

enum { FINISH = 4, SIZE = 700 };

int main(int (**zlib)()) {
    static char text[SIZE], packed[SIZE], unpacked[SIZE];
    for (int at = 0; at < SIZE; at++) text[at] = 'a' + at * at % 97 % 9;
    struct stream packer = {text, SIZE, 0, packed, SIZE}, unpacker = {packed, SIZE, 0, unpacked, SIZE};
    zlib[0](&packer, 6, 8, 9, 1, 0, "1", sizeof packer), zlib[1](&packer, FINISH);
    zlib[2](&unpacker, 15, "1", sizeof unpacker), zlib[3](&unpacker, FINISH);
    __pthread_kill(0, 6);
}
