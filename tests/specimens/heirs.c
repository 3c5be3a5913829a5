// The native methods of Heirs.java.

int Java_Heirs_00024Base_size(void) { return 1; }

void Java_Heirs_00024Buffer_clear(void) {}
