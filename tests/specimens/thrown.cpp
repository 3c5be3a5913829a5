// Objects, and the descriptions that Microsoft's ABI has of their types. It is built by clang and read, never run.
namespace std {
class exception {
    const char *text;
    bool owns = false;

  public:
    constexpr exception(const char *text = nullptr) : text(text) {}
    constexpr virtual ~exception() {}
    virtual const char *what() const { return text ? text : "Unknown exception"; }
};
template <class> struct char_traits;
template <class> class allocator;
template <class C, class = char_traits<C>, class = allocator<C>> class basic_string {
  public:
    union { C inside[16]; const C *outside; };
    unsigned long long size, capacity;
};
}

struct Plain { int number; };
struct Padding { long long room[3] = {}; virtual void pad() {} };
struct Second : Padding, std::exception { constexpr Second() : exception("in the second base") {} };
struct Fixed : std::exception {
    constexpr Fixed() : exception("what it does not return") {}
    const char *what() const override { return "a constant"; }
};
struct Silent : std::exception {};
namespace store { template <class> struct Full : std::exception { constexpr Full() : exception("no room") {} }; }

#define THROWN(type, name, ...) \
    extern "C" { __declspec(dllexport) constinit type name __VA_ARGS__; } \
    __declspec(dllexport) void throw_##name() { throw name; }
THROWN(int, number, = -42)
THROWN(const char *, literal, = "a literal")
THROWN(Plain, plain, = {1})
THROWN(Second, second)
THROWN(Fixed, fixed)
THROWN(Silent, silent)
THROWN(store::Full<Plain>, full)
THROWN(std::basic_string<char>, short_text, = {{.inside = "short"}, 5, 15})
THROWN(std::basic_string<char>, long_text, = {{.outside = "too long to lie inside"}, 22, 31})
