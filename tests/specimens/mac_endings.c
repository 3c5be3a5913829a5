/* Ways to die that run none of the JVM's handlers on a Mac. The first letter of the argument chooses one. */
char *__strcpy_chk(char *to, const char *text, unsigned long room);
unsigned long strlen(const char *text);
void *memset(void *to, int byte, unsigned long size);
int pause(void);

__attribute__((noinline)) int smash(const char *way) {
    char name[8];
    memset(name, 'x', strlen(way) + 8);
    __asm__ volatile("" : : "r"(name) : "memory");
    return name[0];
}

__attribute__((noinline)) int fortified(const char *way) {
    char name[4];
    return *__strcpy_chk(name, way, sizeof name) + 1;
}

__attribute__((noinline)) int trap(const char *way) {
    if (way[1]) __builtin_trap();
    return 1;
}

int main(char **words) {
    const char *way = words[0];
    return 1 + (*way == 's' ? smash(way) : *way == 'f' ? fortified(way) : *way == 't' ? trap(way) : pause());
}
