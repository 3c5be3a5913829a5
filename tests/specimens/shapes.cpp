// Functions with many shapes of frame and of name, to hold the readers of unwind and line tables against binutils.
#include <algorithm>
#include <alloca.h>
#include <string>
#include <vector>

extern "C" void consume(void *);

namespace {
struct Guard {
    __attribute__((noinline)) Guard() { consume(this); }
    __attribute__((noinline)) ~Guard() { consume(this); }
};
}

extern "C" int realigned(int size) {
    alignas(64) char fixed[64];
    consume(fixed);
    consume(alloca(size));
    return fixed[0];
}

extern "C" int huge(int index) {
    char buffer[100000];
    consume(buffer);
    return buffer[index];
}

std::string sorted(std::vector<std::string> words) {
    Guard guard;
    std::sort(words.begin(), words.end(), [](const std::string &a, const std::string &b) { return a.size() < b.size(); });
    consume(&words.at(0));
    return words.front();
}
