/* dyld: the first frame of the first thread. Its name is local, so stripping removes it. */
__attribute__((visibility("hidden"))) void start(int (*main)(char **), char **words) {
    main(words);
    __builtin_trap();
}

/* Where the real one lists what it has loaded. kernel_core.py fills it in. */
__attribute__((section("__DATA,__all_image_info"))) long dyld_all_image_infos[46] = {15};
