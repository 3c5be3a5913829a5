/* jni.h includes this, and uses nothing but size_t from it. */
#include <stddef.h>
