/* A library that others load, unload and overwrite. Nothing defines guest_optional or guest_missing. */
#include <unistd.h>

extern long guest_optional(void) __attribute__((weak));
extern long guest_missing(void);

long guest_greet(void) { return getpid() + 1; }
long guest_extra(void) { return guest_optional() + 1; }
long guest_rare(void) { return guest_missing() + 1; }
