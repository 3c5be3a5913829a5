"""The C types whose values the plugin explains. Both plugins load this at the start, so it imports nothing."""

_PRIMITIVES = ("boolean", "byte", "char", "short", "int", "long", "float", "double")
REFERENCES = ("object", "class", "throwable", "string", "array", *(f"{name}Array" for name in ("object", *_PRIMITIVES)))
# By what a pointer points at, with typedefs stripped. In C, a JNIEnv is itself a pointer.
POINTEES = {
    **{f"_j{name}": "jobject" for name in REFERENCES},
    "_jmethodID": "jmethodID",
    "_jfieldID": "jfieldID",
    "JNIEnv_": "JNIEnv",
    "JNINativeInterface_ *": "JNIEnv",
}
