/* dyld: the first frame of the first thread. Its name is local, so stripping removes it. */
__attribute__((visibility("hidden"))) void start(int (*main)(char **), char **words) {
    main(words);
    __builtin_trap();
}
