// Plain C functions, which Mapping.java calls through JNA and Linking.java through FFM.

int sums_add(int left, int right) { return left + right; }

int sums_square(int value) { return value * value; }

int sums_negate(int value) { return -value; }

int sums_apply(int (*function)(int), int value) { return function(value) + sums_square(7); }
